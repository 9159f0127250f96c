#include "stoker/options/option.h"

#include <algorithm>
#include <numeric>
#include <type_traits>

#include <fmt/format.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string OptionText::flag() const {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string OptionText::description() const {
  if (required) return fmt::format("{} Required.", help);
  if (default_text.empty()) return std::string(help);
  return fmt::format("{} Default: {}.", help, default_text);
}

std::optional<size_t> nearest_name(std::string_view name, std::span<const std::string_view> names) {
  std::optional<size_t> nearest;
  size_t least = std::min<size_t>(name.size() / 3, 3) + 1;
  for (size_t index = 0; index < names.size(); ++index) {
    const size_t distance = edit_distance(name, names[index]);
    if (distance >= least) continue;
    least = distance;
    nearest = index;
  }
  return nearest;
}

void refuse_generation_option(std::string_view name) {
  for (const char* known : {"max_new_tokens", "temperature", "top_p", "do_sample", "num_beams"}) {
    if (name == known) throw UsageError("there is no setting '{}': {}", name, kNoGeneration);
  }
}

std::span<const Option> all_options() {
  static const std::vector<Option> all = [] {
    std::vector<Option> options;
    for (const OptionGroup& group : option_groups())
      options.insert(options.end(), group.options.begin(), group.options.end());
    return options;
  }();
  return all;
}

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

void check_required_options(const JobOptions& options) {
  for (const Option& option : all_options()) {
    const bool has_named_models = option.name == "model" && !options.models.empty();
    if (option.required && !option.is_given(options) && !has_named_models)
      throw UsageError("{} is required", option.flag());
  }
}

}  // namespace stoker
