#include "stoker/options/config_file.h"

#include <algorithm>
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
#include "stoker/options/named_models.h"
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

/// The entry as `Option::set` takes it.
std::vector<std::string> texts_of(std::string_view name, const toml::node& value) {
  if (value.is_table()) {
    throw UsageError("settings belong at the top level or in [models.NAME], not in [{}]", name);
  }
  const Option& option = option_named(name);
  std::vector<std::string> texts;
  if (const toml::array* items = value.as_array()) {
    for (const toml::node& item : *items) texts.push_back(flag_text_of(item));
  } else {
    texts.push_back(flag_text_of(value));
    if (option.form == Option::Form::kCommaList) std::erase(texts, "");
  }
  // As a number, version = 1.10 has lost its last digit.
  if (value.is_floating_point()) {
    JobOptions parsed;
    option.set(parsed, texts);
    if (std::holds_alternative<std::string>(option.get(parsed)))
      throw UsageError("{} takes text; put it in quotes", name);
  }
  return texts;
}

/// Visits the entries in the file's order, and keeps `line` at the one that it is on.
void for_each_entry(const toml::node& node, uint32_t& line, const auto& visit) {
  const toml::table* table = node.as_table();
  if (!table) throw UsageError("each of several models has a table, such as [models.topic]");
  std::vector<const toml::key*> keys;
  for (const auto& entry : *table) keys.push_back(&entry.first);
  std::ranges::sort(keys, [](auto* a, auto* b) { return a->source().begin < b->source().begin; });
  for (const toml::key* key : keys) {
    line = key->source().begin.line;
    visit(std::string(key->str()), *table->get(*key));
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
  for (const NamedModel& model : options.models) {
    text << "\n[models." << model.name << "]\n";
    write_entry("model", model.model, text);
    for (const auto& [name, value] : model.options) write_entry(name, value, text);
  }
  return text.str();
}

void apply_config(const std::string& path, JobOptions& options) {
  uint32_t line = 0;
  const auto apply_model = [&](const std::string& name, const toml::node& entries) {
    NamedModel& model = add_model(options, name);
    for_each_entry(entries, line, [&](const std::string& key, const toml::node& value) {
      set_model_option(model, key, texts_of(key, value));
    });
  };
  try {
    const toml::table table = read_toml(path);
    for_each_entry(table, line, [&](const std::string& key, const toml::node& value) {
      if (key == "model" && table.contains("models"))
        throw UsageError("give model or [models.NAME], not both");
      if (key == "models") return for_each_entry(value, line, apply_model);
      const std::vector<std::string> texts = texts_of(key, value);
      option_named(key).set(options, texts);
    });
  } catch (const UsageError& error) {
    throw UsageError("--config {}: {}{}", path, line > 0 ? fmt::format("line {}: ", line) : "",
                     error.what());
  }
}

}  // namespace stoker
