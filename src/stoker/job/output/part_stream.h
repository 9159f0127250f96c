#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "stoker/job/output/part_origin.h"
#include "stoker/job/output/part_writer.h"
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

/// A stream for each partition that lacks parts.
class PartStreams : public Destination {
 public:
  ~PartStreams() override;

  size_t count() const override { return streams_.size(); }
  bool writes_in_sequence() const override { return false; }
  std::unique_ptr<RowSource> open_source(size_t stream) override;
  std::unique_ptr<RowSink> open_sink(size_t stream) override;
  std::optional<int64_t> largest_piece_bytes() const override {
    return target_.job.input.largest_piece_bytes();
  }
  int64_t resumed_rows() const override { return resumed_rows_; }
  int64_t pending_bytes() const override { return pending_bytes_; }

 protected:
  PartStreams(const JobDefinition& job, std::shared_ptr<Storage> storage, TableDescription table,
              FolderFormat format);

  /// Adds a stream for what is missing of the share, if anything is.
  void plan(const PartitionShare& share, const std::map<PartStart, PartExtent>& committed);

  /// Leaves only the first part to be written.
  void keep_first_part();

  PartTarget target_;
  std::unique_ptr<PartInput> input_;
  std::optional<InputVersion> version_;  ///< With it, each part records its origin.
  int64_t resumed_rows_ = 0;

 private:
  struct Stream;
  class Source;
  class Sink;

  std::vector<std::unique_ptr<Stream>> streams_;
  int64_t pending_bytes_ = 0;
};

}  // namespace stoker
