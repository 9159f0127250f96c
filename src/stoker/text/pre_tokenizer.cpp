#include "stoker/text/pre_tokenizer.h"

#include <algorithm>

namespace stoker::text {
namespace {

bool is_line_break(char byte) { return byte == '\r' || byte == '\n'; }

/// The size of the ending, such as 'll or 'LL, at `at`, or 0.
size_t caseless_contraction_size(std::string_view text, size_t at) {
  const auto matches = [](char byte, char wanted) {
    return byte == wanted || (wanted >= 'a' && (byte | 0x20) == wanted);
  };
  // The long s is a form of s.
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'\u017F"}) {
    if (std::ranges::equal(text.substr(at, ending.size()), ending, matches)) return ending.size();
  }
  return 0;
}

}  // namespace

/// (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|
/// \s*[\r\n]+|\s+(?!\S)|\s+
size_t PreTokenizer::gpt4_word_end(std::string_view text, size_t at) const {
  constexpr Properties kKinds = kSpace | kLetter | kNumber;
  if (text[at] == '\'') {
    if (const size_t size = caseless_contraction_size(text, at)) return at + size;
  }
  size_t second = at;
  const Properties first = properties(next_character(text, second)) & kKinds;
  if (first == kNumber) {
    for (int count = 1; count < longest_number && second < text.size(); ++count) {
      if (!has(character_at(text, second), kNumber)) break;
      next_character(text, second);
    }
    return second;
  }
  if (!is_line_break(text[at])) {
    const size_t end = skip_run(text, skip_ascii_letters(text, second), kLetter, kLetter);
    if (end > second || first == kLetter) return end;
  }
  if (first == 0 || text[at] == ' ') {
    size_t end = skip_run(text, second, kKinds, 0);
    if (end > second || first == 0) {
      while (end < text.size() && is_line_break(text[end])) ++end;
      return end;
    }
  }
  const size_t end = skip_spaces(text, second);
  const size_t last_break = text.substr(at, end - at).find_last_of("\r\n");
  if (last_break != std::string_view::npos) return at + last_break + 1;
  // A run of white space leaves its last character to the next word, unless it has only one.
  return end < text.size() && end > second ? character_start(text, end - 1) : end;
}

Word PreTokenizer::unsplit_word(std::string_view text, size_t at, bool add_space) const {
  if (spacing == Spacing::kUnsplitBytes) {
    const size_t body = text[at] == ' ' ? at + 1 : at;
    return {at, body, text.size(), add_space || body > at};
  }
  const auto marker_size = [&](size_t where) {
    return text[where] == ' ' && spacing == Spacing::kSpelledMetaspace
               ? 0
               : metaspace_size(text, where);
  };
  const auto starts_word = [&](size_t where) {
    if (marker_size(where) == 0) return false;
    const bool after_marker = text[where - 1] == ' ' && spacing == Spacing::kUnsplitMetaspace;
    return ends_word[static_cast<uint8_t>(after_marker ? kMetaspace.back() : text[where - 1])];
  };
  const size_t body = at + marker_size(at);
  size_t end = skip_visible_ascii(text, std::max(body, at + 1));
  while (end < text.size() && !starts_word(end)) ++end;
  return {at, body, end, add_space || body > at};
}

}  // namespace stoker::text
