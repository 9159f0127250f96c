#include "stoker/options/value_types.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"
#include "stoker/base/urls.h"

namespace stoker::values {
namespace {

/// The number that the whole of `text` spells, if it is within the bounds. NaN never is.
template <class T>
std::optional<T> parse_number(const std::string& text, T least, T most) {
  T number{};
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && rest == end && number >= least && number <= most) return number;
  return std::nullopt;
}

/// Also takes 50_000, as TOML and Python write it.
std::optional<int64_t> parse_integer(std::string text, int64_t least, int64_t most) {
  std::erase(text, '_');
  return parse_number(text, least, most);
}

template <class T>
OptionValue as_it_is(const T& value) {
  return value;
}

template <class T>
std::optional<T> only_if(bool valid, T value) {
  return valid ? std::optional(std::move(value)) : std::nullopt;
}

std::optional<DeviceChoice> parse_device(const std::string& text) {
  using Kind = DeviceChoice::Kind;
  if (text == "auto") return DeviceChoice{Kind::kAuto, {}};
  if (text == "cpu") return DeviceChoice{Kind::kCpu, {}};
  DeviceChoice choice{Kind::kCuda, {}};
  if (text == "cuda") return choice;
  constexpr std::string_view kPrefix = "cuda:";
  if (!text.starts_with(kPrefix)) return std::nullopt;
  for (const std::string& item : split(std::string_view(text).substr(kPrefix.size()), ',')) {
    const std::optional<int> ordinal = parse_number(item, 0, 1023);
    if (!ordinal || std::ranges::count(choice.ordinals, *ordinal) > 0) return std::nullopt;
    choice.ordinals.push_back(*ordinal);
  }
  return choice;
}

OptionValue print_device(const DeviceChoice& choice) {
  if (choice.kind == DeviceChoice::Kind::kAuto) return std::string("auto");
  if (choice.kind == DeviceChoice::Kind::kCpu) return std::string("cpu");
  return fmt::format("cuda{}{}", choice.ordinals.empty() ? "" : ":",
                     fmt::join(choice.ordinals, ","));
}

std::optional<Shard> parse_shard(const std::string& text) {
  const std::vector<std::string> numbers = split(text, '/');
  if (numbers.size() != 2) return std::nullopt;
  const std::optional<int> count = parse_number(numbers[1], 1, 1'000'000);
  const std::optional<int> index = parse_number(numbers[0], 0, count.value_or(0) - 1);
  if (!index) return std::nullopt;
  return Shard{.index = *index, .count = *count};
}

std::optional<ErrorBudget> parse_error_budget(const std::string& text) {
  if (text.ends_with('%')) {
    const auto percent = parse_number(text.substr(0, text.size() - 1), 0.0, 100.0);
    return only_if(percent.has_value(), ErrorBudget{percent.value_or(0), true});
  }
  const std::optional<int64_t> rows = parse_integer(text, 0, int64_t{1} << 53);
  return only_if(rows.has_value(), ErrorBudget{static_cast<double>(rows.value_or(0)), false});
}

OptionValue print_error_budget(const ErrorBudget& budget) {
  if (budget.is_percentage) return fmt::format("{}%", budget.amount);
  return static_cast<int64_t>(budget.amount);
}

}  // namespace

ValueType<bool> boolean() {
  return {"", "true or false",
          [](const std::string& text) {
            return only_if(text == "true" || text == "false", text == "true");
          },
          as_it_is<bool>, "bool"};
}

ValueType<int64_t> integer(int64_t least, int64_t most) {
  return {"N", fmt::format("a whole number from {} to {}", least, most),
          [=](const std::string& text) { return parse_integer(text, least, most); },
          as_it_is<int64_t>, "int"};
}

ValueType<int64_t> size(int64_t least) {
  return {"SIZE", fmt::format("a size of at least {}, such as 512MiB or 1.5GB", format_size(least)),
          [=](const std::string& text) {
            const int64_t bytes = parse_size(text).value_or(-1);
            return only_if(bytes >= least, bytes);
          },
          as_it_is<int64_t>, "int | str"};
}

ValueType<double> fraction() {
  return {"F", "a number above 0 and at most 1",
          [](const std::string& text) {
            const double share = parse_number(text, 0.0, 1.0).value_or(0);
            return only_if(share > 0, share);
          },
          as_it_is<double>, "float"};
}

ValueType<double> seconds() {
  return {"TIME", "a time from 0.01 seconds to a day, such as 20, 20s or 2m",
          [](std::string text) {
            const double unit = text.ends_with('m') ? 60 : 1;
            if (text.ends_with('m') || text.ends_with('s')) text.pop_back();
            const double seconds = unit * parse_number(text, 0.0, 86'400 / unit).value_or(0);
            return only_if(seconds >= 0.01, seconds);
          },
          as_it_is<double>, "float | str"};
}

ValueType<std::string> text(std::string placeholder) {
  return {std::move(placeholder), "UTF-8 text",
          [](const std::string& text) { return only_if(is_utf8(text), text); },
          as_it_is<std::string>};
}

ValueType<std::string> name(std::string placeholder) {
  return {std::move(placeholder), "a name",
          [](const std::string& text) { return only_if(!text.empty(), text); },
          as_it_is<std::string>};
}

ValueType<std::string> path(std::string placeholder) {
  ValueType<std::string> type = name(std::move(placeholder));
  type.parse = [](const std::string& text) { return only_if(!text.empty(), canonical_path(text)); };
  type.python_type = "PathName";
  return type;
}

ValueType<std::string> local_name(std::string placeholder) {
  ValueType<std::string> type = path(std::move(placeholder));
  type.parse = [](const std::string& text) { return only_if(!text.empty(), as_local_path(text)); };
  return type;
}

ValueType<int64_t> choice(std::span<const char* const> names) {
  return {fmt::format("{}", fmt::join(names, "|")),
          fmt::format("one of {}", fmt::join(names, ", ")),
          [=](const std::string& text) {
            const int64_t index = std::find(names.begin(), names.end(), text) - names.begin();
            return only_if(index < std::ssize(names), index);
          },
          [=](int64_t index) { return OptionValue(std::string(names[index])); }};
}

std::optional<std::array<uint8_t, 3>> parse_colour(const std::string& text) {
  const std::string hex = text == "white" ? "#ffffff" : text == "black" ? "#000000" : text;
  if (hex.size() != 7 || hex[0] != '#') return std::nullopt;
  std::array<uint8_t, 3> rgb{};
  for (size_t i = 0; i < rgb.size(); ++i) {
    const char* const digits = &hex[1 + 2 * i];
    if (std::from_chars(digits, digits + 2, rgb[i], 16).ptr != digits + 2) return std::nullopt;
  }
  return rgb;
}

ValueType<std::string> colour() {
  return {"COLOUR", "white, black or #rrggbb",
          [](const std::string& text) { return only_if(parse_colour(text).has_value(), text); },
          as_it_is<std::string>};
}

ValueType<char> delimiter() {
  return {"CHAR", "one ASCII character other than a quote or a line break, or the word tab",
          [](const std::string& text) {
            if (text == "tab" || text == "\\t" || text == "\t") return std::optional('\t');
            const bool usable = text.size() == 1 && is_utf8(text) &&
                                text.find_first_of("\"\r\n") == std::string::npos;
            return only_if(usable, text[0]);
          },
          [](char letter) { return OptionValue(letter == '\t' ? "tab" : std::string(1, letter)); }};
}

ValueType<DeviceChoice> device() {
  return {"auto|cpu|cuda|cuda:0,1", "auto, cpu, cuda, or cuda: and the numbers of different GPUs",
          parse_device, print_device};
}

ValueType<Shard> shard() {
  return {"I/N", "I/N with I from 0 to N - 1, such as 0/4", parse_shard, [](const Shard& share) {
            return OptionValue(fmt::format("{}/{}", share.index, share.count));
          }};
}

ValueType<ErrorBudget> error_budget() {
  return {"N|P%", "a number of rows or a percentage, such as 100 or 0.5%", parse_error_budget,
          print_error_budget, "int | str"};
}

}  // namespace stoker::values
