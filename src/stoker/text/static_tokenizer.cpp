#include "stoker/text/static_tokenizer.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "stoker/base/model_json.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/tokenizer_json.h"
#include "stoker/text/utf8.h"

namespace stoker {
namespace text {
namespace {

/// In characters, over the vocabulary and the tokens that were added to it, and rounded down.
size_t median_token_length(const std::filesystem::path& file, const TokenizerSpec& spec) {
  const nlohmann::json contents = read_model_json(file);
  std::vector<size_t> lengths;
  const auto add = [&](std::string_view token) {
    size_t& length = lengths.emplace_back();
    for (size_t at = 0; at < token.size(); ++length) next_character(token, at);
  };
  naming_file(file, [&] {
    for (const auto& entry : contents.at("model").at("vocab").items()) {
      add(entry.value().is_array() ? entry.value().at(0).get<std::string>() : entry.key());
    }
  });
  for (const AddedToken& token : spec.added_tokens) {
    if (!spec.model.vocabulary.find(token.content)) add(token.content);
  }
  if (lengths.empty()) return 0;
  std::ranges::sort(lengths);
  return (lengths[(lengths.size() - 1) / 2] + lengths[lengths.size() / 2]) / 2;
}

class BareEncoder final : public TextEncoder {
 public:
  BareEncoder(const Tokenizer& steps, size_t characters_per_token)
      : encoder_(steps.make_encoder()),
        no_token_(steps.vocabulary_size()),
        characters_per_token_(characters_per_token) {}

  bool encode(std::string_view text, int max_tokens, std::vector<int32_t>& ids,
              std::vector<TextSpan>* spans) override {
    size_t end = text.size();
    if (size_t left = characters_per_token_ * max_tokens; left > 0 && left < text.size()) {
      for (end = 0; end < text.size() && left > 0; --left) next_character(text, end);
    }
    const size_t before = ids.size();
    const bool was_cut = encoder_->encode(text.substr(0, end), max_tokens, ids, spans);
    if (ids.size() == before) {
      ids.push_back(no_token_);
      if (spans) spans->emplace_back();
    }
    return was_cut || end < text.size();
  }

 private:
  std::unique_ptr<TextEncoder> encoder_;
  int32_t no_token_;
  size_t characters_per_token_;  ///< 0 for no limit.
};

class BareTokenizer final : public Tokenizer {
 public:
  BareTokenizer(std::shared_ptr<const Tokenizer> steps, size_t characters_per_token)
      : steps_(std::move(steps)), characters_per_token_(characters_per_token) {}

  std::unique_ptr<TextEncoder> make_encoder() const override {
    return std::make_unique<BareEncoder>(*steps_, characters_per_token_);
  }

  int32_t vocabulary_size() const override { return steps_->vocabulary_size(); }
  int leading_special_tokens() const override { return 0; }
  int trailing_special_tokens() const override { return 0; }
  const PairLayout& pair_layout() const override { return steps_->pair_layout(); }
  bool truncates_left() const override { return steps_->truncates_left(); }
  const std::vector<std::filesystem::path>& files() const override { return steps_->files(); }

 private:
  std::shared_ptr<const Tokenizer> steps_;
  size_t characters_per_token_;
};

}  // namespace
}  // namespace text

StaticTokenizer load_static_tokenizer(const std::filesystem::path& file, StaticRules rules) {
  text::SavedTokenizer saved = text::read_tokenizer_json(file);
  text::TokenizerSpec& spec = saved.spec;
  for (const auto& [id, token] : saved.added_tokens) spec.add_token(token);
  spec.post_processor = {};
  spec.finish();
  if (spec.model.kind == text::WordModel::Kind::kUnigram) {
    text::finish_scores(spec.model, /*read_by_tokenizers=*/true);
  }
  size_t characters_per_token = 0;
  if (rules == StaticRules::kModel2Vec) {
    spec.truncates_left = false;
    characters_per_token = text::median_token_length(file, spec);
  }
  const std::optional<int32_t> unknown_id = spec.model.unknown_id;
  auto steps = text::make_tokenizer(std::move(spec), {file});
  return {std::make_shared<text::BareTokenizer>(std::move(steps), characters_per_token),
          unknown_id};
}

}  // namespace stoker
