#include "stoker/base/sizes.h"

#include <array>
#include <charconv>
#include <cmath>

#include <arrow/util/string.h>
#include <fmt/core.h>

namespace stoker {

std::optional<int64_t> parse_size(std::string_view text) {
  double amount = 0;
  auto [rest, error] =
      std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  const char* const end = text.data() + text.size();
  if (error != std::errc()) return std::nullopt;
  if (rest != end && *rest == ' ') ++rest;

  const std::string unit = arrow::internal::AsciiToLower({rest, end});
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit.front());
    const std::string suffix = unit.substr(1);
    if (power == std::string_view::npos) return std::nullopt;
    if (!suffix.empty() && suffix != "b" && suffix != "ib") return std::nullopt;
    amount *= std::pow(suffix == "b" ? 1000 : 1024, power + 1);
  } else if (amount != std::floor(amount)) {
    return std::nullopt;
  }
  if (amount >= 0 && amount < 0x1p62) return std::llround(amount);
  return std::nullopt;
}

std::string format_size(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

}  // namespace stoker
