#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stoker/text/pattern.h"
#include "stoker/text/text_rewriter.h"

namespace stoker::text {

/// One step of normalization. It keeps no state, so threads share it.
struct Normalizer {
  /// Its name in tokenizer.json.
  std::string type;
  std::function<void(TextRewriter&)> apply;

  /// Tells apart the normalizers of one type that do different things.
  std::vector<std::string> parameters = {};

  bool operator==(const Normalizer& other) const {
    return type == other.type && parameters == other.parameters;
  }
};

struct BertNormalization {
  bool clean_text = true;
  bool isolate_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;
};

Normalizer bert_normalizer(const BertNormalization& options);
Normalizer lowercase_normalizer();

/// SentencePiece's rules, from the bytes that CharacterMap takes. Throws ModelError.
Normalizer character_map_normalizer(const std::string& bytes);

/// Removes combining marks, without decomposing first.
Normalizer mark_remover();

/// SentencePiece's clean-up: removes control characters, and turns some others into spaces.
Normalizer nmt_normalizer();

/// Puts `prefix` ahead of a text that is not empty.
Normalizer prepender(const std::string& prefix);

/// Removes white space from the ends.
Normalizer space_stripper(bool left, bool right);

/// Replaces each occurrence of `pattern`, which is not empty.
Normalizer text_replacer(const std::string& pattern, const std::string& replacement);

/// Replaces each match of `pattern`.
Normalizer pattern_replacer(const Pattern& pattern, const std::string& replacement);

/// Replaces each run of two or more U+0020.
Normalizer space_run_replacer(const std::string& replacement);

/// Replaces each run of two or more white-space characters, and each lone tab, CR or LF.
Normalizer white_space_replacer(std::string replacement);

/// NFD, unless a field is set.
struct NormalForm {
  bool compatibility = false;
  bool composed = false;
};

void to_normal_form(TextRewriter& rewriter, NormalForm form);
Normalizer unicode_normalizer(NormalForm form);

}  // namespace stoker::text
