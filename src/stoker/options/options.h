#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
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

/// The spelling that a user types, such as "avx512-vnni".
std::string_view name_of(TaskKind task);
std::string_view name_of(BatchFormat format);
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

/// What the user asked for. A member has the name of its flag, which option_table.cpp defines and
/// explains. An empty optional or kAuto is derived by the layer that uses it.
struct Settings {
  // The model.
  std::string model;
  std::optional<std::string> revision;
  TaskKind task = TaskKind::kAuto;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_name;
  std::optional<int> top_k;
  bool logits = false;
  std::optional<std::vector<std::string>> labels;
  std::optional<std::string> labels_file;
  std::optional<std::string> hypothesis_template;  ///< `--template`.
  bool multi_label = false;
  std::optional<int> entailment_index;
  std::optional<int> max_length;
  LongTexts long_texts = LongTexts::kAuto;  ///< `--long`.
  std::optional<int> window_overlap;
  std::optional<std::string> background;
  std::optional<int64_t> max_pixels;

  // A model that stoker does not run itself.
  Engine engine = Engine::kNative;
  bool trust_remote_code = false;
  std::optional<std::string> tokenizer;
  std::optional<std::string> image_processor;
  std::optional<std::vector<std::string>> columns;  ///< An empty list stands for all of them.
  std::optional<std::vector<std::string>> shapes;
  BatchFormat batch_format = BatchFormat::kAuto;
  std::optional<std::string> prepare;
  std::optional<std::vector<std::string>> returns;
  std::optional<std::string> version;

  // The input.
  std::vector<std::string> input;
  std::optional<std::string> column;
  std::optional<std::string> pair_column;
  InputFormat input_format = InputFormat::kAuto;
  std::optional<char> delimiter;
  Quoting quoting = Quoting::kAuto;
  bool no_header = false;
  std::optional<std::string> encoding;
  int64_t skip_rows = 0;
  std::optional<std::string> rows_at;
  std::optional<std::string> sheet;
  std::optional<int64_t> limit;
  std::optional<ErrorBudget> max_errors;

  // The output.
  std::string output;
  std::optional<std::vector<std::string>> keep;  ///< An empty list carries no input column.
  std::string prefix;
  bool overwrite = false;
  std::optional<bool> spreadsheet_safe;
  std::optional<std::string> stats;
  std::optional<std::string> report;
  std::optional<std::string> trace;
  bool quiet = false;

  // How the input is divided.
  std::optional<int64_t> max_partition_bytes;
  std::optional<int> partitions;
  int64_t part_rows = 50'000;
  std::optional<Shard> shard;

  // Speed.
  DeviceChoice device;
  Precision precision = Precision::kAuto;
  std::optional<double> min_agreement;
  InstructionSet instruction_set = InstructionSet::kAuto;
  std::optional<int> lanes;
  std::optional<int> threads;
  std::optional<int> workers;
  std::optional<int> prefetch;
  std::optional<int> batch_tokens;
  std::optional<int> batch_size;
  std::optional<int> max_records_per_batch;
  std::optional<int64_t> memory_limit;
  std::optional<double> gpu_memory_fraction;
  std::optional<bool> reuse;
  bool trivial = false;
};

/// `--threads`, or else the cores that affinity and the cgroup quota give this process.
int thread_count(const Settings& settings);

/// Whether `--model` is package.module:factory, and no file or folder has that name.
bool names_function(const Settings& settings);

/// Whether this `--max-errors` lets a row on which a user's code fails become an error row.
bool blames_rows(const std::optional<ErrorBudget>& max_errors);

}  // namespace stoker
