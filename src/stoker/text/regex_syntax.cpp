#include "stoker/text/regex_syntax.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <optional>
#include <span>

#include "stoker/base/error.h"
#include "stoker/text/unicode.h"

namespace stoker::text {
namespace {

/// In the order of their numbers in a RegexClassRun.
constexpr auto kCategories = std::to_array<std::string_view>(
    {"Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "No", "Pc", "Pd", "Ps", "Pe",
     "Pi", "Pf", "Po", "Sm", "Sc", "Sk", "So", "Zs", "Zl", "Zp", "Cc", "Cf", "Co", "Cn"});

/// Outside brackets, Oniguruma takes these for word characters too.
constexpr std::string_view kLatinWordParts = "²³¹¼½¾";

using RegexClassSet = std::bitset<size_t{2} * RegexClassRun::kWordFlag>;

RegexClassSet classes_where(const auto& holds) {
  RegexClassSet classes;
  for (size_t i = 0; i < classes.size(); ++i) classes[i] = holds(i);
  return classes;
}

RegexClassSet category_classes(std::string_view name) {
  return classes_where([&](size_t i) {
    const size_t category = i % RegexClassRun::kSpaceFlag;
    return category < kCategories.size() && kCategories.at(category).starts_with(name);
  });
}

RegexClassSet flagged_classes(uint8_t flag) {
  return classes_where([&](size_t i) { return (i & flag) != 0; });
}

std::string spell_character(uint32_t c) { return fmt::format("\\x{{{:x}}}", c); }

/// As it stands between brackets.
std::string spell_classes(const RegexClassSet& classes) {
  const std::span<const RegexClassRun> runs = regex_class_runs();
  const auto is_in = [&](const RegexClassRun& run) { return classes[run.number]; };
  std::string ranges;
  for (auto run = runs.begin(); (run = std::find_if(run, runs.end(), is_in)) != runs.end();) {
    const char32_t first = run->first;
    run = std::find_if_not(run, runs.end(), is_in);
    char32_t last = run == runs.end() ? 0x10FFFF : run->first - 1;
    if (last == 0xDFFF) last = 0xD7FF;  // PCRE2 refuses surrogates.
    ranges += spell_character(first) + (last > first ? "-" + spell_character(last) : "");
  }
  return ranges;
}

class RegexTranslator {
 public:
  explicit RegexTranslator(std::string_view expression) : source_(expression) {}

  std::string translate() {
    std::string result;
    while (at_ < source_.size()) {
      start_ = at_;
      result += next_item();
    }
    return result;
  }

 private:
  [[noreturn]] void refuse() const {
    throw ModelError("'{}' is not supported", source_.substr(start_, at_ - start_));
  }

  bool sees(std::string_view text) const { return source_.substr(at_).starts_with(text); }

  bool take(std::string_view text) {
    const bool found = sees(text);
    if (found) at_ += text.size();
    return found;
  }

  char32_t take_character() {
    if (at_ == source_.size()) refuse();
    return next_character(source_, at_);
  }

  /// What comes before the next `closer`, which it takes too.
  std::string_view take_until(char32_t closer) {
    const size_t begin = at_;
    while (take_character() != closer) continue;
    return source_.substr(begin, at_ - 1 - begin);
  }

  static std::string word_part() {
    return fmt::format("{}{}", spell_classes(flagged_classes(RegexClassRun::kWordFlag)),
                       kLatinWordParts);
  }

  std::string next_item() {
    if (take("(?i:")) return caseless_group();
    for (const char* same : {"(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "\\A", "\\z"}) {
      if (take(same)) return same;
    }
    if (take("(?") || take("(*")) {
      take_character();
      refuse();
    }
    if (take("(")) return "(?:";
    for (const char* same : {")", "|", "?", "*", "+"}) {
      if (take(same)) return same;
    }
    if (take("{")) return repetition();
    if (take("[")) return bracket();
    if (take(".")) return "[^\\n]";
    if (take("^")) return R"((?:\A|(?<=\n)(?!\z)))";
    if (take("$")) return R"((?=\n|\z))";
    if (take("\\w")) return "[" + word_part() + "]";
    if (take("\\W")) return "[^" + word_part() + "]";
    if (take("\\b")) return fmt::format("(?(?<=[{0}])(?![{0}])|(?=[{0}]))", word_part());
    if (const auto classes = take_classes()) return "[" + spell_classes(*classes) + "]";
    return spell_character(take_literal());
  }

  /// Only plain ASCII, without the pairs that Oniguruma matches to one character, as ss to ß.
  std::string caseless_group() {
    std::string body(take_until(')'));
    for (char& c : body) {
      if (is_ascii(c) && has(c, kLetter)) {
        c = static_cast<char>(to_lowercase(c));
      } else if (std::string_view("'|[]").find(c) == std::string_view::npos) {
        refuse();
      }
    }
    for (const char* unlike : {"ss", "st", "ff", "fi", "fl", "[[", "[]"}) {
      if (body.find(unlike) != std::string::npos) refuse();
    }
    return "(?i:" + body + ")";
  }

  /// To Oniguruma, x{1,3}+ and x{3}? are repetitions of repetitions.
  std::string repetition() {
    const std::string_view bounds = take_until('}');
    const auto commas = std::ranges::count(bounds, ',');
    if (bounds.find_first_not_of("0123456789,") != std::string_view::npos || commas > 1 ||
        std::ssize(bounds) == commas || take("+") || (commas == 0 && take("?"))) {
      refuse();
    }
    return fmt::format("{{{}{}}}", bounds[0] == ',' ? "0" : "", bounds);
  }

  /// Brackets within brackets add their characters.
  std::string bracket() {
    std::string result = take("^") ? "[^" : "[";
    RegexClassSet all;
    if (take("]")) refuse();
    for (int depth = 1; depth > 0;) {
      if (take("&&") || take("[^") || take("[:") || take("[]")) refuse();
      if (take("[")) {
        ++depth;
      } else if (take("]")) {
        --depth;
      } else if (const auto classes = take_classes()) {
        all |= *classes;
        if (!sees("-]") && take("-")) refuse();
      } else {
        result += spell_character(take_literal());
        if (sees("-]") || !take("-")) continue;
        if (take("[") || take("&&")) refuse();
        result += "-" + spell_character(take_literal());
      }
    }
    return result + spell_classes(all) + "]";
  }

  std::optional<RegexClassSet> take_classes() {
    if (take("\\s")) return flagged_classes(RegexClassRun::kSpaceFlag);
    if (take("\\S")) return ~flagged_classes(RegexClassRun::kSpaceFlag);
    if (take("\\w")) return flagged_classes(RegexClassRun::kWordFlag);
    if (take("\\W")) return ~flagged_classes(RegexClassRun::kWordFlag);
    if (take("\\d")) return category_classes("Nd");
    if (take("\\D")) return ~category_classes("Nd");
    const bool negated = take("\\P{");
    if (!negated && !take("\\p{")) return std::nullopt;
    const std::string_view name = take_until('}');
    const RegexClassSet classes = category_classes(name);
    if (name.empty() || classes.none()) refuse();
    return negated ? ~classes : classes;
  }

  char32_t take_literal() {
    if (!take("\\")) return take_character();
    if (take("x{")) return hexadecimal(take_until('}'));
    if (take("u")) return take_hexadecimal(4);
    if (take("x")) {
      const char32_t byte = take_hexadecimal(2);
      if (byte >= 0x80) refuse();  // It would be part of a character.
      return byte;
    }
    const char32_t c = take_character();
    const size_t control = std::u32string_view(U"tnvfr").find(c);
    if (control != std::u32string_view::npos) return '\t' + control;
    if (c < 0x80 && (has(c, kLetter) || has(c, kNumber))) refuse();
    return c;
  }

  char32_t take_hexadecimal(int digits) {
    const size_t begin = at_;
    for (int i = 0; i < digits; ++i) take_character();
    return hexadecimal(source_.substr(begin, at_ - begin));
  }

  char32_t hexadecimal(std::string_view digits) const {
    uint32_t value = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
    if (error != std::errc() || end != digits.data() + digits.size()) refuse();
    return value;
  }

  std::string_view source_;
  size_t start_ = 0;  ///< Of the item that is being read.
  size_t at_ = 0;
};

}  // namespace

std::string to_pcre_syntax(std::string_view expression) {
  return RegexTranslator(expression).translate();
}

}  // namespace stoker::text
