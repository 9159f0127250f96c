#include "stoker/tuning/changes.h"

#include <algorithm>

#include <fmt/format.h>

#include "stoker/base/shell_word.h"

namespace stoker::tuning {

Changes combined(const Changes& first, const Changes& second) {
  Changes all;
  for (const Option& option : all_options()) {
    const Changes& source = has_change(second, option.name) ? second : first;
    const auto found = std::ranges::find(source, option.name, &Change::name);
    if (found != source.end()) all.push_back(*found);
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
