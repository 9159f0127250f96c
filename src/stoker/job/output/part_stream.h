#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <set>

#include "stoker/job/output/part_folder.h"
#include "stoker/job/output/part_origin.h"
#include "stoker/job/output/shares.h"
#include "stoker/table/input_table.h"

namespace stoker {

/// The entries of a map by PartStart that belong to one partition.
template <class Map>
auto in_partition(const Map& parts, int64_t partition) {
  return std::ranges::subrange(parts.lower_bound({partition, 0}),
                               parts.lower_bound({partition + 1, 0}));
}

/// Calls `visit(value)` for the entries of a map by PartStart that belong to the share.
template <class Map, class Visit>
void for_each_in_share(const Map& parts, PartitionShare share, int64_t part_rows, Visit visit) {
  int64_t own = share.next_part();
  for (const auto& [start, value] : in_partition(parts, share.partition())) {
    while (own < start.first_row / part_rows) own = share.next_part();
    if (own == start.first_row / part_rows) visit(value);
  }
}

/// The parts of one partition that this run has to write, in order. Part n holds the partition's
/// rows from n · `--part-rows` on.
struct MissingParts {
  MissingParts(PartitionShare own, const std::map<PartStart, PartExtent>& parts, int64_t part_rows);

  PartitionShare share;
  std::set<int64_t> committed;
  std::optional<int64_t> last;  ///< The partition's last part, if that is committed.

  /// While the partition's length is unknown, the parts may lie past its end.
  std::optional<int64_t> next();
};

/// The source and the sink for the missing parts of one partition. It must outlive them.
class PartStream {
 public:
  PartStream(MissingParts parts, const InputVersion& version)
      : parts_(std::move(parts)), version_(version) {}

  std::unique_ptr<RowSource> open_source(const InputTable& input, int64_t part_rows);
  std::unique_ptr<RowSink> open_sink(PartFolder& folder, std::shared_ptr<arrow::Schema> schema);

 private:
  class Source;
  class Sink;

  /// What a part's rows came from.
  struct Reading {
    explicit Reading(const InputVersion& version) : recorder(version) {}
    int64_t input_bytes = 0;
    InputVersion::Recorder recorder;
  };
  Reading& reading_of(int64_t part);

  const MissingParts parts_;
  const InputVersion& version_;

  // What the source finds out and the sink records.
  std::mutex mutex_;
  std::map<int64_t, Reading> readings_;  ///< By part. The sink takes one after its last row.
  std::optional<int64_t> partition_rows_;
};

}  // namespace stoker
