#include "stoker/job/update/result_lookup.h"

#include <algorithm>
#include <limits>

#include <arrow/array/concatenate.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/blocking.h"
#include "stoker/base/sizes.h"
#include "stoker/base/take_rows.h"
#include "stoker/base/transformed.h"
#include "stoker/job/update/part_reader.h"

namespace stoker {
namespace {

constexpr int64_t kCachedResultBytes = 96 * kMiB;
constexpr std::string_view kStoredResults = "the stored results";

/// The holder may be waiting for storage, and then for this thread's core.
std::unique_lock<std::mutex> lock_lending_core(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (lock) return lock;
  const BlockingScope blocking;
  return std::unique_lock(mutex);
}

}  // namespace

ResultLookup::ResultLookup(DonorContext context, std::function<std::vector<Donor>()> load)
    : context_(context), load_(std::move(load)), models_(context.table.models.size()) {}

void ResultLookup::add(Donor donor) {
  const std::vector<std::vector<InputKey>> keys = std::exchange(donor.keys, {});
  const auto shared = std::make_shared<const Donor>(std::move(donor));
  for (size_t index = 0; index < models_.size(); ++index) {
    ModelResults& model = models_[index];
    // Past that, rows are computed again.
    if (keys[index].empty() ||
        keys[index].size() > std::numeric_limits<uint32_t>::max() - model.rows)
      continue;
    for (const Extent group : shared->row_groups)
      model.blocks.push_back({shared, group, static_cast<uint32_t>(model.rows + group.begin)});
    for (const InputKey& key : keys[index]) {
      if (key != InputKey()) model.entries.push_back({key, model.rows});
      ++model.rows;
    }
  }
}

std::shared_ptr<arrow::RecordBatch> ResultLookup::rows_of(size_t model, Block& block) {
  if (block.is_unreadable) return nullptr;
  if (block.spilled) return models_[model].spill->get(*block.spilled);
  if (block.cached) {
    cached_.splice(cached_.end(), cached_, std::ranges::find(cached_, &block));
    return block.cached;
  }

  std::shared_ptr<arrow::RecordBatch> rows;
  try {
    PartReader reader(context_.storage, context_.job.options.output, block.donor->path);
    reader.select(block.donor->results[model], block.extent);
    arrow::RecordBatchVector batches;
    while (auto batch = reader.next(block.extent.end, kCachedResultBytes))
      batches.push_back(std::move(batch));
    rows = unwrap<InputError>(arrow::ConcatenateRecordBatches(batches), block.donor->path);
    if (rows->num_rows() != block.extent.end - block.extent.begin)
      throw InputError("{} has changed", block.donor->path);
  } catch (const InputError& fault) {
    note_unreadable_donor(context_, fault);
    block.is_unreadable = true;
    return nullptr;
  }
  // Rows that come in another order, as after clustering, would have it decoded over and over.
  if (std::exchange(block.was_read, true)) {
    std::unique_ptr<SpillFile>& spill = models_[model].spill;
    const auto schema = arrow::schema(context_.table.result_fields(model));
    if (!spill) spill = std::make_unique<SpillFile>(schema);
    block.spilled =
        spill->put(*arrow::RecordBatch::Make(schema, rows->num_rows(), rows->columns()));
    return rows;
  }
  cached_bytes_ += arrow::util::TotalBufferSize(*rows);
  for (; cached_bytes_ > kCachedResultBytes && !cached_.empty(); cached_.pop_front())
    cached_bytes_ -= arrow::util::TotalBufferSize(*std::exchange(cached_.front()->cached, nullptr));
  cached_.push_back(&block);
  return block.cached = rows;
}

StoredResults ResultLookup::find(size_t model, const std::vector<InputKey>& keys,
                                 uint32_t& cursor) {
  const std::unique_lock lock = lock_lending_core(mutex_);
  if (load_) {
    for (Donor& donor : std::exchange(load_, {})()) add(std::move(donor));
    for (ModelResults& each : models_) std::ranges::sort(each.entries);
  }
  ModelResults& results = models_[model];
  std::vector<std::pair<uint32_t, int64_t>> hits;  // A stored row, and the row that takes it.
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    const auto same = std::ranges::equal_range(results.entries, keys[row], {}, &Entry::key);
    if (same.empty()) continue;
    const auto onward = std::ranges::lower_bound(same, cursor, {}, &Entry::row);
    cursor = (onward == same.end() ? same.back() : *onward).row;
    hits.emplace_back(cursor++, row);
  }
  std::ranges::sort(hits);

  std::vector<arrow::ArrayVector> pieces(context_.table.models[model].result_count);
  std::vector<std::pair<int64_t, int64_t>> places;  // A row, and its place among the pieces.
  for (auto hit = hits.begin(); hit != hits.end();) {
    Block& block =
        *std::prev(std::ranges::upper_bound(results.blocks, hit->first, {}, &Block::first_row));
    const std::shared_ptr<arrow::RecordBatch> stored = rows_of(model, block);
    std::vector<int64_t> rows;
    for (;
         hit != hits.end() && hit->first - block.first_row < block.extent.end - block.extent.begin;
         ++hit) {
      rows.push_back(hit->first - block.first_row);
      if (stored) places.emplace_back(hit->second, places.size());
    }
    for (int column = 0; stored && column < std::ssize(pieces); ++column)
      pieces[column].push_back(take_rows(stored->column(column), rows));
  }
  if (places.empty()) return {};

  std::ranges::sort(places);
  const std::vector<int64_t> order =
      transformed(places, [](const auto& place) { return place.second; });
  return {transformed(places, [](const auto& place) { return place.first; }),
          transformed(pieces, [&](const arrow::ArrayVector& column) {
            const auto joined = column.size() == 1
                                    ? column.front()
                                    : unwrap(arrow::Concatenate(column), kStoredResults);
            return std::ranges::is_sorted(order) ? joined : take_rows(joined, order);
          })};
}

}  // namespace stoker
