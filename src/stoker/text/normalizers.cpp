#include "stoker/text/normalizers.h"

#include <utility>

#include <fmt/core.h>

#include "stoker/text/unicode.h"

namespace stoker::text {
namespace {

AsciiMap make_ascii_map(bool clean, bool lowercase) {
  AsciiMap map;
  map.fill(kNotMapped);
  for (char32_t c = 0; c < 0x80; ++c) {
    if (clean && has(c, kUnprintable)) continue;
    map[c] = lowercase ? to_lowercase(c) : c;
    if (clean && has(c, kSpace)) map[c] = ' ';
  }
  return map;
}

/// Sends runs of ASCII through `map`, and every other character to `rewrite`. Returns whether
/// there was any such character.
template <class Rewrite>
bool rewrite_characters(TextRewriter& rewriter, const AsciiMap& map, Rewrite rewrite) {
  const std::string_view text = rewriter.text();
  bool any = false;
  for (size_t at = 0; at < text.size();) {
    if (map[static_cast<uint8_t>(text[at])] != kNotMapped) {
      at += rewriter.map_ascii(text.substr(at), map);
    } else {
      rewrite(next_character(text, at));
      any = true;
    }
  }
  rewriter.commit();
  return any;
}

/// Removes the characters that have one of the `dropped` properties, and may lowercase the rest.
auto character_filter(Properties dropped, bool lowercase) {
  return [=, map = make_ascii_map(false, lowercase)](TextRewriter& rewriter) {
    rewrite_characters(rewriter, map, [&](char32_t c) {
      if (properties(c) & dropped) return rewriter.skip(1);
      rewriter.put(lowercase ? to_lowercase(c) : c);
      if (lowercase && c == U'\u0130') rewriter.put(U'\u0307', 0);
    });
  };
}

/// Replaces each `pattern`, together with the copies of `repeated` that follow it.
void replace_all(TextRewriter& rewriter, std::string_view pattern, std::string_view repeated,
                 std::string_view replacement) {
  const std::string_view text = rewriter.text();
  size_t done = 0;
  for (size_t begin = 0; (begin = text.find(pattern, done)) != std::string_view::npos;) {
    rewriter.keep(text.substr(done, begin - done));
    done = std::min(text.find_first_not_of(repeated, begin + pattern.size()), text.size());
    rewriter.skip(count_characters(text.substr(begin, done - begin)));
    for (size_t at = 0; at < replacement.size();) rewriter.put(next_character(replacement, at), 0);
  }
  // The last bytes of a partial text may be the start of one more match.
  const size_t unsettled = rewriter.partial() ? std::min(pattern.size() - 1, text.size()) : 0;
  const size_t end = character_start(text, text.size() - unsettled);
  if (done < end) rewriter.keep(text.substr(done, end - done));
  rewriter.commit();
}

}  // namespace

Normalizer bert_normalizer(const BertNormalization& options) {
  const AsciiMap map = make_ascii_map(options.clean_text, options.lowercase);
  const auto fold =
      character_filter(options.strip_accents ? kNonspacingMark : 0, options.lowercase);
  const auto apply = [=](TextRewriter& rewriter) {
    const bool beyond_ascii = rewrite_characters(rewriter, map, [&](char32_t c) {
      if (options.clean_text && has(c, kUnprintable)) {
        rewriter.skip(1);
      } else if (options.isolate_ideographs && has(c, kIdeograph)) {
        rewriter.put(' ');
        rewriter.put(c, 0);
        rewriter.put(' ', 0);
      } else {
        rewriter.put(options.clean_text && has(c, kSpace) ? ' ' : c);
      }
    });
    if (!beyond_ascii) return;
    if (options.strip_accents) to_normal_form(rewriter, {});
    if (options.strip_accents || options.lowercase) fold(rewriter);
  };
  return {"BertNormalizer",
          apply,
          {fmt::format("{} {} {} {}", options.clean_text, options.isolate_ideographs,
                       options.strip_accents, options.lowercase)}};
}

Normalizer unicode_normalizer(NormalForm form) {
  return {fmt::format("NF{}{}", form.compatibility ? "K" : "", form.composed ? 'C' : 'D'),
          [form](TextRewriter& rewriter) { to_normal_form(rewriter, form); }};
}

Normalizer lowercase_normalizer() { return {"Lowercase", character_filter(0, true)}; }

Normalizer mark_remover() { return {"StripAccents", character_filter(kMark, false)}; }

Normalizer space_stripper(bool left, bool right) {
  const auto apply = [=](TextRewriter& rewriter) {
    const std::string_view text = right ? trim_end(rewriter.text(), kSpace) : rewriter.text();
    const size_t begin = left ? skip_spaces(text, 0) : 0;
    rewriter.skip(count_characters(text.substr(0, begin)));
    rewriter.keep(text.substr(begin));
    rewriter.commit();
  };
  return {"Strip", apply, {fmt::format("{} {}", left, right)}};
}

Normalizer text_replacer(std::string pattern, std::string replacement) {
  const auto apply = [=](TextRewriter& rewriter) {
    replace_all(rewriter, pattern, "", replacement);
  };
  return {"Replace", apply, {"text", std::move(pattern), std::move(replacement)}};
}

Normalizer space_run_replacer(std::string replacement) {
  const auto apply = [to = replacement](TextRewriter& rewriter) {
    if (rewriter.partial()) rewriter.shorten(trim_end(rewriter.text(), kSpace).size());
    replace_all(rewriter, "  ", " ", to);
  };
  return {"Replace", apply, {"spaces", std::move(replacement)}};
}

Normalizer white_space_replacer(std::string replacement) {
  const auto apply = [to = replacement](TextRewriter& rewriter) {
    if (rewriter.partial()) rewriter.shorten(trim_end(rewriter.text(), kSpace).size());
    const std::string_view text = rewriter.text();
    size_t done = 0;
    for (size_t end = 0; end < text.size();) {
      const size_t begin = skip_run(text, end, kSpace, 0);
      end = skip_spaces(text, begin);
      const std::string_view run = text.substr(begin, end - begin);
      if (count_characters(run) < 2 && run.find_first_of("\n\r\t") == std::string_view::npos)
        continue;
      rewriter.keep(text.substr(done, begin - done));
      rewriter.skip(count_characters(run));
      for (size_t at = 0; at < to.size();) rewriter.put(next_character(to, at), 0);
      done = end;
    }
    rewriter.keep(text.substr(done));
    rewriter.commit();
  };
  return {"Replace", apply, {"white space", std::move(replacement)}};
}

}  // namespace stoker::text
