#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <utf8proc.h>

#include "stoker/text/normalizers.h"
#include "stoker/text/unicode.h"

// Decompositions and combining classes never change once a character exists, so any utf8proc gives
// the right ones. Our own table says which characters the reference knows to have them.

namespace stoker::text {
namespace {

/// Past this many characters, a run ends at the next starter, which no mark can move across.
constexpr size_t kLongRun = 256;

struct Character {
  char32_t value;
  int combining_class;
  int replaced;  ///< As for TextRewriter::put.
};

Character describe(char32_t c, int replaced) {
  return {c, has(c, kNonStarter) ? utf8proc_get_property(c)->combining_class : 0, replaced};
}

void decompose(char32_t c, bool compatibility, std::vector<Character>& out) {
  if (!has(c, kDecomposes)) return out.push_back(describe(c, 1));
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the most.
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  const auto count = utf8proc_decompose_char(c, parts.data(), parts.size(), options, nullptr);
  for (int i = 0; i < count; ++i) out.push_back(describe(parts.at(i), i == 0 ? 1 : 0));
}

void order_marks(std::vector<Character>& characters) {
  const auto is_starter = [](const Character& c) { return c.combining_class == 0; };
  for (auto end = characters.begin(); end != characters.end();) {
    const auto begin = std::find_if_not(end, characters.end(), is_starter);
    end = std::find_if(begin, characters.end(), is_starter);
    if (!std::ranges::is_sorted(begin, end, {}, &Character::combining_class)) {
      std::ranges::stable_sort(begin, end, {}, &Character::combining_class);
    }
  }
}

std::optional<char32_t> compose_pair(char32_t first, char32_t second) {
  // Some versions of utf8proc take this vowel for a trailing consonant, and swallow it.
  if (second == U'\u11A7') return std::nullopt;
  std::array pair = {static_cast<utf8proc_int32_t>(first), static_cast<utf8proc_int32_t>(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), 2, options) != 1 || !has(pair[0], kDecomposes)) {
    return std::nullopt;
  }
  return pair[0];
}

void compose(std::vector<Character>& characters) {
  Character* starter = nullptr;
  Character* end = characters.data();
  for (const Character c : characters) {
    if (starter && (starter + 1 == end || end[-1].combining_class < c.combining_class)) {
      if (const auto composed = compose_pair(starter->value, c.value)) {
        starter->value = *composed;
        starter->replaced += c.replaced;
        continue;
      }
    }
    if (c.combining_class == 0) starter = end;
    *end++ = c;
  }
  characters.resize(end - characters.data());
}

}  // namespace

void to_normal_form(TextRewriter& rewriter, NormalForm form) {
  const std::string_view text = rewriter.text();
  std::vector<Character> run;
  for (size_t at = 0; at < text.size();) {
    // The last of a run of ASCII characters may compose with what follows.
    const size_t begin = std::max(skip_ascii(text, at), at + 1) - 1;
    rewriter.keep(text.substr(at, begin - at));
    at = begin;
    run.clear();
    do {
      const size_t count = run.size();
      size_t next = at;
      decompose(next_character(text, next), form.compatibility, run);
      if (count >= kLongRun && !form.composed && run[count].combining_class == 0) {
        run.resize(count);
        break;
      }
      at = next;
    } while (at < text.size() && !is_ascii(text[at]));
    order_marks(run);
    if (form.composed) compose(run);
    for (const Character& c : run) rewriter.put(c.value, c.replaced);
  }
  rewriter.commit();

  if (rewriter.partial()) {
    const std::string_view ordered = trim_end(rewriter.text(), kNonStarter);
    const bool may_compose = form.composed && !ordered.empty();
    rewriter.shorten(may_compose ? character_start(ordered, ordered.size() - 1) : ordered.size());
  }
}

}  // namespace stoker::text
