#include "stoker/text/normalizers.h"

#include <utility>

#include <fmt/core.h>

#include "stoker/text/character_map.h"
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

Normalizer nmt_normalizer() {
  const auto apply = [](TextRewriter& rewriter) {
    constexpr std::u32string_view kBlanked =
        U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
    const std::string_view text = rewriter.text();
    for (size_t at = 0; at < text.size();) {
      const char32_t c = next_character(text, at);
      if (kBlanked.find(c) != std::u32string_view::npos) {
        rewriter.put(' ');
      } else if ((c > 0 && c < ' ') || c == 0x7F || c == 0x8F || c == 0x9F) {
        rewriter.skip(1);
      } else {
        rewriter.put(c);
      }
    }
    rewriter.commit();
  };
  return {"Nmt", apply};
}

Normalizer prepender(const std::string& prefix) {
  const auto apply = [=](TextRewriter& rewriter) {
    const std::string_view text = rewriter.text();
    if (text.empty() || prefix.empty()) return;
    // The prefix takes the origin of the first character.
    for (size_t at = 0; at < prefix.size();) {
      const int replaced = at == 0 ? 1 : 0;
      rewriter.put(next_character(prefix, at), replaced);
    }
    size_t second = 0;
    rewriter.put(next_character(text, second), 0);
    rewriter.keep(text.substr(second));
    rewriter.commit();
  };
  return {"Prepend", apply, {prefix}};
}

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

Normalizer pattern_replacer(const Pattern& pattern, const std::string& replacement) {
  const auto apply = [=](TextRewriter& rewriter) {
    const std::string_view text = rewriter.text();
    for (size_t done = 0; done < text.size();) {
      const auto [begin, end] = pattern.find(text, done, rewriter.partial());
      rewriter.keep(text.substr(done, begin - done));
      if (begin == end) break;
      rewriter.skip(count_characters(text.substr(begin, end - begin)));
      for (size_t at = 0; at < replacement.size();) {
        rewriter.put(next_character(replacement, at), 0);
      }
      done = end;
    }
    rewriter.commit();
  };
  return {"Replace", apply, {pattern.name, replacement}};
}

Normalizer character_map_normalizer(const std::string& bytes) {
  const auto apply = [map = CharacterMap(bytes)](TextRewriter& rewriter) { map.apply(rewriter); };
  return {"Precompiled", apply, {bytes}};
}

Normalizer text_replacer(const std::string& pattern, const std::string& replacement) {
  return pattern_replacer(literal_pattern(pattern), replacement);
}

Normalizer space_run_replacer(const std::string& replacement) {
  const auto find = [](std::string_view text, size_t at, bool partial) -> Pattern::Match {
    const bool may_pair = partial && text.ends_with(' ');
    const size_t begin = std::min(text.find("  ", at), text.size() - (may_pair ? 1 : 0));
    const size_t end = std::min(text.find_first_not_of(' ', begin), text.size());
    return {begin, partial && end == text.size() ? begin : end};
  };
  return pattern_replacer({"spaces", find}, replacement);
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
