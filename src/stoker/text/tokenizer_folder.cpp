#include "stoker/text/tokenizer_folder.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include <nlohmann/json.hpp>

#include "stoker/base/model_json.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/normalizers.h"
#include "stoker/text/tokenizer_classes.h"
#include "stoker/text/tokenizer_json.h"
#include "stoker/text/vocabulary_files.h"
#include "stoker/text/word_models.h"

namespace stoker::text {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Kind = WordModel::Kind;

/// Enough of a spec's steps to tell whether a class has changed them.
auto outline_of(const TokenizerSpec& spec) {
  std::vector<std::string> normalizers;
  normalizers.reserve(spec.normalizers.size());
  for (const Normalizer& step : spec.normalizers) normalizers.push_back(step.type);
  const PostProcessor& post = spec.post_processor;
  std::vector<std::pair<int32_t, int32_t>> pair;
  pair.reserve(post.pair.size());
  for (const PairPart& part : post.pair) pair.emplace_back(part.id, part.type);
  const PreTokenizer& words = spec.pre_tokenizer;
  return std::tuple(normalizers, words.splitter, words.spacing, words.prefix_space,
                    spec.model.unknown_id, post.leading_ids, post.trailing_ids, post.trims.size(),
                    pair);
}

class FolderReader {
 public:
  FolderReader(fs::path folder, std::vector<fs::path>& files)
      : folder_(std::move(folder)), files_(files), config_(read_optional(kConfigFile)) {}

  TokenizerSpec read() {
    naming_file(folder_ / kConfigFile, [&] { refuse_unsupported_settings(); });
    find_class();
    read_vocabulary();
    const NumberedTokens listed = read_listed_tokens();
    naming_file(has_file(kConfigFile) ? folder_ / kConfigFile : folder_, [&] {
      if (flag("split_special_tokens", false)) {
        throw ModelError("split_special_tokens is not supported");
      }
      if (!class_) add_tokens(saved_.added_tokens);
      add_tokens(listed);
      add_special_tokens();
      const auto saved_outline = outline_of(spec_);
      if (class_) rebuild_steps();
      if (replaces_mistral_regex()) throw ModelError("fix_mistral_regex is not supported");
      follow_bos_and_eos_flags();
      if (!gives_types()) {
        for (PairPart& part : spec_.post_processor.pair) part.type = 0;
      }
      if (class_ && class_->changes_rule &&
          (overrules_file_ || outline_of(spec_) != saved_outline)) {
        changes_rule_ = true;
      }
      spec_.named_unknown_id = spec_.find_id(special_token("unk_token").content);
      if (config_.empty() && !class_) spec_.named_unknown_id = spec_.model.unknown_id;
      if (config_.contains("truncation_side")) {
        spec_.truncates_left = config_["truncation_side"] == "left";
      }
    });
    spec_.finish();
    if (spec_.model.kind == Kind::kUnigram) finish_scores(spec_.model, class_ == nullptr);
    if (changes_rule_) spec_.changed_rules.insert(kClassRule);
    return std::move(spec_);
  }

 private:
  static constexpr const char* kConfigFile = "tokenizer_config.json";
  static constexpr const char* kSpecialTokensFile = "special_tokens_map.json";
  static constexpr const char* kAddedTokensFile = "added_tokens.json";
  static constexpr const char* kClassRule =
      "a tokenizer has the steps that transformers gives its class";

  bool has_file(const char* name) const {
    std::error_code unreadable;
    return fs::exists(fs::symlink_status(folder_ / name, unreadable));
  }

  fs::path use(const char* name) { return files_.emplace_back(folder_ / name); }

  /// An empty object if there is no such file.
  json read_optional(const char* name) {
    if (!has_file(name)) return json::object();
    json contents = read_model_json(use(name));
    if (contents.is_object()) return contents;
    throw ModelError("{} is damaged: it is not a JSON object", (folder_ / name).string());
  }

  bool flag(const char* key, bool fallback) const {
    if (!config_.contains(key)) return fallback;
    return !config_[key].is_null() && config_[key].get<bool>();
  }

  /// A flag that a class builds its steps from. The class's default is not taken against the word
  /// of the other files.
  bool setting(const char* key, bool fallback) {
    const bool value = flag(key, fallback);
    const auto saved = saved_.settings.find(key);
    if (saved == saved_.settings.end() || saved->second == value) return value;
    if (!config_.contains(key)) {
      throw ModelError(
          "{} is missing, so transformers would take it as {}, but {} calls for {}; set it in {}",
          key, value, has_file("tokenizer.json") ? "tokenizer.json" : "vocab.txt", !value,
          kConfigFile);
    }
    overrules_file_ = true;
    return value;
  }

  void refuse_unsupported_settings() const {
    for (const char* key : {"auto_map", "fast_tokenizer_files", "init_inputs"}) {
      if (config_.contains(key) && !config_[key].empty()) {
        throw ModelError("{} is not supported; try --engine torch", key);
      }
    }
  }

  static std::string text_of(const json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  }

  /// Whether transformers acts on `fix_mistral_regex`. It does so only for a large vocabulary of a
  /// Mistral model that was saved before 5.0.0.
  bool replaces_mistral_regex() const {
    constexpr std::array kTypes = {"mistral", "mistral3", "voxtral", "ministral", "pixtral"};
    const std::string version = text_of(model_config_, "transformers_version");
    const bool is_older = version < "5" || (version.starts_with("5.0.0") && version != "5.0.0");
    const PreTokenizer none;
    const bool has_pre_tokenizer = !spec_.splits.empty() ||
                                   spec_.pre_tokenizer.splitter != none.splitter ||
                                   spec_.pre_tokenizer.spacing != none.spacing;
    return std::ranges::count(kTypes, text_of(model_config_, "model_type")) > 0 && is_older &&
           has_pre_tokenizer && spec_.id_limit() > 100'000 && flag("fix_mistral_regex", false);
  }

  void find_class() {
    if (has_file("config.json")) model_config_ = read_model_json(folder_ / "config.json");
    const std::string model_type = text_of(model_config_, "model_type");
    class_name_ = text_of(config_, "tokenizer_class");
    if (class_name_.empty() && has_file("config.json")) {
      use("config.json");
      class_name_ = text_of(model_config_, "tokenizer_class");
    }
    if (class_name_.ends_with("Fast")) class_name_.resize(class_name_.size() - 4);
    class_ = named_class_ = find_tokenizer_class(class_name_, model_type);

    // transformers disregards the class that these models name.
    if (class_name_.empty() || !has_file("tokenizer.json")) return;
    if (model_type == "qwen2" && class_name_ != "Qwen2Tokenizer") {
      use("config.json");
      set_class("Qwen2Tokenizer");
    } else if ((model_type == "modernbert" || model_type == "mistral" ||
                model_type == "ministral") &&
               !keeps_saved_steps(class_name_)) {
      changes_rule_ = model_type == "modernbert" && class_ && !class_->changes_rule;
      use("config.json");
      set_class("TokenizersBackend");
    }
  }

  void set_class(const char* name) {
    class_name_ = name;
    class_ = find_tokenizer_class(name, "");
  }

  [[noreturn]] void refuse_class(std::string_view why) const {
    throw ModelError("{}: tokenizer_class {} {}", folder_.string(), class_name_, why);
  }

  void read_vocabulary() {
    const bool is_named = !class_name_.empty();
    if (is_named && !class_ && !keeps_saved_steps(class_name_)) {
      refuse_class("is not supported; try --engine torch");
    }
    if (has_file("tokenizer.json")) {
      saved_ = read_tokenizer_json(use("tokenizer.json"));
      // Many byte-level models name this class by mistake, and transformers allows for that.
      if (class_name_ == "LlamaTokenizer" && saved_.mentions_byte_level) {
        set_class("TokenizersBackend");
      }
      const bool fits = !class_ || class_->kind == spec_.model.kind;
      if (!fits && is_named && !config_.empty()) {
        refuse_class(
            "is for another kind of vocabulary than tokenizer.json has; set it to "
            "TokenizersBackend to take that file as it is");
      }
      // A class that is only a guess does not overrule the file.
      if (!fits || config_.empty()) class_ = nullptr;
      return;
    }
    if (is_named && !class_) refuse_class("is not supported without tokenizer.json");
    if (!class_) class_ = find_tokenizer_class("BertTokenizer", "");
    if (class_->steps == ClassSteps::kGpt2 || class_->steps >= ClassSteps::kLlama) {
      // Its post-processor is the saved one.
      throw ModelError("{}: {}Tokenizer is not supported without tokenizer.json", folder_.string(),
                       class_->names);
    }
    if (class_->kind == Kind::kWordPiece && has_file("vocab.txt")) {
      spec_.model = read_word_piece_files(use("vocab.txt"));
      if (!config_.contains("do_lower_case") && is_cased_vocabulary(folder_ / "vocab.txt")) {
        saved_.settings["do_lower_case"] = false;
      }
    } else if (class_->kind == Kind::kBytePairs && has_file("vocab.json")) {
      const fs::path vocabulary = use("vocab.json");
      spec_.model = read_byte_pair_files(vocabulary, use("merges.txt"));
    } else {
      throw ModelError(
          "{} has no tokenizer.json, nor vocab.txt for WordPiece, nor vocab.json for BPE: save the "
          "tokenizer there with transformers' save_pretrained",
          folder_.string());
    }
  }

  /// The added tokens that tokenizer_config.json lists or, in the older layout, the files beside
  /// it.
  NumberedTokens read_listed_tokens() {
    NumberedTokens tokens;
    if (config_.contains("added_tokens_decoder")) {
      naming_file(folder_ / kConfigFile, [&] {
        for (const auto& [id, token] : config_["added_tokens_decoder"].items()) {
          tokens[std::stoll(id)] = parse_added_token(token, false);
        }
      });
      return tokens;
    }
    // Parsed before and after the merge, so that an error names the file that is at fault.
    const auto parse_specials = [&] { return special_tokens(); };
    naming_file(folder_ / kConfigFile, parse_specials);
    json overrides = read_optional(kSpecialTokensFile);
    for (const auto& [key, value] : overrides.items()) config_[key] = std::move(value);
    const auto specials = naming_file(folder_ / kSpecialTokensFile, parse_specials);
    const json added = read_optional(kAddedTokensFile);
    naming_file(folder_ / kAddedTokensFile, [&] {
      for (const auto& [content, id] : added.items()) {
        const bool is_special = std::ranges::count(specials, content, &AddedToken::content) > 0;
        tokens[checked_id(id)] = {.content = content, .normalized = !is_special};
      }
    });
    for (const auto& [id, token] : saved_.added_tokens) tokens[id] = token;
    return tokens;
  }

  void add_tokens(const NumberedTokens& tokens) {
    for (const auto& [id, token] : tokens) spec_.add_token(token);
  }

  /// Its content is empty if there is none.
  AddedToken special_token(const std::string& key) const {
    AddedToken plain;
    if (config_.contains(key)) {
      const json& token = config_[key];
      if (token.is_object()) return parse_added_token(token, true);
      if (!token.is_null()) plain.content = token.get<std::string>();
    } else if (class_) {
      const auto index = std::ranges::find(kSpecialTokenKeys, key) - kSpecialTokenKeys.begin();
      plain.content = class_->default_tokens.at(index);
    }
    plain.lstrip = key == "mask_token" && class_ &&
                   (class_->steps == ClassSteps::kMpnet || class_->steps == ClassSteps::kCamembert);
    return plain;
  }

  std::vector<AddedToken> special_tokens() const {
    std::vector<AddedToken> tokens;
    tokens.reserve(kSpecialTokenKeys.size());
    for (const char* key : kSpecialTokenKeys) tokens.push_back(special_token(key));
    for (const auto& [key, value] : config_.items()) {
      if (key.ends_with("_token") && value.is_string()) tokens.push_back(special_token(key));
    }
    for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
      if (!config_.contains(key) || config_[key].empty()) continue;
      for (const json& token : config_[key]) tokens.push_back(parse_added_token(token, true));
      break;
    }
    return tokens;
  }

  void add_special_tokens() {
    for (const AddedToken& token : special_tokens()) {
      if (!spec_.has_added_token(token.content)) spec_.add_token(token);
    }
  }

  /// With no class, tokenizer.json is trusted to have saved the types that the model is told.
  bool gives_types() const {
    if (const auto names = config_.find("model_input_names"); names != config_.end()) {
      return std::find(names->begin(), names->end(), "token_type_ids") != names->end();
    }
    if (class_) return class_->gives_types;
    return class_name_ != "PreTrainedTokenizer" && class_name_ != "TokenizersBackend";
  }

  PostProcessor special_template(PostProcessor (*make)(int32_t, int32_t), const char* first_key,
                                 const char* last_key) const {
    const auto id = [&](const char* key) {
      if (const auto found = spec_.find_id(special_token(key).content)) return *found;
      throw ModelError("the tokenizer needs a {}", key);
    };
    return make(id(first_key), id(last_key));
  }

  /// In transformers 4, the Llama and Gemma classes make their template from `add_bos_token` and
  /// `add_eos_token`, and models such as e5-mistral were trained so. transformers 5 ignores both.
  void follow_bos_and_eos_flags() {
    if (!named_class_) return;
    if (named_class_->steps != ClassSteps::kLlama && named_class_->steps != ClassSteps::kGemma)
      return;
    PostProcessor& post = spec_.post_processor;
    const bool starts_anew = follow_token_flag(/*index=*/0, post.leading_ids);
    const bool ends_anew = follow_token_flag(/*index=*/1, post.trailing_ids);
    if (!starts_anew && !ends_anew) return;
    using enum PairPart::Kind;
    post.pair.clear();
    for (const int32_t type : {0, 1}) {
      for (const int32_t id : post.leading_ids) post.pair.push_back({kToken, id, type});
      post.pair.push_back({type == 0 ? kFirstText : kSecondText, 0, type});
      for (const int32_t id : post.trailing_ids) post.pair.push_back({kToken, id, type});
    }
  }

  /// Makes `ids` agree with the flag for `kSpecialTokenKeys[index]`. Returns whether they changed.
  bool follow_token_flag(size_t index, std::vector<int32_t>& ids) const {
    const std::string key = kSpecialTokenKeys.at(index);
    const std::string flag_key = "add_" + key;
    const std::optional<int32_t> id =
        spec_.find_id(config_.contains(key) ? special_token(key).content
                                            : named_class_->default_tokens.at(index));
    const bool is_added = id && std::ranges::count(ids, *id) > 0;
    if (config_.value(flag_key, json()).is_null() || flag(flag_key.c_str(), false) == is_added) {
      return false;
    }
    if (!id) throw ModelError("{} is true, but there is no {}", flag_key, key);
    ids = is_added ? std::vector<int32_t>() : std::vector{*id};
    return true;
  }

  void rebuild_steps() {
    spec_.splits.clear();
    spec_.model.byte_pairs = {};
    switch (class_->steps) {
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
      case ClassSteps::kLlama:
        return rebuild_as_llama();
      case ClassSteps::kQwen2:
        return rebuild_as_qwen2();
      case ClassSteps::kGemma:
        return rebuild_as_gemma();
    }
  }

  void rebuild_as_bert() {
    const bool lowercase = setting("do_lower_case", true);
    const bool follows_case =
        config_.contains("strip_accents") && config_["strip_accents"].is_null();
    if (follows_case) config_["strip_accents"] = lowercase;
    spec_.normalizers = {
        bert_normalizer({.isolate_ideographs = setting("tokenize_chinese_chars", true),
                         .strip_accents = setting("strip_accents", lowercase),
                         .lowercase = lowercase})};
    spec_.pre_tokenizer = {.splitter = PreTokenizer::Splitter::kBert};
    WordModel model;
    model.vocabulary = std::move(spec_.model.vocabulary);
    model.unknown_id = find_unknown_id(model, special_token("unk_token").content);
    spec_.model = std::move(model);
    const bool is_mpnet = class_->steps == ClassSteps::kMpnet;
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
    if (class_->steps == ClassSteps::kGpt2) return;
    spec_.post_processor = special_template(roberta_template, "cls_token", "sep_token");
    if (class_->steps == ClassSteps::kRoberta && flag("trim_offsets", true)) {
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
    const auto named = spec_.model.vocabulary.find(special_token("unk_token").content);
    rebuild_as_sentence_piece(setting("add_prefix_space", true),
                              class_->steps == ClassSteps::kCamembert ? named.value_or(0) : 3);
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
    if (flag("split_by_punct", false) || !setting("add_prefix_space", true)) {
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
    const int32_t unknown = find_unknown_id(spec_.model, special_token("unk_token").content);
    if (spec_.model.scores.at(unknown) != 0 && config_.value("unk_id", 1) != unknown) {
      throw ModelError("unk_token and unk_id name different tokens");
    }
    spec_.model.unknown_id = unknown;
  }

  void rebuild_as_llama() {
    if (config_.value("add_prefix_space", json()).is_null()) config_.erase("add_prefix_space");
    spec_.normalizers.clear();
    spec_.pre_tokenizer = {.spacing = PreTokenizer::Spacing::kUnsplitMetaspace,
                           .prefix_space = setting("add_prefix_space", true),
                           .prefix_first_only = !flag("legacy", false)};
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
    for (const AddedToken& token : special_tokens()) spec_.add_token({.content = token.content});
  }

  /// The class also splits at spaces, of which none are left by then.
  void rebuild_as_gemma() {
    spec_.normalizers = {text_replacer(" ", std::string(kMetaspace))};
    spec_.pre_tokenizer = {};
    spec_.model.byte_pairs = {.byte_fallback = true, .fuses_unknown = true};
    spec_.model.unknown_id = spec_.model.vocabulary.find(special_token("unk_token").content);
  }

  fs::path folder_;
  std::vector<fs::path>& files_;
  json config_;
  json model_config_;  ///< config.json
  std::string class_name_;
  /// The class that the files call for, even if transformers 5 takes another. May be null.
  const TokenizerClass* named_class_ = nullptr;
  /// Null if tokenizer.json is taken as it is.
  const TokenizerClass* class_ = nullptr;
  SavedTokenizer saved_;
  TokenizerSpec& spec_ = saved_.spec;
  bool changes_rule_ = false;
  bool overrules_file_ = false;  ///< Whether a setting differs from what tokenizer.json has.
};

}  // namespace

TokenizerSpec read_tokenizer_folder(const fs::path& folder, std::vector<fs::path>& files) {
  return FolderReader(folder, files).read();
}

}  // namespace stoker::text
