#include "stoker/job/update/fitted_reading.h"

#include <algorithm>

#include "stoker/table/partitions.h"

namespace stoker {

void fit_to_table(const TableDescription& table, bool joins_stored_rows, ReadOptions& reading) {
  if (joins_stored_rows) {
    reading.known_columns = table.carried_fields();
    reading.has_earlier_rows = true;
    reading.known_delimiter = table.found_delimiter;
  }
  for (ColumnRequest& request : reading.requests) {
    const auto model = std::ranges::find(table.models, request.name, &StoredModel::name);
    if (model == table.models.end() || model->columns.empty()) continue;
    if (!request.columns && !request.column && request.template_inputs.empty())
      request.column = model->columns.front();
    if (request.columns && request.columns->empty()) request.columns = model->columns;
  }
}

void avoid_small_partitions(const FoundInput& found, ReadOptions& reading) {
  constexpr int64_t kLeastBytes = 8 << 20;
  int64_t bytes = 0;
  for (const FoundFile& each : found.files) bytes += each.file.size;
  if (!reading.partitions && !reading.max_partition_bytes &&
      default_partition_bytes(bytes, /*columns=*/0) < kLeastBytes)
    reading.max_partition_bytes = kLeastBytes;
}

}  // namespace stoker
