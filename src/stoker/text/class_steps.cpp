#include "stoker/text/class_steps.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "stoker/base/error.h"
#include "stoker/text/normalizers.h"

namespace stoker::text {
namespace {

using nlohmann::json;

class StepBuilder {
 public:
  StepBuilder(TokenizerConfig config, SavedTokenizer& saved)
      : config_(std::move(config)), saved_(saved) {}

  void rebuild() {
    spec_.splits.clear();
    spec_.model.byte_pairs = {};
    switch (steps_) {
      case ClassSteps::kBert:
      case ClassSteps::kMpnet:
        return rebuild_as_bert();
      case ClassSteps::kRoberta:
      case ClassSteps::kGpt2:
      case ClassSteps::kDeberta:
        return rebuild_as_byte_level();
      case ClassSteps::kXlmRoberta:
      case ClassSteps::kCamembert:
        return rebuild_as_xlm_roberta();
      case ClassSteps::kAlbert:
        return rebuild_as_albert();
      case ClassSteps::kT5:
        return rebuild_as_t5();
      case ClassSteps::kDebertaV2:
        return rebuild_as_deberta();
      case ClassSteps::kBertweet:
        return rebuild_as_bertweet();
      case ClassSteps::kLlama:
        return rebuild_as_llama();
      case ClassSteps::kQwen2:
        return rebuild_as_qwen2();
      case ClassSteps::kGemma:
        return rebuild_as_gemma();
    }
  }

  bool overrules_file() const { return overrules_file_; }

 private:
  /// A flag that a class builds its steps from. The class's default is not taken against the word
  /// of the other files.
  bool setting(const char* key, bool fallback) {
    const bool value = config_.flag(key, fallback);
    const auto saved = saved_.settings.find(key);
    if (saved == saved_.settings.end() || saved->second == value) return value;
    if (!config_.fields.contains(key)) {
      throw ModelError(
          "{} is missing, so transformers would take it as {}, but {} calls for {}; set it in "
          "tokenizer_config.json",
          key, value, saved_.file_name, !value);
    }
    overrules_file_ = true;
    return value;
  }

  PostProcessor special_template(PostProcessor (*make)(int32_t, int32_t), const char* first_key,
                                 const char* last_key) const {
    const auto id = [&](const char* key) {
      if (const auto found = spec_.find_id(config_.special_token(key).content)) return *found;
      throw ModelError("the tokenizer needs a {}", key);
    };
    return make(id(first_key), id(last_key));
  }

  void rebuild_as_bert() {
    const bool lowercase = setting("do_lower_case", true);
    const bool follows_case =
        config_.fields.contains("strip_accents") && config_.fields["strip_accents"].is_null();
    if (follows_case) config_.fields["strip_accents"] = lowercase;
    spec_.normalizers = {
        bert_normalizer({.isolate_ideographs = setting("tokenize_chinese_chars", true),
                         .strip_accents = setting("strip_accents", lowercase),
                         .lowercase = lowercase})};
    spec_.pre_tokenizer = {.splitter = PreTokenizer::Splitter::kBert};
    WordModel model;
    model.vocabulary = std::move(spec_.model.vocabulary);
    model.unknown_id = find_unknown_id(model, config_.special_token("unk_token").content);
    spec_.model = std::move(model);
    const bool is_mpnet = steps_ == ClassSteps::kMpnet;
    spec_.post_processor =
        special_template(is_mpnet ? roberta_template : bert_template, "cls_token", "sep_token");
    if (is_mpnet) spec_.post_processor.trims = {SpanTrim{}};
  }

  void rebuild_as_byte_level() {
    const bool prefix_space = setting("add_prefix_space", false);
    spec_.normalizers.clear();
    spec_.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kByteLevel,
                           .prefix_space = prefix_space};
    spec_.model.unknown_id.reset();
    if (steps_ == ClassSteps::kGpt2) return;
    spec_.post_processor = special_template(roberta_template, "cls_token", "sep_token");
    if (steps_ == ClassSteps::kRoberta && config_.flag("trim_offsets", true)) {
      spec_.post_processor.trims = {SpanTrim{prefix_space}};
    }
  }

  /// What the classes for SentencePiece's vocabularies share.
  void rebuild_as_sentence_piece(bool prefix_space, int32_t unknown_id) {
    std::erase_if(spec_.normalizers,
                  [](const Normalizer& step) { return step.type != "Precompiled"; });
    spec_.pre_tokenizer = {.splitter = PreTokenizer::Splitter::kSpaces,
                           .spacing = PreTokenizer::Spacing::kMetaspace,
                           .prefix_space = prefix_space};
    if (spec_.model.vocabulary.id_limit() <= unknown_id) {
      throw ModelError("the vocabulary is too small for the tokenizer's class");
    }
    spec_.model.unknown_id = unknown_id;
  }

  void rebuild_as_xlm_roberta() {
    const auto named = spec_.model.vocabulary.find(config_.special_token("unk_token").content);
    rebuild_as_sentence_piece(setting("add_prefix_space", true),
                              steps_ == ClassSteps::kCamembert ? named.value_or(0) : 3);
    spec_.post_processor = special_template(roberta_template, "bos_token", "eos_token");
  }

  void rebuild_as_albert() {
    rebuild_as_sentence_piece(setting("add_prefix_space", true), /*unknown_id=*/1);
    std::vector steps = {text_replacer("``", "\""), text_replacer("''", "\"")};
    if (!setting("keep_accents", false)) {
      steps.insert(steps.end(), {unicode_normalizer({.compatibility = true}), mark_remover()});
    }
    if (setting("do_lower_case", true)) steps.push_back(lowercase_normalizer());
    spec_.normalizers.insert(spec_.normalizers.begin(), steps.begin(), steps.end());
    if (spec_.post_processor.leading_ids.empty()) {
      spec_.post_processor = special_template(bert_template, "cls_token", "sep_token");
    }
  }

  void rebuild_as_t5() {
    rebuild_as_sentence_piece(/*prefix_space=*/true, /*unknown_id=*/2);
    PostProcessor& post = spec_.post_processor =
        special_template(bert_template, "eos_token", "eos_token");
    post.leading_ids.clear();
    post.pair.erase(post.pair.begin());
    for (PairPart& part : post.pair) part.type = 0;
  }

  void rebuild_as_deberta() {
    if (config_.flag("split_by_punct", false) || !setting("add_prefix_space", true)) {
      throw ModelError(
          "tokenizer_class DebertaV2Tokenizer with split_by_punct, or without add_prefix_space, is "
          "not supported");
    }
    std::vector<Normalizer>& steps = spec_.normalizers;
    const auto map = std::ranges::find(steps, "Precompiled", &Normalizer::type);
    const Normalizer strip = space_stripper(/*left=*/false, /*right=*/true);
    if (map != steps.end()) {
      steps = {*map, strip, space_run_replacer(" ")};
    } else {
      steps = {white_space_replacer(" "), unicode_normalizer({.composed = true}), strip};
    }
    if (setting("do_lower_case", false)) steps.insert(steps.begin(), lowercase_normalizer());
    spec_.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kMetaspace, .prefix_space = true};
    spec_.post_processor = special_template(bert_template, "cls_token", "sep_token");
    // The class finds its unknown token only by a score of 0, and otherwise takes `unk_id`.
    const int32_t unknown =
        find_unknown_id(spec_.model, config_.special_token("unk_token").content);
    if (spec_.model.scores.at(unknown) != 0 && config_.fields.value("unk_id", 1) != unknown) {
      throw ModelError("unk_token and unk_id name different tokens");
    }
    spec_.model.unknown_id = unknown;
  }

  /// The class is written in Python, whose white space has four more control characters.
  void rebuild_as_bertweet() {
    if (config_.flag("normalization", false)) {
      throw ModelError("normalization is not supported; try --engine torch");
    }
    spec_.splits = {{regex_pattern(R"([^\s\x1C-\x1F]+\n?)"), SplitStep::Behavior::kRemoved,
                     /*invert=*/true}};
    spec_.model.byte_pairs = {.end_of_word_suffix = "</w>", .continuation_suffix = "@@"};
    spec_.model.unknown_id =
        find_unknown_id(spec_.model, config_.special_token("unk_token").content);
    // Only listed tokens have flags, and they keep the ids that the files give them.
    std::map<std::string_view, int32_t> listed_ids;
    for (const auto& [id, token] : saved_.added_tokens) listed_ids[token.content] = checked_id(id);
    for (AddedToken& token : spec_.added_tokens) {
      token.normalized = false;
      if (const auto listed = listed_ids.find(token.content); listed != listed_ids.end()) {
        token.id = listed->second;
      } else {
        token.lstrip = token.rstrip = token.single_word = false;
      }
      if (token.single_word) {
        throw ModelError("single_word, which '{}' has, is not supported for this class",
                         token.content);
      }
    }
    spec_.post_processor = special_template(roberta_template, "cls_token", "sep_token");
  }

  void rebuild_as_llama() {
    if (config_.fields.value("add_prefix_space", json()).is_null())
      config_.fields.erase("add_prefix_space");
    spec_.normalizers.clear();
    spec_.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kUnsplitMetaspace,
                           .prefix_space = setting("add_prefix_space", true),
                           .prefix_first_only = !config_.flag("legacy", false)};
    spec_.model.byte_pairs = {.byte_fallback = true};
    spec_.model.unknown_id.reset();
  }

  void rebuild_as_qwen2() {
    spec_.normalizers = {unicode_normalizer({.composed = true})};
    spec_.splits = {{regex_pattern(gpt4_expression())}};
    spec_.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kUnsplitBytes,
                           .prefix_space = setting("add_prefix_space", false)};
    spec_.model.unknown_id.reset();
    // The class adds them once more, without their flags.
    for (const AddedToken& token : config_.special_tokens())
      spec_.add_token({.content = token.content});
  }

  /// The class also splits at spaces, of which none are left by then.
  void rebuild_as_gemma() {
    spec_.normalizers = {text_replacer(" ", std::string(kMetaspace))};
    spec_.pre_tokenizer = {};
    spec_.model.byte_pairs = {.byte_fallback = true, .fuses_unknown = true};
    spec_.model.unknown_id =
        spec_.model.vocabulary.find(config_.special_token("unk_token").content);
  }

  TokenizerConfig config_;
  SavedTokenizer& saved_;
  TokenizerSpec& spec_ = saved_.spec;
  ClassSteps steps_ = config_.tokenizer_class->steps;
  bool overrules_file_ = false;
};

}  // namespace

bool rebuild_class_steps(TokenizerConfig config, SavedTokenizer& saved) {
  StepBuilder builder(std::move(config), saved);
  builder.rebuild();
  return builder.overrules_file();
}

}  // namespace stoker::text
