#pragma once

// A job with no model and no threads, which copies the numbers 0, 1, 2, … to a real destination.

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include "stoker/job/output/destination.h"
#include "support/temporary_folder.h"
#include "support/watched_storage.h"

namespace stoker::test {

using Ids = std::vector<int64_t>;

inline Ids ids_below(int64_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

/// Every row takes kRowBytes of the input.
class CountingInput final : public InputTable {
 public:
  static constexpr int64_t kRowBytes = 100;

  explicit CountingInput(const std::vector<int64_t>& partition_rows) {
    for (const int64_t rows : partition_rows) bytes_.push_back(rows * kRowBytes);
  }

  std::vector<InputFile> input_files;
  std::string text_column = "id";

  const std::vector<InputFile>& files() const override { return input_files; }
  std::shared_ptr<arrow::Schema> carried_schema() const override { return id_schema(); }
  std::vector<std::string> columns(size_t) const override { return {text_column}; }
  const std::vector<int64_t>& partition_bytes() const override { return bytes_; }

  std::unique_ptr<RowSource> read(size_t partition, int64_t skip_rows) const override {
    const int64_t first = std::reduce(bytes_.begin(), bytes_.begin() + partition) / kRowBytes;
    return std::make_unique<Counter>(first + skip_rows, first + bytes_[partition] / kRowBytes);
  }

 private:
  static std::shared_ptr<arrow::Schema> id_schema() {
    return arrow::schema({arrow::field("id", arrow::int64())});
  }

  struct Counter final : RowSource {
    Counter(int64_t next_id, int64_t end) : next_id(next_id), end(end) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t) override {
      const int64_t count = std::min(max_rows, end - next_id);
      if (count <= 0) return std::nullopt;
      Ids ids(count);
      for (int64_t& id : ids) id = next_id++;
      const auto column =
          std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(ids));
      return InputRows{arrow::RecordBatch::Make(id_schema(), count, {column}),
                       {RequestedColumns{{column}}},
                       {},
                       count * kRowBytes};
    }

    int64_t next_id;
    int64_t end;
  };

  std::vector<int64_t> bytes_;
};

class CountingJob {
 public:
  /// The input, the model and the output are all in `folder`. Parts hold 10 rows.
  CountingJob(const TemporaryFolder& folder, const std::vector<int64_t>& partition_rows)
      : input(partition_rows) {
    options.input = {folder.write("in/rows.txt", "rows")};
    options.output = folder.path() / "out";
    options.part_rows = 10;
    input.input_files = {{options.input[0], "rows.txt", 4}};
    model.files = {folder.write("model/weights", "weights")};
  }

  JobOptions options;
  Model model;
  ModelVersion model_version;
  CountingInput input;
  Precision precision = Precision::kFp32;
  std::shared_ptr<WatchedStorage> storage = std::make_shared<WatchedStorage>();
  int64_t batch_rows = 7;

  std::vector<std::string> messages;
  Ids computed;  ///< By the latest run.

  JobDefinition definition() const {
    resolved_ = {.options = part_of<ModelOptions>(options), .columns = input.columns(0)};
    resolved_.backend.precision = precision;
    return {options,
            {{resolved_, model, model_version}},
            input,
            input.carried_schema(),
            std::make_shared<StableStorage>(storage)};
  }

  std::unique_ptr<Destination> open() {
    computed.clear();
    return open_destination(definition(), storage,
                            [this](std::string_view message) { messages.emplace_back(message); });
  }

  void copy(Destination& destination, size_t stream) {
    const auto source = destination.open_source(stream);
    const auto sink = destination.open_sink(stream);
    while (const auto rows = source->next(batch_rows, 1 << 20)) {
      const auto& ids = static_cast<const arrow::Int64Array&>(*rows->carried->column(0));
      computed.insert(computed.end(), ids.raw_values(), ids.raw_values() + ids.length());
      sink->write(rows->carried);
    }
    sink->close();
  }

  bool finish(Destination& destination, size_t first_stream = 0) {
    for (size_t stream = first_stream; stream < destination.count(); ++stream) {
      copy(destination, stream);
    }
    return destination.complete();
  }

  /// Returns whether the output is complete.
  bool run() { return finish(*open()); }

  /// The names in the output folder, in order.
  std::vector<std::string> names() const {
    std::vector<std::string> names;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(options.output, missing)) {
      names.push_back(entry.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

  std::string path_of(const std::string& name) const { return options.output + "/" + name; }

  bool marked_complete() const { return std::filesystem::exists(path_of("_SUCCESS")); }

  /// What a reader of the output folder gets.
  Ids stored() const {
    Ids ids;
    for (const std::string& name : names()) {
      if (name.ends_with(".parquet")) read_ids(path_of(name), ids);
    }
    return ids;
  }

  static void read_ids(const std::string& path, Ids& ids) {
    const auto file = parquet::ParquetFileReader::OpenFile(path);
    for (int group = 0; group < file->metadata()->num_row_groups(); ++group) {
      const auto column = file->RowGroup(group)->Column(0);
      while (column->HasNext()) {
        int16_t level = 0;
        int64_t count = 0;
        static_cast<parquet::Int64Reader&>(*column).ReadBatch(1, &level, nullptr,
                                                              &ids.emplace_back(), &count);
      }
    }
  }

 private:
  mutable ModelSettings resolved_;
};

}  // namespace stoker::test
