#include "stoker/cli/config_file.h"

#include <cerrno>
#include <fstream>
#include <system_error>
#include <vector>

#include <fmt/format.h>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "stoker/base/error.h"
#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"
#include "stoker/options/option.h"

namespace stoker::cli {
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

void apply_entry(std::string_view name, const toml::node& value, JobOptions& settings) {
  if (value.is_table()) throw UsageError("settings belong at the top level, not in [{}]", name);
  const Option& option = option_named(name);
  std::vector<std::string> texts;
  if (const toml::array* items = value.as_array()) {
    for (const toml::node& item : *items) texts.push_back(flag_text_of(item));
  } else {
    texts.push_back(flag_text_of(value));
    if (option.form == Option::Form::kCommaList) std::erase(texts, "");
  }
  option.set(settings, texts);

  // As a number, version = 1.10 has lost its last digit.
  if (value.is_floating_point() && std::holds_alternative<std::string>(option.get(settings))) {
    throw UsageError("{} takes text; put it in quotes", name);
  }
}

}  // namespace

void apply_config(const std::string& path, JobOptions& settings) {
  std::string place;
  try {
    const toml::table table = read_toml(path);
    for (const auto& [key, value] : table) {
      place = fmt::format("line {}: ", key.source().begin.line);
      apply_entry(key.str(), value, settings);
    }
  } catch (const UsageError& error) {
    throw UsageError("--config {}: {}{}", path, place, error.what());
  }
}

}  // namespace stoker::cli
