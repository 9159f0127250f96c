#include "stoker/tuning/changes.h"

#include <algorithm>
#include <type_traits>

#include <fmt/format.h>

#include "stoker/base/shell_word.h"

namespace stoker::tuning {
namespace {

/// What `Option::set` takes.
std::vector<std::string> value_texts(const OptionValue& value) {
  const auto convert = []<class T>(const T& held) -> std::vector<std::string> {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return {};
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return held;
    } else {
      return {fmt::to_string(held)};
    }
  };
  return std::visit(convert, value);
}

}  // namespace

Changes combined(const Changes& first, const Changes& second) {
  Changes all;
  for (const OptionGroup& group : option_groups()) {
    for (const Option& option : group.options) {
      const Changes& source = has_change(second, option.name) ? second : first;
      const auto found = std::ranges::find(source, option.name, &Change::name);
      if (found != source.end()) all.push_back(*found);
    }
  }
  return all;
}

bool has_change(const Changes& changes, std::string_view name) {
  return std::ranges::count(changes, name, &Change::name) > 0;
}

JobOptions changed(JobOptions options, const Changes& changes) {
  for (const auto& [name, value] : changes) option_named(name).set(options, value_texts(value));
  return options;
}

std::string flags_text(const Changes& changes) {
  std::vector<std::string> words;
  for (const auto& [name, value] : changes) {
    words.push_back(option_named(name).flag());
    words.push_back(shell_word(fmt::to_string(fmt::join(value_texts(value), ","))));
  }
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace stoker::tuning
