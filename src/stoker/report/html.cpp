#include "stoker/report/html.h"

#include "stoker/base/strings.h"

namespace stoker::report {

std::string Html::safe(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"";
  std::string escaped;
  for (const char letter : printable(text)) {
    if (kSpecial.find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", int{letter});
    }
  }
  return escaped;
}

Html section(std::string_view title, std::string_view caption, const Html& content, bool is_wide) {
  return Html::of("<section class=\"{}\"><h2>{}</h2><p class=\"caption\">{}</p>\n{}</section>\n",
                  is_wide ? "wide" : "half", title, caption, content);
}

}  // namespace stoker::report
