#include "stoker/options/prompt_template.h"

#include <algorithm>

#include "stoker/base/error.h"

namespace stoker {

std::vector<TemplatePart> parse_template(std::string_view pattern) {
  using enum TemplatePart::Kind;
  std::vector<TemplatePart> parts;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char next = pattern[at];
    const bool is_brace = next == '{' || next == '}';
    if (!is_brace || pattern.substr(at + 1).starts_with(next)) {
      if (parts.empty() || parts.back().kind != kText) parts.emplace_back();
      parts.back().text += next;
      at += is_brace ? 1 : 0;
      continue;
    }
    const size_t end = pattern.find_first_of("{}", at + 1);
    if (next == '}' || end == std::string_view::npos || pattern[end] == '{') {
      throw UsageError("--template has a lone brace at '{:.40}'; double it to have it as text",
                       pattern.substr(at));
    }
    const std::string name(pattern.substr(at + 1, end - at - 1));
    parts.push_back({name.empty() || name == "0" ? kLabel : kColumn, name});
    at = end;
  }
  return parts;
}

std::vector<std::string> template_columns(std::string_view pattern) {
  std::vector<std::string> names;
  for (const auto& [kind, name] : parse_template(pattern)) {
    if (kind == TemplatePart::Kind::kColumn && std::ranges::find(names, name) == names.end()) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace stoker
