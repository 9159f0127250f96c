// An external sort. The rows are spilled in runs that are each sorted by folder, so neighbouring
// groups are one slice of each run, and many small groups can be merged at once.

#include "stoker/table/partitioned/partitioned_rows.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include <arrow/record_batch.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/row_bytes.h"
#include "stoker/base/take_rows.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/gathered_rows.h"
#include "stoker/table/spill_file.h"

namespace stoker {
namespace {

constexpr int64_t kSortedRunBytes = 8 << 20;
constexpr size_t kMaxFoldersInPart = 10'000;
constexpr std::string_view kSortSubject = "sorting rows for --partition-by";

/// A folder for each row. The views are of the keys of `State::rows_by_folder`.
using RowFolders = std::vector<std::string_view>;

/// The rows of the folders from `first` to `last`, as an offset and a length.
std::pair<int64_t, int64_t> rows_between(const RowFolders& sorted, std::string_view first,
                                         std::string_view last) {
  const auto begin = std::ranges::lower_bound(sorted, first);
  return {begin - sorted.begin(), std::ranges::upper_bound(sorted, last) - begin};
}

/// Joins the batches and sorts them, and `folders` with them. A folder's rows keep their order.
std::shared_ptr<arrow::RecordBatch> sorted_by_folder(arrow::RecordBatchVector batches,
                                                     RowFolders& folders) {
  const auto schema = batches.front()->schema();
  arrow::ArrayVector columns =
      unwrap<OutputError>(arrow::ConcatenateRecordBatches(batches), kSortSubject)->columns();
  batches.clear();
  if (!std::ranges::is_sorted(folders)) {
    std::vector<int64_t> order(folders.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t row) { return folders[row]; });
    for (auto& column : columns) column = take_rows(column, order);
    const RowFolders unsorted = folders;
    std::ranges::transform(order, folders.begin(), [&](int64_t row) { return unsorted[row]; });
  }
  return arrow::RecordBatch::Make(schema, std::ssize(folders), std::move(columns));
}

}  // namespace

struct PartitionedRows::State {
  explicit State(const PartitionKeys& keys) : keys(keys), spill(keys.stored_schema()) {}

  const PartitionKeys& keys;
  int64_t row_count = 0;
  std::map<std::string, std::vector<int64_t>> rows_by_folder;
  std::vector<Group> groups;

  GatheredRows gathered;
  RowFolders gathered_folders;

  SpillFile spill;
  std::vector<RowFolders> runs;  ///< By their numbers in `spill`.

  /// Every row of some neighbouring groups, sorted.
  std::shared_ptr<arrow::RecordBatch> merged;
  RowFolders merged_folders;
  size_t groups_to_merge = kMaxFoldersInPart;

  void spill_gathered() {
    spill.put(*sorted_by_folder(gathered.take(), gathered_folders));
    runs.push_back(std::exchange(gathered_folders, {}));
  }

  /// Calls `take(rows, their folders)` for each run that has rows of those groups.
  void slice_runs(size_t first, size_t count, const auto& take) {
    for (size_t run = 0; run < runs.size(); ++run) {
      const auto [offset, length] =
          rows_between(runs[run], groups[first].folder, groups[first + count - 1].folder);
      if (length == 0) continue;
      take(spill.get(run)->Slice(offset, length), std::span(runs[run]).subspan(offset, length));
    }
  }

  /// Merges about as many groups from `first` on as fit in memory. False if not even two do.
  bool merge_from(size_t first) {
    merged = nullptr;
    merged_folders.clear();
    size_t count = std::min(2 * groups_to_merge, groups.size() - first);
    for (; count > 1; count /= 2) {
      int64_t bytes = 0;
      slice_runs(first, count,
                 [&](const auto& rows, auto) { bytes += referenced_bytes(rows->columns()); });
      if (bytes <= kSortedRunBytes / 2) break;
    }
    groups_to_merge = count;
    if (count == 1) return false;

    arrow::RecordBatchVector slices;
    slice_runs(first, count, [&](const auto& rows, auto folders) {
      // A copy, so that only one run is mapped at a time.
      slices.push_back(unwrap<OutputError>(arrow::ConcatenateRecordBatches({rows}), kSortSubject));
      merged_folders.insert(merged_folders.end(), folders.begin(), folders.end());
    });
    merged = sorted_by_folder(std::move(slices), merged_folders);
    return true;
  }
};

PartitionedRows::PartitionedRows(const PartitionKeys& keys)
    : state_(std::make_unique<State>(keys)) {}

PartitionedRows::~PartitionedRows() = default;

void PartitionedRows::add(const std::shared_ptr<arrow::RecordBatch>& rows) {
  State& state = *state_;
  for (std::string& folder : state.keys.folders_of(*rows)) {
    auto& [name, group_rows] = *state.rows_by_folder.try_emplace(std::move(folder)).first;
    if (state.rows_by_folder.size() > kMaxFoldersInPart) {
      throw OutputError(
          "--partition-by {} would make more than {} folders for one part; choose columns with "
          "fewer distinct values",
          quoted_list(state.keys.names()), kMaxFoldersInPart);
    }
    group_rows.push_back(state.row_count++);
    state.gathered_folders.emplace_back(name);
  }
  state.gathered.add(state.keys.without_keys(*rows));
  if (state.gathered.bytes() >= kSortedRunBytes) state.spill_gathered();
}

const std::vector<PartitionedRows::Group>& PartitionedRows::groups() {
  State& state = *state_;
  if (!state.groups.empty()) return state.groups;
  for (auto& [folder, rows] : state.rows_by_folder) {
    state.groups.push_back({folder, std::move(rows)});
  }
  if (state.gathered.empty()) return state.groups;
  if (state.runs.empty()) {
    state.merged_folders = std::move(state.gathered_folders);
    state.merged = sorted_by_folder(state.gathered.take(), state.merged_folders);
  } else {
    state.spill_gathered();
  }
  return state.groups;
}

void PartitionedRows::read(
    size_t group, const std::function<void(const std::shared_ptr<arrow::RecordBatch>&)>& take) {
  State& state = *state_;
  const std::string_view folder = groups().at(group).folder;
  if (std::ranges::binary_search(state.merged_folders, folder) || state.merge_from(group)) {
    const auto [offset, length] = rows_between(state.merged_folders, folder, folder);
    take(state.merged->Slice(offset, length));
  } else {
    state.slice_runs(group, 1, [&](const auto& rows, auto) { take(rows); });
  }
}

}  // namespace stoker
