#include "stoker/options/named_models.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include <strings.h>

#include "stoker/base/error.h"
#include "stoker/base/urls.h"
#include "stoker/options/option.h"

namespace stoker {
namespace {

constexpr size_t kMostModels = 64;

/// A model's own value for one of a pair also replaces the job's default for the other.
constexpr std::array<std::array<const char*, 2>, 2> kAlternatives = {
    {{"prompt", "prompt_name"}, {"column", "columns"}}};

bool is_model_name(std::string_view name) {
  const auto is_letter = [](char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; };
  return !name.empty() && is_letter(name.front()) && std::ranges::all_of(name, [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_';
  });
}

/// Empty unless the text is NAME=MODEL.
std::string name_in(const std::string& text) {
  const size_t end = text.find_first_of("=/:");
  std::error_code ignored;
  if (end == std::string::npos || text[end] != '=' || std::filesystem::exists(text, ignored))
    return "";
  return text.substr(0, end);
}

std::string model_in(const std::vector<std::string>& texts) {
  if (texts.size() != 1) throw UsageError("--model takes one value, not {}", texts.size());
  if (texts.front().empty()) throw UsageError("--model takes a name, not ''");
  return as_local_path(texts.front());
}

bool has_own(const NamedModel& model, std::string_view option) {
  const auto has = [&](const char* name) { return model.options.contains(name); };
  return model.options.contains(std::string(option)) ||
         std::ranges::any_of(kAlternatives, [&](const auto& pair) {
           return std::ranges::count(pair, option) > 0 && std::ranges::any_of(pair, has);
         });
}

ModelOptions with_defaults(const NamedModel& model, const ModelOptions& defaults) {
  JobOptions options(defaults);
  for (const Option& option : all_options()) {
    if (!option.per_model || !option.is_given(options)) continue;
    if (has_own(model, option.name)) {
      option.clear(options);
    } else {
      options.inherited.emplace(option.name, "");
    }
  }
  for (const auto& [name, value] : model.options)
    option_named(name).set(options, value_texts(value));
  options.name = model.name;
  options.model = model.model;
  return static_cast<ModelOptions&&>(options);
}

}  // namespace

void set_models(JobOptions& job, const std::vector<std::string>& texts) {
  const std::vector<NamedModel> earlier = std::exchange(job.models, {});
  job.model.clear();
  if (texts.empty() ||
      (name_in(texts[0]).empty() && std::ranges::count(texts, texts[0]) == std::ssize(texts))) {
    job.model = model_in(texts.empty() ? texts : std::vector{texts[0]});
    return;
  }
  for (const std::string& text : texts) {
    const std::string name = name_in(text);
    if (name.empty()) {
      const std::string& other =
          *std::ranges::find_if(texts, [&](auto& each) { return each != text; });
      throw UsageError(
          "--model is given both '{0}' and '{1}'; each of several models needs a name, as in "
          "topic={0}",
          text, other);
    }
    NamedModel& model = add_model(job, name);
    const auto same = std::ranges::find(earlier, name, &NamedModel::name);
    if (same != earlier.end()) model = *same;
    model.model = model_in({text.substr(name.size() + 1)});
  }
}

NamedModel& add_model(JobOptions& job, const std::string& name) {
  if (!is_model_name(name)) {
    throw UsageError("a model's name is a letter followed by letters, digits and _, not '{}'",
                     name);
  }
  // Spark and DuckDB would take their columns for the same ones.
  const auto is_same = [&](const NamedModel& other) {
    return strcasecmp(other.name.c_str(), name.c_str()) == 0;
  };
  if (std::ranges::any_of(job.models, is_same)) throw UsageError("two models are named '{}'", name);
  if (job.models.size() == kMostModels)
    throw UsageError("a job can have at most {} models", kMostModels);
  return job.models.emplace_back(NamedModel{name, ""});
}

void set_model_option(NamedModel& model, std::string_view option,
                      const std::vector<std::string>& texts) {
  const Option& named = option_named(option);
  if (option == "model") {
    model.model = model_in(texts);
  } else if (named.per_model) {
    JobOptions checked;
    named.set(checked, texts);
    model.options[std::string(option)] = named.get(checked);
  } else {
    throw UsageError("{} is for the whole job, not for one of its models", named.flag());
  }
}

std::vector<ModelOptions> models_of(const PredictorOptions& job) {
  if (job.models.empty()) return {part_of<ModelOptions>(job)};
  std::vector<ModelOptions> models;
  for (const NamedModel& model : job.models) {
    if (model.model.empty()) throw UsageError("model {}: --model is required", model.name);
    models.push_back(with_defaults(model, job));
  }
  return models;
}

void restrict_flags(ModelOptions& model, bool apply, std::string_view purpose,
                    std::initializer_list<FlagUse> flags) {
  for (const auto& [flag, is_given] : flags) {
    if (apply || !is_given) continue;
    std::string name(flag.substr(2, flag.find(' ') - 2));
    std::ranges::replace(name, '-', '_');
    const std::string reason = fmt::format("{} is for {}", flag, purpose);
    if (!model.inherited.contains(name)) throw UsageError("{}", reason);
    model.inherited[name] = reason;
    JobOptions options(model);
    option_named(name).clear(options);
    model = static_cast<ModelOptions&&>(options);
  }
}

void require_defaults_used(std::span<const ModelOptions> models) {
  for (const auto& entry : models.front().inherited) {
    const auto has_cleared = [&](const ModelOptions& model) {
      const auto found = model.inherited.find(entry.first);
      return found != model.inherited.end() && !found->second.empty();
    };
    if (!std::ranges::all_of(models, has_cleared)) continue;
    throw UsageError("{} applies to none of the models; model {}: {}",
                     option_named(entry.first).flag(), models.front().name, entry.second);
  }
}

}  // namespace stoker
