#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/options/options.h"

namespace stoker {

/// How an option is named, written and explained.
struct OptionText {
  enum class Form {
    kSwitch,     ///< A flag without a value; "true" or "false" elsewhere.
    kValue,      ///< One value.
    kList,       ///< Several values, which are separate arguments of the flag.
    kCommaList,  ///< Several values, which the flag takes as "a,b".
    kRepeated,   ///< Several values, each after a flag of its own.
  };

  /// What the option is a property of, which decides the Python calls that take it.
  enum class Scope {
    kModel,  ///< Fixed once a model is loaded.
    kTask,   ///< What is computed; it can differ between the runs of one loaded model.
    kTable,  ///< A run over any table, in memory or in files.
    kFiles,  ///< A run over files.
  };

  /// What changing it does to a job.
  enum class Effect {
    kResults,   ///< An output folder records the value, and is resumed only with the same one.
    kIndirect,  ///< It records only what follows from it, if anything: a model's files, a column.
    kSpeed,     ///< It sizes something, and no result depends on it.
    kThisRun,   ///< Nor does any later run, so a config file is saved without it.
  };

  std::string_view name;  ///< The Python keyword and the config-file key, such as "max_length".
  Form form = Form::kValue;
  Scope scope = Scope::kModel;
  Effect effect = Effect::kResults;
  bool per_model = false;    ///< Whether it is a member of ModelOptions.
  std::string placeholder;   ///< Stands for the value in help: "N", "auto|fp32".
  std::string python_type;   ///< Of the keyword: "int | str".
  std::string default_text;  ///< The default, or how it is derived.
  bool required = false;     ///< For a job.
  std::string_view help;

  /// Whether each model has a value in force. Those on different devices differ in their lanes.
  bool differs_by_model() const { return per_model || name == "lanes"; }

  /// "--max-length".
  std::string flag() const;

  /// The help, followed by the default.
  std::string description() const;
};

/// The definition of one member of `Target`. Flags, config-file keys, Python's keywords, the
/// settings in `--stats` and docs/flags.md all come from these.
template <class Target>
struct OptionOf : OptionText {
  /// Checks the value, given as text, and stores it. Throws UsageError, naming the flag.
  std::function<void(Target&, const std::vector<std::string>& texts)> set;

  /// The value, in a form that `set` takes back.
  std::function<OptionValue(const Target&)> get;

  /// Gives it its initial value.
  std::function<void(Target&)> clear;

  bool is_given(const Target& options) const { return get(options) != get(Target()); }

  template <std::derived_from<Target> Derived>
  operator OptionOf<Derived>() const {
    return {part_of<OptionText>(*this), set, get, clear};
  }
};

template <class Target>
struct OptionGroupOf {
  std::string_view title;
  std::vector<OptionOf<Target>> options;
};

using Option = OptionOf<JobOptions>;
using OptionGroup = OptionGroupOf<JobOptions>;

/// Every option, in the order of the help.
std::span<const OptionGroup> option_groups();
std::span<const Option> all_options();

/// What `Option::set` takes.
std::vector<std::string> value_texts(const OptionValue& value);

/// The index of `name`, or of the one of `names` that it may be a misspelling of.
std::optional<size_t> nearest_name(std::string_view name, std::span<const std::string_view> names);

inline constexpr const char* kNoGeneration =
    "stoker does not generate text; a language model can choose among --labels (--task zero-shot), "
    "score pairs (--task rerank) or embed (--task embed)";

/// Throws UsageError for a setting of text generation, such as `temperature`.
void refuse_generation_option(std::string_view name);

/// The option with this name, or the one that it may be a misspelling of, or null.
template <class Target>
const OptionOf<Target>* option_like(std::string_view name,
                                    std::span<const OptionGroupOf<Target>> groups) {
  refuse_generation_option(name);
  std::vector<const OptionOf<Target>*> options;
  std::vector<std::string_view> names;
  for (const auto& group : groups) {
    for (const auto& option : group.options) {
      options.push_back(&option);
      names.push_back(option.name);
    }
  }
  const std::optional<size_t> nearest = nearest_name(name, names);
  return nearest ? options[*nearest] : nullptr;
}

/// Throws UsageError, suggesting a similar name, if there is no such option.
template <class Target = JobOptions>
const OptionOf<Target>& option_named(
    std::string_view name, std::span<const OptionGroupOf<Target>> groups = option_groups()) {
  const OptionOf<Target>* nearest = option_like(name, groups);
  if (!nearest) throw UsageError("there is no setting '{}'", name);
  if (nearest->name == name) return *nearest;
  throw UsageError("there is no setting '{}'; did you mean '{}'?", name, nearest->name);
}

/// Throws UsageError unless everything that a job requires is set.
void check_required_options(const JobOptions& options);

}  // namespace stoker
