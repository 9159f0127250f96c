#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace stoker {

enum class TaskKind { kAuto, kEmbed, kClassify, kZeroShot, kRerank, kNer };
enum class LongTexts { kAuto, kTruncate, kWindow };
enum class Engine { kNative, kTorch };
enum class BatchFormat { kAuto, kTensors, kArrow };
enum class Precision { kAuto, kFp32, kBf16, kFp16, kInt16, kInt8 };
enum class InstructionSet { kAuto, kPortable, kAvx2, kAvx512, kAvx512Vnni };
enum class InputFormat {
  kAuto,
  kParquet,
  kArrow,
  kCsv,
  kTsv,
  kJsonLines,
  kJson,
  kText,
  kImage,
  kWorkbook,
};
enum class Quoting { kAuto, kRfc4180, kBackslash, kNone };
enum class FolderFormat { kParquet, kDelta };
enum class MissingFiles { kKeep, kDrop };

/// The spelling that a user types, such as "avx512-vnni".
std::string_view name_of(TaskKind task);

std::string_view name_of(Precision precision);
std::string_view name_of(InstructionSet instruction_set);

std::string_view name_of(InputFormat format);
std::string_view name_of(Quoting quoting);

/// `--device`: auto, cpu, cuda, or cuda:0,1.
struct DeviceChoice {
  enum class Kind { kAuto, kCpu, kCuda } kind = Kind::kAuto;
  std::vector<int> ordinals;  ///< With kCuda; empty means every visible GPU.
};

/// `--shard I/N`.
struct Shard {
  int index = 0;
  int count = 1;
};

/// `--max-errors N` or `--max-errors P%`.
struct ErrorBudget {
  double amount = 0;
  bool is_percentage = false;
};

// What the user asked for. A member has the name of its flag, which option_table.cpp defines and
// explains. An empty optional or kAuto is left to be derived; these structs never hold the result.

/// What a model is used for. These can differ between the runs of one loaded model.
struct TaskOptions {
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_name;
  std::optional<int> top_k;
  bool logits = false;
  std::optional<std::vector<std::string>> labels;
  std::optional<std::string> labels_file;
  std::optional<std::string> prompt_template;  ///< `--template`.
  bool multi_label = false;
  std::optional<int> entailment_index;
  LongTexts long_texts = LongTexts::kAuto;  ///< `--long`.
  std::optional<int> window_overlap;
  std::optional<std::string> background;
  std::optional<int64_t> max_pixels;

  bool operator==(const TaskOptions&) const = default;
};

/// The columns that a model reads, and the form in which it takes them.
struct ColumnOptions {
  std::optional<std::string> column;
  std::optional<std::string> pair_column;
  std::optional<std::vector<std::string>> columns;  ///< An empty list stands for all of them.
  BatchFormat batch_format = BatchFormat::kAuto;
  std::optional<std::string> prepare;
};

/// How a back end computes one model.
struct ComputeOptions {
  Precision precision = Precision::kAuto;
  std::optional<double> min_agreement;
  std::optional<int> batch_tokens;
  std::optional<int> batch_size;
  bool trivial = false;
};

/// Everything that each of a job's models has for itself.
struct ModelOptions : TaskOptions, ColumnOptions, ComputeOptions {
  std::string model;
  std::optional<std::string> revision;
  TaskKind task = TaskKind::kAuto;
  std::optional<int> max_length;
  std::optional<bool> reuse;

  // For a model that stoker does not run itself.
  Engine engine = Engine::kNative;
  bool trust_remote_code = false;
  std::optional<std::string> tokenizer;
  std::optional<std::string> image_processor;
  std::optional<std::vector<std::string>> shapes;
  std::optional<std::vector<std::string>> returns;
  std::optional<std::string> version;

  // `models_of` fills these in for a job's named models.
  std::string name;

  /// The options that it has from the job's defaults. For one that does not apply to it, and has
  /// been cleared again, the value says why.
  std::map<std::string, std::string> inherited;
};

/// An option's value for JSON, TOML or Python; monostate if it is not set.
using OptionValue =
    std::variant<std::monostate, bool, int64_t, double, std::string, std::vector<std::string>>;

/// `--model NAME=MODEL`, or a table [models.NAME], with the options that it has for itself.
struct NamedModel {
  std::string name;
  std::string model;
  std::map<std::string, OptionValue> options = {};
};

/// Which rows are read, and how they are divided.
struct InputOptions {
  std::vector<std::string> input;
  InputFormat input_format = InputFormat::kAuto;
  std::optional<char> delimiter;
  Quoting quoting = Quoting::kAuto;
  bool no_header = false;
  std::optional<std::string> encoding;
  int64_t skip_rows = 0;
  std::optional<std::string> rows_at;
  std::optional<std::string> sheet;
  std::optional<int64_t> limit;
  std::optional<std::vector<std::string>> keep;  ///< An empty list carries no input column.
  std::optional<int64_t> max_partition_bytes;
  std::optional<int> partitions;
};

/// Where the results go, and what else is written about the job.
struct OutputOptions {
  std::string output;
  std::string prefix;
  std::optional<ErrorBudget> max_errors;
  std::optional<FolderFormat> output_format;
  std::optional<std::vector<std::string>> partition_by;
  bool overwrite = false;
  bool incremental = false;
  std::optional<MissingFiles> missing_files;
  std::optional<bool> spreadsheet_safe;
  int64_t part_rows = 50'000;
  std::optional<Shard> shard;
  std::optional<std::string> stats;
  std::optional<std::string> report;
  std::optional<std::string> trace;
};

/// The cores, memory and devices that all of a job's models share.
struct RuntimeOptions {
  DeviceChoice device;
  InstructionSet instruction_set = InstructionSet::kAuto;
  std::optional<int> lanes;
  std::optional<int> threads;
  std::optional<int> workers;
  std::optional<int> prefetch;
  std::optional<int> max_records_per_batch;
  std::optional<int64_t> memory_limit;
  std::optional<double> gpu_memory_fraction;
  bool quiet = false;
};

/// What a back end is made with.
struct BackendOptions : ComputeOptions, RuntimeOptions {};

/// What a predictor is loaded with. With `models`, its own ModelOptions are their defaults.
struct PredictorOptions : ModelOptions, RuntimeOptions {
  std::vector<NamedModel> models;
};

/// The flags of `stoker run`.
struct JobOptions : PredictorOptions, InputOptions, OutputOptions {
  JobOptions() = default;
  /// Those of a job with this one model, for `Option::get` and `Option::set`.
  explicit JobOptions(ModelOptions model) : PredictorOptions{std::move(model), {}, {}} {}
};

/// A copy of one group of a larger set of options, for a layer that needs only that.
template <class Part>
Part part_of(const std::type_identity_t<Part>& options) {
  return options;
}

/// `--threads`, or else the cores that affinity and the cgroup quota give this process.
int thread_count(const RuntimeOptions& options);

/// Whether `--model` is package.module:factory, and no file or folder has that name.
bool names_function(const ModelOptions& options);

bool names_onnx_file(const ModelOptions& options);

/// Whether stoker does not run it itself: it has `--engine torch`, or is an ONNX file or a
/// function.
bool is_external(const ModelOptions& options);

/// Whether this `--max-errors` lets a row on which a user's code fails become an error row.
bool blames_rows(const std::optional<ErrorBudget>& max_errors);

}  // namespace stoker
