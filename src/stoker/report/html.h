#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include <fmt/core.h>

namespace stoker::report {

/// Markup. Tags come only from constants in the source, and every string that goes in is escaped.
/// So no name or path of the user's can become anything but text.
class Html {
  template <class T>
  using Safe = std::conditional_t<std::is_arithmetic_v<T>, T, std::string>;

 public:
  /// The arguments are numbers, strings and other markup. Attributes must be in double quotes.
  template <class... Arguments>
  static Html of(fmt::format_string<Safe<Arguments>...> pattern, const Arguments&... arguments) {
    Html html;
    html.markup_ = fmt::format(pattern, safe(arguments)...);
    return html;
  }

  /// For a constant that is full of braces.
  template <size_t Size>
  static Html literal(const char (&markup)[Size]) {
    Html html;
    html.markup_ = markup;
    return html;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }

 private:
  static std::string safe(std::string_view text);
  static std::string safe(const Html& html) { return html.markup_; }
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  static Number safe(Number number) {
    return number;
  }

  std::string markup_;
};

/// A titled part of the page, with a sentence on what it shows. A wide one has a row to itself.
Html section(std::string_view title, std::string_view caption, const Html& content,
             bool is_wide = false);

}  // namespace stoker::report
