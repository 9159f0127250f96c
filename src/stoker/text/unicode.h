#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "stoker/text/utf8.h"

// Character properties as Hugging Face `tokenizers` has them. They come from a generated table, so
// token ids do not depend on the Unicode version of any library on the machine.

namespace stoker::text {

/// What stands for a space in SentencePiece's vocabularies.
inline constexpr std::string_view kMetaspace = "\u2581";

using Properties = uint16_t;

enum Property : Properties {
  kSpace = 1 << 0,
  kLetter = 1 << 1,
  kNumber = 1 << 2,
  kPunctuation = 1 << 3,  ///< With every ASCII symbol, as BERT counts.
  kWordPart = 1 << 4,     ///< \w
  kUnprintable = 1 << 5,  ///< What BERT's clean-up removes.
  kIdeograph = 1 << 6,
  kMark = 1 << 7,
  kNonspacingMark = 1 << 8,
  kDecomposes = 1 << 9,
  kNonStarter = 1 << 10,  ///< Has a combining class other than 0.
  kNumeric = 1 << 11,     ///< Like kNumber, but in the Unicode version that Digits has.
};

/// The classes that the grapheme cluster rules of UAX #29 tell apart.
enum class GraphemeClass : uint8_t {
  kOther,
  kControl,
  kJoiner,
  kNonJoiner,
  kLinker,
  kExtend,
  kSpacingMark,
  kPrepend,
  kLeadingJamo,
  kVowelJamo,
  kTrailingJamo,
  kHangulSyllable,
  kPictograph,
  kConsonant,
  kRegionalIndicator,
};

/// What a regular expression can tell of the characters from `first` to the next run's.
struct RegexClassRun {
  static constexpr uint8_t kSpaceFlag = 32;  ///< \s
  static constexpr uint8_t kWordFlag = 64;   ///< \w

  char32_t first;
  uint8_t number;  ///< That of their general category, plus the flags.
};

std::span<const RegexClassRun> regex_class_runs();

namespace detail {
/// The first two planes, which hold all but the rarest characters.
using CommonProperties = std::array<Properties, 0x20000>;
extern const CommonProperties kCommonProperties;
Properties rare_properties(char32_t c);
}  // namespace detail

inline Properties properties(char32_t c) {
  return c < detail::kCommonProperties.size() ? detail::kCommonProperties[c]
                                              : detail::rare_properties(c);
}

inline bool has(char32_t c, Property property) { return (properties(c) & property) != 0; }

inline GraphemeClass grapheme_class(char32_t c) {
  return static_cast<GraphemeClass>(properties(c) >> 12);
}

/// The first character of the lower case of `c`. Only U+0130 has a second.
char32_t to_lowercase(char32_t c);

/// The end of the run from `at` of characters whose properties, among `mask`, are just `wanted`.
[[gnu::always_inline]] inline size_t skip_run(std::string_view text, size_t at, Properties mask,
                                              Properties wanted) {
  for (size_t next = at; at < text.size(); at = next) {
    if ((properties(next_character(text, next)) & mask) != wanted) break;
  }
  return at;
}

[[gnu::always_inline]] inline size_t skip_spaces(std::string_view text, size_t at) {
  return skip_run(text, at, kSpace, kSpace);
}

/// `text` less the characters at its end that have `property`.
std::string_view trim_end(std::string_view text, Property property);

/// `text` less the white space at both its ends.
inline std::string_view trim(std::string_view text) {
  return trim_end(text.substr(skip_spaces(text, 0)), kSpace);
}

/// The end of the extended grapheme cluster (UAX #29) that starts at the byte `at`.
size_t grapheme_end(std::string_view text, size_t at);

}  // namespace stoker::text
