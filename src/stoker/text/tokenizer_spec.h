#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/added_tokens.h"
#include "stoker/text/normalizers.h"
#include "stoker/text/pre_tokenizer.h"
#include "stoker/text/split_step.h"
#include "stoker/text/tokenizer.h"
#include "stoker/text/word_models.h"

namespace stoker::text {

/// Takes the spaces at a token's ends out of its span.
struct SpanTrim {
  /// Whether a single space that starts the first token stays, being taken for an added one.
  bool keeps_prefix_space = false;

  bool operator==(const SpanTrim&) const = default;
};

/// What is done to the tokens of a text once they are known.
struct PostProcessor {
  std::vector<int32_t> leading_ids;
  std::vector<int32_t> trailing_ids;
  std::vector<SpanTrim> trims;
  PairLayout pair = {{PairPart::Kind::kFirstText, 0, 0}, {PairPart::Kind::kSecondText, 0, 1}};
};

/// `first A last B last`, where B and what follows it have the type 1.
PostProcessor bert_template(int32_t first, int32_t last);

/// `first A last last B last`, all of type 0.
PostProcessor roberta_template(int32_t first, int32_t last);

/// Qwen's pattern for words. With `\p{N}{1,3}` for `\p{N}`, it is that of GPT-4 and Llama 3.
std::string gpt4_expression(std::string_view number = R"(\p{N})");

/// Every step from a text to its tokens, as a model's files describe it.
struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<SplitStep> splits;  ///< They come before `pre_tokenizer`.
  PreTokenizer pre_tokenizer;
  WordModel model;
  PostProcessor post_processor;
  /// Whether a text that is too long loses its start, not its end.
  bool truncates_left = false;
  /// The id of tokenizer_config.json's `unk_token`, which is always a word by itself.
  std::optional<int32_t> named_unknown_id;
  /// The contents of `bos_token` and the like, which are a chat template's variables.
  std::map<std::string, std::string> named_tokens;
  /// As base/changed_rules.h describes them.
  std::set<std::string> changed_rules;

  /// Adds `token`, or replaces the one with the same content. As in the reference, its id is the
  /// one that the content has already or else the next free one, whatever a file says.
  void add_token(AddedToken token);

  // These append a pre-tokenizer. The splitter that was there before becomes a split.
  void set_splitter(PreTokenizer::Splitter splitter);
  void add_split(SplitStep split);

  /// Once the steps are known: tells the model and the pre-tokenizer of each other, and takes
  /// faster ways to the same tokens.
  void finish();

  std::optional<int32_t> find_id(std::string_view content) const;
  bool has_added_token(std::string_view content) const;

  /// One more than the largest id.
  int32_t id_limit() const;

 private:
  std::map<std::string, size_t, std::less<>> added_indices_;
  int32_t new_ids_ = 0;
};

/// The tokenizer of a finished spec, which was read from `files`.
std::shared_ptr<const Tokenizer> make_tokenizer(TokenizerSpec spec,
                                                std::vector<std::filesystem::path> files);

}  // namespace stoker::text
