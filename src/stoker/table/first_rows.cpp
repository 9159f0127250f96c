#include <algorithm>

#include <arrow/record_batch.h>

#include "stoker/table/input_table.h"

namespace stoker {
namespace {

class LimitedSource final : public RowSource {
 public:
  LimitedSource(const InputTable& table, int64_t skip_rows, int64_t limit)
      : table_(table), skip_rows_(skip_rows), limit_(limit) {}

  std::optional<InputRows> next(int64_t max_rows, int64_t max_bytes) override {
    while (position_ < limit_ && partition_ < table_.partition_bytes().size()) {
      if (!source_) source_ = table_.read(partition_, 0);
      // A partition's length is unknown until it is read, so skipped rows are read too.
      const bool skips = position_ < skip_rows_;
      const int64_t end = skips ? std::min(skip_rows_, limit_) : limit_;
      std::optional<InputRows> rows = source_->next(std::min(max_rows, end - position_), max_bytes);
      if (!rows) {
        source_ = nullptr;
        ++partition_;
        continue;
      }
      position_ += rows->carried->num_rows();
      if (!skips) return rows;
    }
    return std::nullopt;
  }

 private:
  const InputTable& table_;
  int64_t skip_rows_;
  int64_t limit_;
  int64_t position_ = 0;
  size_t partition_ = 0;
  std::unique_ptr<RowSource> source_;
};

class LimitedTable final : public InputTable {
 public:
  LimitedTable(std::unique_ptr<InputTable> table, int64_t limit)
      : table_(std::move(table)), limit_(limit) {}

  const std::vector<InputFile>& files() const override { return table_->files(); }
  std::vector<PassedOver> passed_over() const override { return table_->passed_over(); }
  bool lists_images() const override { return table_->lists_images(); }
  std::shared_ptr<arrow::Schema> carried_schema() const override {
    return table_->carried_schema();
  }
  std::vector<std::string> columns(size_t request) const override {
    return table_->columns(request);
  }
  const std::vector<int64_t>& partition_bytes() const override { return unknown_bytes_; }
  std::optional<int64_t> largest_piece_bytes() const override {
    return table_->largest_piece_bytes();
  }
  std::set<std::string> changed_rules() const override { return table_->changed_rules(); }

  std::unique_ptr<RowSource> read(size_t /*partition*/, int64_t skip_rows) const override {
    return std::make_unique<LimitedSource>(*table_, skip_rows, limit_);
  }

 private:
  std::unique_ptr<InputTable> table_;
  int64_t limit_;
  std::vector<int64_t> unknown_bytes_ = {0};
};

}  // namespace

std::unique_ptr<InputTable> take_first_rows(std::unique_ptr<InputTable> table, int64_t limit) {
  return std::make_unique<LimitedTable>(std::move(table), limit);
}

}  // namespace stoker
