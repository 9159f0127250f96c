#include "stoker/options/config_file.h"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>
#include <vector>

#include <fmt/format.h>

#define TOML_FLOAT_CHARCONV 1  // The shortest digits that give a number back.
#include <toml++/toml.h>

#include "stoker/base/error.h"
#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"
#include "stoker/options/option.h"

namespace stoker {
namespace {

/// toml++ recurses on each part of a dotted key, so a much larger file could overflow the stack.
constexpr int64_t kLargestConfig = 32 << 10;

toml::table read_toml(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(kLargestConfig + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (file.good()) throw UsageError("the file is larger than {}", format_size(kLargestConfig));
  if (!file.eof()) throw UsageError("{}", std::generic_category().message(errno));
  bytes.resize(file.gcount());
  if (!is_utf8(bytes)) throw UsageError("the file is not UTF-8");
  try {
    return toml::parse(bytes);
  } catch (const toml::parse_error& error) {
    throw UsageError(
        "line {} is not TOML, such as lanes = 2, device = \"cpu\" or input = ['a\\b.csv'] ({})",
        error.source().begin.line, error.description());
  }
}

/// The value as it would be given to the flag.
std::string flag_text_of(const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* integer = value.as_integer()) return fmt::to_string(integer->get());
  if (const auto* number = value.as_floating_point()) return fmt::to_string(number->get());
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  throw UsageError("a value is text in quotes, a number, true or false, or a list of those");
}

void apply_entry(std::string_view name, const toml::node& value, JobOptions& options) {
  if (value.is_table()) throw UsageError("settings belong at the top level, not in [{}]", name);
  const Option& option = option_named(name);
  std::vector<std::string> texts;
  if (const toml::array* items = value.as_array()) {
    for (const toml::node& item : *items) texts.push_back(flag_text_of(item));
  } else {
    texts.push_back(flag_text_of(value));
    if (option.form == Option::Form::kCommaList) std::erase(texts, "");
  }
  option.set(options, texts);

  // As a number, version = 1.10 has lost its last digit.
  if (value.is_floating_point() && std::holds_alternative<std::string>(option.get(options))) {
    throw UsageError("{} takes text; put it in quotes", name);
  }
}

/// One entry at a time, since a toml::table would sort them.
void write_entry(std::string_view name, const OptionValue& value, std::ostream& text) {
  const auto checked = [&](const std::string& item) {
    if (is_utf8(item)) return item;
    throw UsageError("--save cannot hold {}, which is not UTF-8", option_named(name).flag());
  };
  toml::table entry;
  const auto insert = [&]<class T>(const T& held) {
    if constexpr (std::is_arithmetic_v<T>) {
      entry.insert(name, held);
    } else if constexpr (std::is_same_v<T, std::string>) {
      entry.insert(name, checked(held));
    } else if constexpr (!std::is_same_v<T, std::monostate>) {
      toml::array items;
      for (const std::string& item : held) items.push_back(checked(item));
      entry.insert(name, std::move(items));
    }
  };
  std::visit(insert, value);
  text << toml::toml_formatter(entry, toml::format_flags::allow_unicode_strings) << '\n';
}

}  // namespace

std::string config_text(const JobOptions& options) {
  std::ostringstream text("# For stoker run --config. Flags override it.\n", std::ios::ate);
  for (const Option& option : all_options()) {
    if (option.is_given(options) && option.effect != Option::Effect::kThisRun)
      write_entry(option.name, option.get(options), text);
  }
  return text.str();
}

void apply_config(const std::string& path, JobOptions& options) {
  std::string place;
  try {
    const toml::table table = read_toml(path);
    for (const auto& [key, value] : table) {
      place = fmt::format("line {}: ", key.source().begin.line);
      apply_entry(key.str(), value, options);
    }
  } catch (const UsageError& error) {
    throw UsageError("--config {}: {}{}", path, place, error.what());
  }
}

}  // namespace stoker
