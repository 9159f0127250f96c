#pragma once

#include <cstddef>
#include <memory>

#include <arrow/type_fwd.h>

namespace stoker {

/// Batches of one schema in a nameless local file, for when they would not fit in memory. The file
/// is made by the first `put`. Failures throw OutputError, naming TMPDIR. Used by one thread at a
/// time.
class SpillFile {
 public:
  explicit SpillFile(std::shared_ptr<arrow::Schema> schema);
  ~SpillFile();

  /// Returns the batch's number.
  size_t put(const arrow::RecordBatch& rows);

  /// Maps that batch and copies nothing. The pages that are touched stay in memory until its arrays
  /// are let go and another batch has been asked for. It may outlive this.
  std::shared_ptr<arrow::RecordBatch> get(size_t number);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker
