#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "stoker/job/update/donors.h"
#include "stoker/table/spill_file.h"

namespace stoker {

/// Finds the results that earlier runs stored for the same inputs. It takes 16 bytes for each row
/// and model of the donors. Safe to use from several threads.
class ResultLookup {
 public:
  /// `load` is called when the first row is looked up.
  ResultLookup(DonorContext context, std::function<std::vector<Donor>()> load);

  /// Of several rows with one key, it takes the first from `cursor` on, and moves that. A source
  /// that keeps its cursor then reads the donors in order.
  StoredResults find(size_t model, const std::vector<InputKey>& keys, uint32_t& cursor);

 private:
  struct Entry {
    InputKey key;
    uint32_t row;  ///< Counted over the model's blocks.

    auto operator<=>(const Entry&) const = default;
  };

  /// One model's results in one row group of a donor.
  struct Block {
    std::shared_ptr<const Donor> donor;
    Extent extent;
    uint32_t first_row = 0;
    bool was_read = false;
    bool is_unreadable = false;
    std::optional<size_t> spilled = {};
    std::shared_ptr<arrow::RecordBatch> cached = {};
  };

  struct ModelResults {
    std::vector<Entry> entries = {};  ///< Sorted.
    std::vector<Block> blocks = {};
    uint32_t rows = 0;
    std::unique_ptr<SpillFile> spill = {};
  };

  void add(Donor donor);

  /// Null if the donor cannot be read any more.
  std::shared_ptr<arrow::RecordBatch> rows_of(size_t model, Block& block);

  const DonorContext context_;
  std::function<std::vector<Donor>()> load_;

  std::mutex mutex_;
  std::vector<ModelResults> models_;
  std::list<Block*> cached_;  ///< The last used last.
  int64_t cached_bytes_ = 0;
};

}  // namespace stoker
