#include "stoker/job/output/fingerprint.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include <arrow/io/interfaces.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/arrow_status.h"
#include "stoker/base/error.h"
#include "stoker/base/strings.h"
#include "stoker/job/output/destination.h"
#include "stoker/job/output/digest.h"
#include "stoker/job/output/table_description.h"
#include "stoker/options/option.h"
#include "stoker/table/storage/for_each_file.h"

namespace stoker {
namespace {

/// An input up to this size is hashed whole; of a larger one, about this much.
constexpr int64_t kSampledInputBytes = 32 << 20;
constexpr int64_t kSmallestWindow = 4 << 10;
constexpr int64_t kMostWindows = 16;

/// Of a larger input with more files than this, as a folder of images has, only so many are
/// opened.
constexpr int64_t kMostSampledFiles = kSampledInputBytes / (2 * kSmallestWindow);

/// A longer value is recorded as its hash.
constexpr size_t kLongestValue = 200;

constexpr const char* kUnversioned = "unversioned";
constexpr std::string_view kRulePrefix = "rule: ";
constexpr char kAfterModelName = '/';
constexpr const char* kFirstPath = "the first path";
constexpr std::array kDivisionFlags{"--partitions", "--max-partition-bytes"};

std::string never_twice() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

std::string model_digest(const Model& model, Storage& storage) {
  // Neither the order in which the loader reads them nor where the model lies may count.
  std::vector<std::filesystem::path> paths = model.files;
  std::ranges::sort(paths, {}, [](const std::filesystem::path& path) {
    return std::pair(path.filename().string(), path.string());
  });
  Digest digest;
  for (const std::filesystem::path& path : paths) {
    const auto file = storage.open(path);
    const int64_t size = unwrap<ModelError>(file->GetSize(), path.native());
    digest.add(std::to_string(size)).add(*file, 0, size, path);
  }
  return digest.hex();
}

/// The 16-bit forms are held to one bound, so a job may move between them. A back end that was
/// `widened` counts as one, so that its parts belong to the same job as those from other GPUs.
std::string_view precision_class(const BackendInfo& backend) {
  const bool is_other =
      backend.precision == Precision::kFp32 || backend.precision == Precision::kInt8;
  return is_other && !backend.widened ? name_of(backend.precision) : "16-bit";
}

void add_entry(Fingerprint& fingerprint, const std::string& name, const auto& value) {
  const std::string text = fmt::to_string(value);
  fingerprint[name] = text.size() <= kLongestValue ? text : "hash " + Digest().add(text).hex();
}

/// Those that were given, of the job's own or of a model's.
void add_flags(const JobOptions& options, bool per_model, Fingerprint& fingerprint) {
  for (const Option& option : all_options()) {
    if (option.per_model != per_model || option.effect != Option::Effect::kResults ||
        !option.is_given(options))
      continue;
    const std::vector<std::string> texts = option.form == Option::Form::kSwitch
                                               ? std::vector<std::string>{"on"}
                                               : value_texts(option.get(options));
    add_entry(fingerprint, option.flag(), fmt::join(texts, option.name == "labels" ? "\n" : ","));
  }
}

std::string shown_value(const Fingerprint& fingerprint, const std::string& name) {
  const auto entry = fingerprint.find(name);
  return entry == fingerprint.end() ? "not given" : fmt::format("{:?}", entry->second);
}

}  // namespace

std::string sample_digest(const InputFile& input, int64_t allowance, Storage& storage) {
  const auto file = storage.open(input.path);
  Digest digest;
  if (input.size <= allowance) {
    digest.add(*file, 0, input.size, input.path);
    return digest.hex();
  }
  const int64_t windows = std::clamp<int64_t>(allowance / (64 << 10), 2, kMostWindows);
  const int64_t window = allowance / windows;
  for (int64_t index = 0; index < windows; ++index) {
    digest.add(*file, (input.size - window) * index / (windows - 1), window, input.path);
  }
  return digest.hex();
}

std::string input_description(const std::vector<InputFile>& files, bool are_images,
                              Storage& storage) {
  if (files.empty()) return "standard input, " + never_twice();
  int64_t bytes = 0;
  for (const InputFile& file : files) bytes += file.size;
  const int64_t allowance =
      bytes <= kSampledInputBytes
          ? bytes
          : std::max<int64_t>(kSampledInputBytes / std::ssize(files), 2 * kSmallestWindow);
  const size_t stride =
      bytes <= kSampledInputBytes ? 1 : ceil_div(std::ssize(files), kMostSampledFiles);

  std::vector<std::string> samples(files.size());
  for_each_file(ceil_div(files.size(), stride), is_url(files[0].path), [&](size_t sampled) {
    const size_t index = sampled * stride;
    try {
      samples[index] = sample_digest(files[index], allowance, storage);
    } catch (const InputError&) {
      // A local image that cannot be read is an error row.
      if (!are_images || is_url(files[index].path)) throw;
    }
  });
  Digest digest;
  for (size_t index = 0; index < files.size(); ++index) {
    digest.add(files[index].relative_path)
        .add(std::to_string(files[index].size))
        .add(samples[index]);
    if (!files[index].deletions_id.empty()) digest.add(files[index].deletions_id);
  }
  return fmt::format("{} {}, {} bytes, {}", files.size(), files.size() == 1 ? "file" : "files",
                     bytes, digest.hex());
}

Fingerprint model_fingerprint(const ModelDefinition& definition, Storage& storage) {
  const auto& [settings, model, version, result_count] = definition;
  Fingerprint fingerprint{{"model", model_digest(model, storage)}};
  version.require_unchanged();
  add_flags(JobOptions(settings.options), /*per_model=*/true, fingerprint);
  add_rules(model.changed_rules, fingerprint);

  // These are recorded as they were settled, whether or not the user gave them.
  add_entry(fingerprint, "--task", name_of(model.task));
  add_entry(fingerprint, "--max-length", model.max_tokens);
  add_entry(fingerprint, "--precision", precision_class(settings.backend));
  add_entry(fingerprint, "--column", fmt::join(settings.columns, ","));
  if (settings.window_overlap) {
    add_entry(fingerprint, "--long", "window");
    add_entry(fingerprint, "--window-overlap", *settings.window_overlap);
  }
  if (names_function(settings.options)) {
    add_entry(fingerprint, "--model", settings.options.model);
    // Nothing else would tell that the function's code or weights have changed.
    if (!settings.options.version) fingerprint[kUnversioned] = never_twice();
  }
  return fingerprint;
}

Fingerprint table_flags(const JobOptions& options) {
  Fingerprint flags;
  add_flags(options, /*per_model=*/false, flags);
  for (const char* flag : kDivisionFlags) flags.erase(flag);
  add_entry(flags, "--part-rows", options.part_rows);
  // A tab is recorded as itself, and not spelled out as the option has it.
  if (options.delimiter) add_entry(flags, "--delimiter", *options.delimiter);
  return flags;
}

void add_model_entries(const std::string& name, const Fingerprint& own, Fingerprint& fingerprint) {
  for (const auto& [entry, value] : own)
    fingerprint[name.empty() ? entry : fmt::format("{}{}{}", name, kAfterModelName, entry)] = value;
}

Fingerprint take_fingerprint(const JobDefinition& job, const TableDescription& table) {
  // These two follow from the rest, unless another version of stoker derives them differently.
  Digest columns;
  for (const auto& field : job.output_schema->fields()) columns.add(field->ToString());
  if (const DeltaIdentity delta = job.input.delta_identity(); !delta.mapping.empty())
    columns.add(delta.mapping);
  Digest partitions;
  for (const int64_t bytes : job.input.partition_bytes()) partitions.add(std::to_string(bytes));

  Fingerprint fingerprint{
      {"input", input_description(job.input.files(), job.input.lists_images(), *job.input_storage)},
      {"columns", columns.hex()},
      {"partitions", partitions.hex()}};
  add_flags(job.options, /*per_model=*/false, fingerprint);
  for (const auto& [name, value] : table.fingerprint()) fingerprint[name] = value;
  add_rules(job.input.changed_rules(), fingerprint);
  // Paths are in the output, and all parts must spell them alike.
  if (job.input.lists_images())
    add_entry(fingerprint, kFirstPath, printable(job.input.files().front().path));
  return fingerprint;
}

bool is_rule_entry(std::string_view name) { return name.starts_with(kRulePrefix); }

TableDescription split_fingerprint(const Fingerprint& fingerprint) {
  std::set<std::string> job_flags;
  for (const Option& option : all_options()) {
    if (!option.per_model) job_flags.insert(option.flag());
  }
  TableDescription table{.lists_images = fingerprint.contains(kFirstPath)};
  std::map<std::string, Fingerprint> models;
  for (const auto& [entry, value] : fingerprint) {
    const size_t end = is_rule_entry(entry) ? std::string::npos : entry.find(kAfterModelName);
    if (job_flags.contains(entry)) {
      table.flags[entry] = value;
    } else if (entry != "input" && entry != "columns" && entry != "partitions" &&
               entry != kFirstPath) {
      models[end == std::string::npos ? "" : entry.substr(0, end)][entry.substr(end + 1)] = value;
    }
  }
  for (const char* flag : kDivisionFlags) table.flags.erase(flag);
  for (const auto& [name, own] : models) {
    if (own.contains("model")) table.models.push_back({name, own, /*columns=*/{}});
  }
  return table;
}

void add_rules(const std::set<std::string>& rules, Fingerprint& fingerprint) {
  for (const std::string& rule : rules) fingerprint[std::string(kRulePrefix) + rule] = "on";
}

std::string job_id_of(const Fingerprint& fingerprint) {
  Digest digest;
  for (const auto& [name, value] : fingerprint) digest.add(name).add(value);
  return digest.hex();
}

std::string describe_changes(const Fingerprint& before, const Fingerprint& now) {
  std::set<std::string> names;
  for (const auto& entry : before) names.insert(entry.first);
  for (const auto& entry : now) names.insert(entry.first);

  std::vector<std::string> causes;
  std::vector<std::string> effects;
  for (const std::string& entry : names) {
    const std::string was = shown_value(before, entry);
    const std::string is = shown_value(now, entry);
    if (was == is) continue;
    const size_t end = is_rule_entry(entry) ? std::string::npos : entry.find(kAfterModelName);
    const std::string name = entry.substr(end + 1);
    const std::string model = entry.substr(0, end + 1);
    const auto add_cause = [&](std::string_view cause) {
      causes.push_back(model_prefix(entry.substr(0, model.empty() ? 0 : end)).append(cause));
    };
    if (name == "columns" || name == "partitions") {
      effects.push_back(fmt::format("the {} have changed", name));
    } else if (name == "model") {
      const bool is_in_both = before.contains(entry) && now.contains(entry);
      if (is_in_both || model.empty())
        add_cause(is_in_both ? "the model has changed"
                             : "only one of the two jobs names its models");
      if (!is_in_both && !model.empty())
        add_cause(now.contains(entry) ? "the parts lack it" : "only the parts have it");
    } else if (before.contains(model + "model") != now.contains(model + "model") &&
               (!model.empty() || before.contains(entry) != now.contains(entry))) {
      continue;  // The model's own entry says it all.
    } else if (is_rule_entry(name)) {
      add_cause(fmt::format("{} made by the rule that {}",
                            now.contains(entry) ? "its parts were not" : "only its parts were",
                            name.substr(kRulePrefix.size())));
    } else if (name == kUnversioned) {
      add_cause("a function's results are resumed only if both runs give --version");
    } else {
      add_cause(
          fmt::format("{} was {} and is now {}", name == "input" ? "the input" : name, was, is));
    }
  }
  return fmt::to_string(fmt::join(causes.empty() ? effects : causes, "; "));
}

}  // namespace stoker
