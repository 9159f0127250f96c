#include "stoker/text/tokenizer_json.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <arrow/util/base64.h>
#include <nlohmann/json.hpp>

#include "stoker/base/arrow_status.h"
#include "stoker/base/model_json.h"
#include "stoker/text/file_errors.h"
#include "stoker/text/normalizers.h"
#include "stoker/text/vocabulary_files.h"

namespace stoker::text {
namespace {

using nlohmann::json;
using Kind = WordModel::Kind;
using Spacing = PreTokenizer::Spacing;
using Splitter = PreTokenizer::Splitter;

/// The field `key`, which is null if it is absent.
const json& field(const json& object, const char* key) {
  static const json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

template <class T>
T field_or(const json& object, const char* key, const T& fallback) {
  return field(object, key).is_null() ? fallback : object.at(key).get<T>();
}

/// Refuses a step whose field `key` is set to anything but `supported`.
void require(const json& step, std::string_view name, const char* key, const json& supported) {
  const json& value = field(step, key);
  if (!value.is_null() && value != supported) {
    throw ModelError("{} with {} set to {} is not supported", name, key, value.dump());
  }
}

/// Calls `visit(type, step)` for `step`, or for each step in it if it is a Sequence.
template <class Visit>
void for_each_step(const json& step, const char* members, Visit visit) {
  if (step.is_null()) return;
  const auto type = step.at("type").get<std::string>();
  if (type != "Sequence") return visit(type, step);
  for (const json& member : step.at(members)) for_each_step(member, members, visit);
}

Pattern parse_pattern(const json& pattern) {
  if (pattern.contains("Regex")) return regex_pattern(pattern.at("Regex"));
  const auto literal = pattern.at("String").get<std::string>();
  if (literal.empty()) throw ModelError("an empty pattern is not supported");
  return literal_pattern(literal);
}

Normalizer parse_replace(const json& step) {
  const json& pattern = step.at("pattern");
  const auto content = step.at("content").get<std::string>();
  if (field(pattern, "Regex") == " {2,}") return space_run_replacer(content);
  if (field(pattern, "Regex") == R"(\s{2,}|[\n\r\t])") return white_space_replacer(content);
  return pattern_replacer(parse_pattern(pattern), content);
}

Normalizer parse_normalizer(const std::string& type, const json& step) {
  if (type == "BertNormalizer") {
    const bool lowercase = step.at("lowercase");
    return bert_normalizer({.clean_text = step.at("clean_text"),
                            .isolate_ideographs = step.at("handle_chinese_chars"),
                            .strip_accents = field_or(step, "strip_accents", lowercase),
                            .lowercase = lowercase});
  }
  if (type == "Precompiled") {
    const auto encoded = step.at("precompiled_charsmap").get<std::string>();
    return character_map_normalizer(unwrap<ModelError>(arrow::util::base64_decode(encoded),
                                                       "precompiled_charsmap is not base64"));
  }
  if (type == "NFD" || type == "NFKD" || type == "NFC" || type == "NFKC") {
    return unicode_normalizer({.compatibility = type[2] == 'K', .composed = type.back() == 'C'});
  }
  if (type == "Lowercase") return lowercase_normalizer();
  if (type == "Nmt") return nmt_normalizer();
  if (type == "Prepend") return prepender(step.at("prepend"));
  if (type == "StripAccents") return mark_remover();
  if (type == "Strip") return space_stripper(step.at("strip_left"), step.at("strip_right"));
  if (type == "Replace") return parse_replace(step);
  throw ModelError("the normalizer {} is not supported", type);
}

SplitStep::Behavior parse_behavior(const json& step) {
  // In the order of SplitStep::Behavior.
  constexpr std::array kNames = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                                 "Contiguous"};
  const auto name = field_or<std::string>(step, "behavior", "Isolated");
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) throw ModelError("the behavior {} is not supported", name);
  return static_cast<SplitStep::Behavior>(found - kNames.begin());
}

void add_pre_tokenizer(const std::string& type, const json& step, TokenizerSpec& spec) {
  using enum SplitStep::Behavior;
  const std::string name = "the pre-tokenizer " + type;
  PreTokenizer& words = spec.pre_tokenizer;
  if (words.spacing != Spacing::kNone) {
    throw ModelError("{} is not supported after ByteLevel or Metaspace", name);
  }
  if (type == "BertPreTokenizer") {
    spec.set_splitter(Splitter::kBert);
  } else if (type == "WhitespaceSplit") {
    spec.set_splitter(Splitter::kSpaces);
  } else if (type == "Whitespace") {
    spec.set_splitter(Splitter::kSymbols);
  } else if (type == "Digits") {
    const bool individual = step.at("individual_digits");
    spec.add_split({character_pattern(kNumeric), individual ? kIsolated : kContiguous});
  } else if (type == "Punctuation") {
    spec.add_split({character_pattern(kPunctuation), parse_behavior(step)});
  } else if (type == "Split") {
    spec.add_split({parse_pattern(step.at("pattern")), parse_behavior(step), step.at("invert")});
  } else if (type == "ByteLevel") {
    words.spacing =
        field_or(step, "use_regex", true) ? Spacing::kByteLevel : Spacing::kUnsplitBytes;
    words.prefix_space = step.at("add_prefix_space");
  } else if (type == "Metaspace") {
    require(step, name, "replacement", kMetaspace);
    const bool never = field(step, "prepend_scheme") == "never";
    const bool first = field(step, "prepend_scheme") == "first";
    if (!never && !first) require(step, name, "prepend_scheme", "always");
    // A splitter's words cannot tell which of them came first, but a split's parts can.
    if (first) spec.set_splitter(Splitter::kNone);
    words.spacing =
        field_or(step, "split", true) ? Spacing::kMetaspace : Spacing::kUnsplitMetaspace;
    words.prefix_space = !never && field_or(step, "add_prefix_space", true);
    words.prefix_first_only = first;
  } else {
    throw ModelError("{} is not supported", name);
  }
}

PairLayout parse_pair_template(const json& step) {
  using enum PairPart::Kind;
  PairLayout layout;
  for (const json& part : field(step, "pair")) {
    const bool is_text = part.contains("Sequence");
    const json& item = part.at(is_text ? "Sequence" : "SpecialToken");
    const auto name = item.at("id").get<std::string>();
    const int32_t type = checked_id(field_or<int64_t>(item, "type_id", 0));
    if (is_text) {
      layout.push_back({name == "A" ? kFirstText : kSecondText, 0, type});
      continue;
    }
    for (const json& id : step.at("special_tokens").at(name).at("ids")) {
      layout.push_back({kToken, checked_id(id), type});
    }
  }
  const auto has_one = [&](PairPart::Kind kind) {
    return std::ranges::count(layout, kind, &PairPart::kind) == 1;
  };
  return has_one(kFirstText) && has_one(kSecondText) ? layout : PairLayout();
}

/// The tokens that a TemplateProcessing step puts around a single text, and around a pair.
PostProcessor parse_template(const json& step) {
  PostProcessor added;
  int texts = 0;
  for (const json& part : step.at("single")) {
    const bool is_text = part.contains("Sequence");
    const json& item = part.at(is_text ? "Sequence" : "SpecialToken");
    require(item, "the post-processor TemplateProcessing", "type_id", 0);
    if (is_text) {
      ++texts;
      continue;
    }
    for (const json& id :
         step.at("special_tokens").at(item.at("id").get<std::string>()).at("ids")) {
      (texts == 0 ? added.leading_ids : added.trailing_ids).push_back(checked_id(id));
    }
  }
  if (texts != 1) throw ModelError("the template of TemplateProcessing must hold the text once");
  added.pair = parse_pair_template(step);
  return added;
}

void add_post_processor(const std::string& type, const json& step, PostProcessor& post) {
  PostProcessor added;
  if (type == "TemplateProcessing") {
    added = parse_template(step);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto make_template = type == "BertProcessing" ? bert_template : roberta_template;
    added = make_template(checked_id(step.at("cls").at(1)), checked_id(step.at("sep").at(1)));
  } else if (type != "ByteLevel") {
    throw ModelError("the post-processor {} is not supported", type);
  }
  // Templates within templates serve single texts only.
  const bool has_template = !post.leading_ids.empty() || !post.trailing_ids.empty();
  if (type != "ByteLevel") post.pair = has_template ? PairLayout() : added.pair;
  const auto insert = [](std::vector<int32_t>& ids, auto where, const std::vector<int32_t>& more) {
    ids.insert(where, more.begin(), more.end());
  };
  insert(post.leading_ids, post.leading_ids.begin(), added.leading_ids);
  insert(post.trailing_ids, post.trailing_ids.end(), added.trailing_ids);
  if (field_or(step, "trim_offsets", false)) post.trims.push_back({step.at("add_prefix_space")});
}

void configure_model(const json& settings, WordModel& model) {
  if (model.kind == Kind::kWordPiece) {
    model.unknown_id = find_unknown_id(model, settings.at("unk_token").get<std::string>());
    model.continuation_prefix = settings.at("continuing_subword_prefix");
    model.max_word_characters = checked_id(settings.at("max_input_chars_per_word"));
  } else if (model.kind == Kind::kBytePairs) {
    require(settings, "BPE", "dropout", 0);
    require(settings, "BPE", "continuing_subword_prefix", "");
    model.byte_pairs = {
        .byte_fallback = field_or(settings, "byte_fallback", false),
        .fuses_unknown = field_or(settings, "fuse_unk", false),
        .ignores_merges = field_or(settings, "ignore_merges", false),
        .end_of_word_suffix = field_or<std::string>(settings, "end_of_word_suffix", "")};
    model.unknown_id = model.vocabulary.find(field_or<std::string>(settings, "unk_token", ""));
  } else {
    require(settings, "Unigram", "byte_fallback", false);
    const auto id = field_or<int64_t>(settings, "unk_id", -1);
    if (id < 0 || id >= std::ssize(model.scores)) {
      throw ModelError("Unigram needs an unk_id within its vocabulary");
    }
    model.unknown_id = id;
  }
}

void parse_steps(const json& settings, TokenizerSpec& spec) {
  configure_model(settings.at("model"), spec.model);
  for_each_step(field(settings, "normalizer"), "normalizers",
                [&](const std::string& type, const json& step) {
                  spec.normalizers.push_back(parse_normalizer(type, step));
                });
  for_each_step(
      field(settings, "pre_tokenizer"), "pretokenizers",
      [&](const std::string& type, const json& step) { add_pre_tokenizer(type, step, spec); });
  for_each_step(field(settings, "post_processor"), "processors",
                [&](const std::string& type, const json& step) {
                  add_post_processor(type, step, spec.post_processor);
                });
  if (spec.pre_tokenizer.is_byte_level() && spec.model.kind != Kind::kBytePairs) {
    throw ModelError("the pre-tokenizer ByteLevel is supported only with BPE");
  }
  spec.truncates_left = field(field(settings, "truncation"), "direction") == "Left";
}

std::map<std::string, bool> implied_settings(const json& settings, const PreTokenizer& words) {
  std::map<std::string, bool> implied = {{"do_lower_case", false}, {"keep_accents", true}};
  if (words.spacing != Spacing::kNone) implied["add_prefix_space"] = words.prefix_space;
  for_each_step(
      field(settings, "normalizer"), "normalizers", [&](const std::string& type, const json& step) {
        implied["do_lower_case"] |= type == "Lowercase" || field(step, "lowercase") == true;
        implied["keep_accents"] &= type != "StripAccents";
        if (type != "BertNormalizer") return;
        implied["tokenize_chinese_chars"] = step.at("handle_chinese_chars");
        if (const json& strips = field(step, "strip_accents"); !strips.is_null()) {
          implied["strip_accents"] = strips;
        }
      });
  return implied;
}

NumberedTokens parse_added_tokens(const json& settings) {
  NumberedTokens tokens;
  for (const json& token : field(settings, "added_tokens")) {
    tokens[checked_id(token.at("id"))] = parse_added_token(token, false);
  }
  return tokens;
}

}  // namespace

SavedTokenizer read_tokenizer_json(const std::filesystem::path& file) {
  TokenizerFile contents = read_tokenizer_file(file);
  SavedTokenizer saved;
  saved.spec.model = std::move(contents.model);
  naming_file(file, [&] {
    const json settings = json::parse(contents.settings);
    parse_steps(settings, saved.spec);
    saved.mentions_byte_level = contents.settings.find(R"("ByteLevel")") != std::string::npos;
    saved.settings = implied_settings(settings, saved.spec.pre_tokenizer);
    saved.added_tokens = parse_added_tokens(settings);
  });
  return saved;
}

NumberedTokens read_added_tokens(const std::filesystem::path& file) {
  const json settings = read_model_json(file);
  return naming_file(file, [&] { return parse_added_tokens(settings); });
}

AddedToken parse_added_token(const json& token, bool special) {
  return {.content = token.is_object() ? token.at("content") : token,
          .single_word = field_or(token, "single_word", false),
          .lstrip = field_or(token, "lstrip", false),
          .rstrip = field_or(token, "rstrip", false),
          .normalized = field_or(token, "normalized", !field_or(token, "special", special)),
          .special = field_or(token, "special", special)};
}

int32_t find_unknown_id(const WordModel& model, std::string_view token) {
  if (const auto id = model.vocabulary.find(token)) return *id;
  throw ModelError("the unknown token '{}' is not in the vocabulary", token);
}

}  // namespace stoker::text
