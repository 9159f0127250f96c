#include "stoker/tuning/config_text.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include <fmt/format.h>

#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/options/option.h"

namespace stoker::tuning {
namespace {

constexpr std::array<std::string_view, 6> kOfOneRun = {"overwrite", "shard", "stats",
                                                       "report",    "trace", "quiet"};

std::string toml_string(const Option& option, const std::string& text) {
  if (!is_utf8(text)) throw UsageError("--save cannot hold {}, which is not UTF-8", option.flag());
  std::string quoted = "\"";
  for (const unsigned char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted +=
        letter < ' ' || letter == 0x7F ? fmt::format("\\u{:04X}", letter) : std::string(1, letter);
  }
  return quoted + '"';
}

std::string toml_value(const Option& option, const OptionValue& value) {
  const auto convert = [&]<class T>(const T& held) -> std::string {
    if constexpr (std::is_arithmetic_v<T>) {
      return fmt::to_string(held);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return toml_string(option, held);
    } else {
      std::vector<std::string> items;
      if constexpr (!std::is_same_v<T, std::monostate>) {
        for (const std::string& item : held) items.push_back(toml_string(option, item));
      }
      return fmt::format("[{}]", fmt::join(items, ", "));
    }
  };
  return std::visit(convert, value);
}

}  // namespace

std::string config_text(const JobOptions& settings) {
  std::string text = "# For stoker run --config. Flags override it.\n";
  for (const OptionGroup& group : option_groups()) {
    for (const Option& option : group.options) {
      const OptionValue value = option.get(settings);
      if (value == option.get(JobOptions()) || std::ranges::count(kOfOneRun, option.name) > 0)
        continue;
      text += fmt::format("{} = {}\n", option.name, toml_value(option, value));
    }
  }
  return text;
}

}  // namespace stoker::tuning
