#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "stoker/table/partitioned/partition_keys.h"

namespace stoker {

/// Sorts rows into `key=value` folders, so that those can be written one at a time. Past a few
/// megabytes, the rows wait in a SpillFile. Used by one thread at a time.
class PartitionedRows {
 public:
  /// `keys` has at least one, and must outlive this.
  explicit PartitionedRows(const PartitionKeys& keys);
  ~PartitionedRows();

  /// Takes rows of `keys.schema()`. Throws OutputError, naming the column, for a value that no
  /// folder's name can hold and for too many values.
  void add(const std::shared_ptr<arrow::RecordBatch>& rows);

  struct Group {
    std::string folder;         ///< Such as "day=2026-01-02/topic=a%2Fb".
    std::vector<int64_t> rows;  ///< Ascending, counted over all that were added.
  };

  /// After the last `add`. In byte order of the folders, and the same however the rows were
  /// batched.
  const std::vector<Group>& groups();

  /// Gives one group's rows in order, in `keys.stored_schema()`.
  void read(size_t group,
            const std::function<void(const std::shared_ptr<arrow::RecordBatch>&)>& take);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker
