#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/task/column_preparers.h"

namespace stoker {
namespace {

/// The rows for which `is_used` is set; at least one is.
std::shared_ptr<arrow::RecordBatch> used_rows(const std::shared_ptr<arrow::RecordBatch>& rows,
                                              const std::vector<bool>& is_used) {
  arrow::RecordBatchVector runs;
  for (auto end = is_used.begin(); end != is_used.end();) {
    const auto begin = std::find(end, is_used.end(), true);
    end = std::find(begin, is_used.end(), false);
    if (begin != end) runs.push_back(rows->Slice(begin - is_used.begin(), end - begin));
  }
  if (runs.size() == 1) return runs.front();
  return unwrap(arrow::ConcatenateRecordBatches(runs), "cannot gather a batch's rows");
}

class ArrowPreparer final : public Preparer {
 public:
  ArrowPreparer(std::vector<std::string> names, PrepareFunction prepare, bool blames_rows)
      : names_(std::move(names)), prepare_(std::move(prepare)), blames_rows_(blames_rows) {}

  PreparedRows prepare(const arrow::ArrayVector& inputs) override {
    const int64_t count = inputs.front()->length();
    NamedColumns named;
    std::vector<bool> is_used(count);
    for (size_t index = 0; index < inputs.size(); ++index) {
      named.push_back({names_.at(index), inputs[index]});
      for (int64_t row = 0; row < count; ++row) {
        if (inputs[index]->IsValid(row)) is_used[row] = true;
      }
    }
    const std::shared_ptr<arrow::RecordBatch> all = checked_batch(named, count, "the input");

    PreparedRows rows;
    try {
      rows.sequences = prepared(all, is_used);
    } catch (const FunctionFailure&) {
      if (!blames_rows_) throw;
      rows.errors = find_guilty(all, is_used);
      // Once more as one batch, since pieces may differ in shape, as padded texts do.
      rows.sequences = prepared(all, is_used);
    }
    for (const bool used : is_used)
      rows.first_sequence.push_back(rows.first_sequence.back() + used);
    return rows;
  }

 private:
  std::shared_ptr<arrow::RecordBatch> prepared(const std::shared_ptr<arrow::RecordBatch>& all,
                                               const std::vector<bool>& is_used) const {
    if (std::ranges::count(is_used, true) == 0) return nullptr;
    const std::shared_ptr<arrow::RecordBatch> rows = used_rows(all, is_used);
    return prepare_ ? checked_batch(prepare_(rows), rows->num_rows(), "--prepare") : rows;
  }

  /// Takes them out of `is_used`.
  std::vector<RowError> find_guilty(const std::shared_ptr<arrow::RecordBatch>& all,
                                    std::vector<bool>& is_used) const {
    std::vector<RowError> errors;
    attempt_in_halves(
        0, all->num_rows(),
        [&](int64_t first, int64_t count) {
          const auto begin = is_used.begin() + first;
          prepared(all->Slice(first, count), {begin, begin + count});
        },
        [&](int64_t row, std::string reason) {
          errors.push_back({row, std::move(reason), /*may_pass=*/true});
          is_used[row] = false;
        });
    return errors;
  }

  std::vector<std::string> names_;
  PrepareFunction prepare_;
  bool blames_rows_;
};

}  // namespace

std::unique_ptr<Preparer> make_arrow_preparer(std::vector<std::string> names,
                                              PrepareFunction prepare, bool blames_rows) {
  return std::make_unique<ArrowPreparer>(std::move(names), std::move(prepare), blames_rows);
}

}  // namespace stoker
