#pragma once

// What a table of options is written with.

#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/options/option.h"
#include "stoker/options/value_types.h"

namespace stoker::option_builders {

/// A member's value, whether or not the member is an optional.
template <class T>
std::optional<T> as_optional(const T& member) {
  return member;
}
template <class T>
std::optional<T> as_optional(const std::optional<T>& member) {
  return member;
}

template <class T>
T parse_or_throw(const ValueType<T>& type, const std::string& flag, const std::string& text) {
  if (std::optional<T> value = type.parse(text)) return std::move(*value);
  throw UsageError("{} takes {}, not '{}'", flag, type.expectation, text);
}

template <class Target, class T>
OptionOf<Target> described(std::string_view name, Option::Form form, const ValueType<T>& type,
                           std::string_view help, std::string default_text) {
  OptionOf<Target> option;
  option.name = name;
  option.form = form;
  option.placeholder = type.placeholder;
  option.python_type = type.python_type;
  option.help = help;
  option.default_text = std::move(default_text);
  option.per_model = std::is_base_of_v<Target, ModelOptions>;
  return option;
}

/// `derivation` says what happens when the option is not given. Without it, the help gives the
/// member's initial value.
template <class Target, class Member, class T>
OptionOf<Target> single(std::string_view name, Member Target::* member, const ValueType<T>& type,
                        std::string_view help, const char* derivation = "") {
  using Stored = decltype(as_optional(std::declval<Member>()))::value_type;
  const auto form = std::is_same_v<T, bool> ? Option::Form::kSwitch : Option::Form::kValue;
  OptionOf<Target> option = described<Target>(name, form, type, help, derivation);
  option.set = [=, flag = option.flag()](Target& options, const std::vector<std::string>& texts) {
    if (texts.size() != 1) throw UsageError("{} takes one value, not {}", flag, texts.size());
    options.*member = static_cast<Stored>(parse_or_throw(type, flag, texts.front()));
  };
  option.clear = [=](Target& options) { options.*member = Target().*member; };
  option.get = [=](const Target& options) {
    const std::optional<Stored> value = as_optional(options.*member);
    return value ? type.print(static_cast<T>(*value)) : OptionValue();
  };
  if (option.default_text.empty()) {
    const OptionValue initial = option.get(Target());
    if (const auto* number = std::get_if<int64_t>(&initial)) {
      option.default_text = std::to_string(*number);
    } else if (const auto* text = std::get_if<std::string>(&initial)) {
      option.default_text = *text;
    }
  }
  return option;
}

template <class Target, class Member>
OptionOf<Target> several(std::string_view name, Member Target::* member, Option::Form form,
                         const ValueType<std::string>& type, std::string_view help,
                         const char* derivation = "") {
  OptionOf<Target> option = described<Target>(name, form, type, help, derivation);
  option.python_type += " | Sequence[" + type.python_type + "]";
  option.set = [=, flag = option.flag()](Target& options, const std::vector<std::string>& texts) {
    std::vector<std::string> parsed = texts;
    for (std::string& text : parsed) text = parse_or_throw(type, flag, text);
    options.*member = std::move(parsed);
  };
  option.clear = [=](Target& options) { options.*member = Target().*member; };
  option.get = [=](const Target& options) {
    const auto texts = as_optional(options.*member);
    return texts ? OptionValue(*texts) : OptionValue();
  };
  return option;
}

template <class Target>
OptionOf<Target> required(OptionOf<Target> option) {
  option.required = true;
  return option;
}

/// An option of `stoker run` for another command, whose `Target` derives from JobOptions.
template <class Target>
OptionOf<Target> borrowed(std::string_view name, std::string_view help = {}) {
  OptionOf<Target> option = option_named(name);
  option.required = false;
  if (!help.empty()) option.help = help;
  return option;
}

}  // namespace stoker::option_builders
