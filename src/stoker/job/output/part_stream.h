#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "stoker/job/output/part_folder.h"
#include "stoker/job/output/part_origin.h"
#include "stoker/job/output/shares.h"
#include "stoker/table/input_table.h"

namespace stoker {

/// The parts of one partition that this run has to write, in order. Part n holds the partition's
/// rows from n · `--part-rows` on.
struct MissingParts {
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
