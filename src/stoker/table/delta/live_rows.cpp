#include "stoker/table/delta/live_rows.h"

#include <algorithm>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/delta/wrapped_file.h"
#include "stoker/table/parquet/buffer_pool.h"

namespace stoker {
namespace {

/// How many of the `count` rows from `first` are not deleted.
int64_t count_live_rows(const std::vector<bool>& deleted, int64_t first, int64_t count) {
  const auto at = [&](int64_t row) { return deleted.begin() + std::min(row, std::ssize(deleted)); };
  return count - std::count(at(first), at(first + count), true);
}

class LiveRowReader final : public WrappedReader {
 public:
  LiveRowReader(const TableFile& file, std::unique_ptr<ExtentReader> stored, int64_t row,
                std::vector<bool> deleted)
      : WrappedReader(std::move(stored)), file_(file), row_(row), deleted_(std::move(deleted)) {}

  int64_t skip(int64_t rows) override {
    int64_t left = rows;
    while (const int64_t skipped = stored().skip(left)) {
      left -= count_live_rows(deleted_, row_, skipped);
      row_ += skipped;
    }
    return rows - left;
  }

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    while (std::optional<FileRows> rows = stored().next(max_rows, max_bytes)) {
      const int64_t first = std::exchange(row_, row_ + rows->count);
      const int64_t live = count_live_rows(deleted_, first, rows->count);
      if (live == 0) {
        file_.context().throw_if_cancelled();
        continue;
      }
      if (live < rows->count) {
        for (auto& column : rows->columns) column = live_values(*column, first);
      }
      rows->count = live;
      return rows;
    }
    return std::nullopt;
  }

 private:
  /// Unlike Arrow's filter, slices work for every type.
  std::shared_ptr<arrow::Array> live_values(const arrow::Array& values, int64_t first) const {
    arrow::ArrayVector runs;
    for (int64_t begin = 0, end = 0; end <= values.length(); ++end) {
      const bool is_deleted = first + end < std::ssize(deleted_) && deleted_[first + end];
      if (end < values.length() && !is_deleted) continue;
      if (begin < end) runs.push_back(values.Slice(begin, end - begin));
      begin = end + 1;
    }
    return unwrap<InputError>(arrow::Concatenate(runs, buffer_pool()), file_.file().path);
  }

  const TableFile& file_;
  int64_t row_;  ///< The next that `stored()` gives.
  std::vector<bool> deleted_;
};

class LiveRowFile final : public WrappedFile {
 public:
  LiveRowFile(std::unique_ptr<TableFile> stored, const DeletionVector& vector)
      : WrappedFile(std::move(stored)), vector_(vector) {}

  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const override {
    return std::make_unique<LiveRowReader>(*this, stored().read(extent, selection), extent.begin,
                                           deleted_rows());
  }

  std::optional<int64_t> known_rows(Extent extent) const override {
    const std::optional<int64_t> rows = stored().known_rows(extent);
    if (!rows) return std::nullopt;
    if (rows != stored().known_rows({}))
      return count_live_rows(deleted_rows(), extent.begin, *rows);
    return *rows - std::clamp<int64_t>(vector_.cardinality, 0, *rows);
  }

 private:
  std::vector<bool> deleted_rows() const {
    return read_deleted_rows(vector_, *context().storage, file().path,
                             stored().known_rows({}).value_or(0));
  }

  const DeletionVector& vector_;
};

}  // namespace

std::unique_ptr<TableFile> without_deleted_rows(std::unique_ptr<TableFile> file,
                                                const DeletionVector& vector) {
  return std::make_unique<LiveRowFile>(std::move(file), vector);
}

}  // namespace stoker
