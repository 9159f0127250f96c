#include "stoker/text/tokenizer_folder.h"

#include <algorithm>
#include <array>
#include <string>
#include <tuple>
#include <utility>

#include <nlohmann/json.hpp>

#include "stoker/base/model_json.h"
#include "stoker/text/class_steps.h"
#include "stoker/text/end_tokens.h"
#include "stoker/text/fast_bpe_files.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/sentence_piece_conversion.h"
#include "stoker/text/sentence_piece_file.h"
#include "stoker/text/tokenizer_classes.h"
#include "stoker/text/tokenizer_config.h"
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
      : folder_(std::move(folder)), files_(files), config_{read_optional(kConfigFile)} {}

  TokenizerSpec read() {
    naming_file(folder_ / kConfigFile, [&] { refuse_unsupported_settings(); });
    find_class();
    const NumberedTokens listed = read_files();
    naming_file(has_file(kConfigFile) ? folder_ / kConfigFile : folder_, [&] {
      if (config_.flag("split_special_tokens", false)) {
        throw ModelError("split_special_tokens is not supported");
      }
      if (!class_) add_tokens(saved_.added_tokens);
      add_tokens(listed);
      add_special_tokens();
      const auto saved_outline = outline_of(spec_);
      const bool overrules_file = class_ && rebuild_class_steps(config_, saved_);
      if (replaces_mistral_regex()) throw ModelError("fix_mistral_regex is not supported");
      if (heeds_bos_and_eos_flags()) {
        follow_bos_and_eos_flags(config_, named_class_->default_tokens, spec_);
      }
      note_special_tokens();
      if (!gives_types()) {
        for (PairPart& part : spec_.post_processor.pair) part.type = 0;
      }
      if (class_ && class_->changes_rule &&
          (overrules_file || outline_of(spec_) != saved_outline)) {
        changes_rule_ = true;
      }
      spec_.named_unknown_id = spec_.find_id(config_.special_token("unk_token").content);
      if (config_.fields.empty() && !class_) spec_.named_unknown_id = spec_.model.unknown_id;
      if (config_.fields.contains("truncation_side")) {
        spec_.truncates_left = config_.fields["truncation_side"] == "left";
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
  /// The SentencePiece model that any class takes before its own.
  static constexpr const char* kAnyClassModel = "tokenizer.model";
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

  void refuse_unsupported_settings() const {
    for (const char* key : {"auto_map", "fast_tokenizer_files", "init_inputs"}) {
      if (config_.fields.contains(key) && !config_.fields[key].empty()) {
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
           has_pre_tokenizer && spec_.id_limit() > 100'000 &&
           config_.flag("fix_mistral_regex", false);
  }

  void find_class() {
    if (has_file("config.json")) model_config_ = read_model_json(folder_ / "config.json");
    const std::string model_type = text_of(model_config_, "model_type");
    class_name_ = text_of(config_.fields, "tokenizer_class");
    if (class_name_.empty() && has_file("config.json")) {
      use("config.json");
      class_name_ = text_of(model_config_, "tokenizer_class");
    }
    if (class_name_.ends_with("Fast")) class_name_.resize(class_name_.size() - 4);
    class_ = named_class_ = find_tokenizer_class(class_name_, model_type);

    if (!has_file("tokenizer.json") && !has_file(kAnyClassModel)) return;

    // transformers disregards the class that these models name.
    if (class_name_.empty()) return;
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

  /// Reads the vocabulary and any saved steps. Returns the added tokens that the files list.
  NumberedTokens read_files() {
    if (!class_name_.empty() && !class_ && !keeps_saved_steps(class_name_)) {
      refuse_class("is not supported; try --engine torch");
    }
    if (class_ && class_->steps == ClassSteps::kBertweet) return read_bertweet();
    if (const char* name = find_sentence_piece()) return read_sentence_piece(name);
    read_vocabulary();
    return read_listed_tokens();
  }

  /// Of tokenizer.json, this class takes only the added tokens.
  NumberedTokens read_bertweet() {
    for (const char* name : {"vocab.txt", "bpe.codes"}) {
      if (!has_file(name)) refuse_class(fmt::format("needs {}, which is missing", name));
    }
    if (has_file("tokenizer.json") && !config_.fields.contains("added_tokens_decoder")) {
      saved_.added_tokens = read_added_tokens(use("tokenizer.json"));
    }
    saved_.added_tokens = read_listed_tokens();
    std::vector<std::string> first_pieces;
    naming_file(folder_ / kConfigFile, [&] {
      for (const char* key : {"bos_token", "pad_token", "eos_token", "unk_token"}) {
        first_pieces.push_back(config_.special_token(key).content);
      }
    });
    const fs::path vocabulary = use("vocab.txt");
    spec_.model = read_fast_bpe_files(first_pieces, vocabulary, use("bpe.codes"));
    return saved_.added_tokens;
  }

  /// Null unless the vocabulary is to come from a SentencePiece model.
  const char* find_sentence_piece() const {
    if (has_file("tokenizer.json")) return nullptr;
    if (!class_) {
      const std::string type = text_of(model_config_, "model_type");
      const bool is_generic =
          !class_name_.empty() || type == "llama" || type == "mistral" || type == "ministral";
      return is_generic && has_file(kAnyClassModel) ? kAnyClassModel : nullptr;
    }
    const char* name = sentence_piece_name(class_->steps);
    if (name == nullptr) return nullptr;
    if (has_file(kAnyClassModel)) return kAnyClassModel;
    if (has_file(name)) return name;
    throw ModelError("{} has no tokenizer.json, nor {}", folder_.string(), name);
  }

  NumberedTokens read_sentence_piece(const char* name) {
    json& fields = config_.fields;
    const bool lists_additional = fields.contains("additional_special_tokens") &&
                                  fields.value("extra_special_tokens", json()).empty();
    NumberedTokens listed = read_listed_tokens();
    const bool lists_extra = !fields.value("extra_special_tokens", json::object()).is_object();
    SentencePieceFile file = read_sentence_piece_file(use(name));
    naming_file(folder_ / name, [&] {
      if (!lists_additional && !lists_extra) {
        // They take the place of those in special_tokens_map.json.
        implied_tokens_ = implied_special_tokens(file, config_);
        fields.erase("additional_special_tokens");
      }
      fields["unk_id"] = file.unk.id;
      spec_ = class_ ? convert_for_class(std::move(file), config_)
                     : convert_without_class(std::move(file), config_, listed);
    });
    if (!class_) {
      set_class("TokenizersBackend");
      named_class_ = find_tokenizer_class("LlamaTokenizer", "");  // It heeds the same flags.
    }
    return listed;
  }

  void read_vocabulary() {
    const bool is_named = !class_name_.empty();
    if (has_file("tokenizer.json")) {
      saved_ = read_tokenizer_json(use("tokenizer.json"));
      // Many byte-level models name this class by mistake, and transformers allows for that.
      if (class_name_ == "LlamaTokenizer" && saved_.mentions_byte_level) {
        set_class("TokenizersBackend");
      }
      const bool fits = !class_ || class_->kind == spec_.model.kind;
      if (!fits && is_named && !config_.fields.empty()) {
        refuse_class(
            "is for another kind of vocabulary than tokenizer.json has; set it to "
            "TokenizersBackend to take that file as it is");
      }
      // A class that is only a guess does not overrule the file.
      if (!fits || config_.fields.empty()) class_ = nullptr;
      return;
    }
    if (is_named && !class_) refuse_class("is not supported without tokenizer.json");
    if (!class_) class_ = find_tokenizer_class("BertTokenizer", "");
    if (class_->steps == ClassSteps::kGpt2 || class_->steps == ClassSteps::kQwen2) {
      // Its post-processor is the saved one.
      throw ModelError("{}: {}Tokenizer is not supported without tokenizer.json", folder_.string(),
                       class_->names);
    }
    if (class_->kind == Kind::kWordPiece && has_file("vocab.txt")) {
      spec_.model = read_word_piece_files(use("vocab.txt"));
      if (!config_.fields.contains("do_lower_case") && is_cased_vocabulary(folder_ / "vocab.txt")) {
        saved_.settings["do_lower_case"] = false;
        saved_.file_name = "vocab.txt";
      }
    } else if (class_->kind == Kind::kBytePairs && has_file("vocab.json")) {
      const fs::path vocabulary = use("vocab.json");
      spec_.model = read_byte_pair_files(vocabulary, use("merges.txt"));
    } else {
      throw ModelError(
          "{} has no tokenizer.json, nor vocab.txt for WordPiece, nor vocab.json for BPE, nor a "
          "tokenizer_class that reads a SentencePiece model: save the tokenizer there with "
          "transformers' save_pretrained",
          folder_.string());
    }
  }

  /// The added tokens that tokenizer_config.json lists or, in the older layout, the files beside
  /// it.
  NumberedTokens read_listed_tokens() {
    NumberedTokens tokens;
    if (config_.fields.contains("added_tokens_decoder")) {
      naming_file(folder_ / kConfigFile, [&] {
        for (const auto& [id, token] : config_.fields["added_tokens_decoder"].items()) {
          tokens[std::stoll(id)] = parse_added_token(token, false);
        }
      });
      return tokens;
    }
    // Parsed before and after the merge, so that an error names the file that is at fault.
    const auto parse_specials = [&] { return config_.special_tokens(); };
    naming_file(folder_ / kConfigFile, parse_specials);
    json overrides = read_optional(kSpecialTokensFile);
    for (const auto& [key, value] : overrides.items()) config_.fields[key] = std::move(value);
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

  void add_special_tokens() {
    const auto is_added = [&](const AddedToken& token) {
      return spec_.has_added_token(token.content);
    };
    // An implied token gives way to a listed one, but replaces the flags of a named one.
    std::erase_if(implied_tokens_, is_added);
    for (const AddedToken& token : config_.special_tokens()) {
      if (!is_added(token)) spec_.add_token(token);
    }
    for (const AddedToken& token : implied_tokens_) spec_.add_token(token);
  }

  /// For chat templates. A class's steps may have added the tokens anew, so this comes after them.
  void note_special_tokens() {
    for (const AddedToken& token : config_.special_tokens()) {
      const auto added = std::ranges::find(spec_.added_tokens, token.content, &AddedToken::content);
      if (added != spec_.added_tokens.end()) added->special = true;
    }
    for (const char* key : kSpecialTokenKeys) {
      std::string content = config_.special_token(key).content;
      if (content.empty() && named_class_ && !config_.fields.contains(key)) {
        const auto index = std::ranges::find(kSpecialTokenKeys, key) - kSpecialTokenKeys.begin();
        content = named_class_->default_tokens.at(index);
      }
      if (!content.empty()) spec_.named_tokens[key] = std::move(content);
    }
  }

  /// With no class, tokenizer.json is trusted to have saved the types that the model is told.
  bool gives_types() const {
    if (const auto names = config_.fields.find("model_input_names");
        names != config_.fields.end()) {
      return std::find(names->begin(), names->end(), "token_type_ids") != names->end();
    }
    if (class_) return class_->gives_types;
    return class_name_ != "PreTrainedTokenizer" && class_name_ != "TokenizersBackend";
  }

  /// In transformers 4, the Llama and Gemma classes make their template from `add_bos_token` and
  /// `add_eos_token`, and models such as e5-mistral were trained so. transformers 5 ignores both if
  /// there is a tokenizer.json.
  bool heeds_bos_and_eos_flags() const {
    return named_class_ &&
           (named_class_->steps == ClassSteps::kLlama || named_class_->steps == ClassSteps::kGemma);
  }

  fs::path folder_;
  std::vector<fs::path>& files_;
  TokenizerConfig config_;
  json model_config_;  ///< config.json
  std::string class_name_;
  /// The class that the files call for, even if transformers 5 takes another. May be null.
  const TokenizerClass* named_class_ = nullptr;
  /// Null if tokenizer.json is taken as it is.
  const TokenizerClass*& class_ = config_.tokenizer_class;
  SavedTokenizer saved_;
  TokenizerSpec& spec_ = saved_.spec;
  std::vector<AddedToken> implied_tokens_;  ///< The special tokens of a SentencePiece model.
  bool changes_rule_ = false;
};

}  // namespace

TokenizerSpec read_tokenizer_folder(const fs::path& folder, std::vector<fs::path>& files) {
  return FolderReader(folder, files).read();
}

}  // namespace stoker::text
