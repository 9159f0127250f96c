#pragma once

// A part's name and the record in its footer. docs/part-format.md specifies both.

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <parquet/type_fwd.h>

#include "stoker/base/error.h"
#include "stoker/job/output/fingerprint.h"
#include "stoker/job/output/provenance.h"

namespace stoker {

inline constexpr const char* kPartRecordKey = "stoker.part";

/// Where a part begins in the input.
struct PartStart {
  int64_t partition = 0;
  int64_t first_row = 0;  ///< Counted within the partition.

  auto operator<=>(const PartStart&) const = default;
};

struct PartName {
  PartStart start;
  std::string job_id;      ///< In version 2, the id of the part's plan.
  int64_t generation = 0;  ///< The number of that plan; 0 in version 1.
  uint32_t variant = 0;    ///< Tells apart two writings of a part that must not replace each other.
};

/// The names of one job's parts sort in row order.
std::string format_part_name(const PartName& name, int64_t partition_count);

/// Nothing for a name that `format_part_name` does not give.
std::optional<PartName> parse_part_name(std::string_view file_name);

/// Hashes of what a part was made from. A stamp is of files' sizes and times.
struct PartOrigin {
  std::string input_stamp;
  std::string rows;
  std::string image_stamps = {};  ///< These two are empty unless the model takes images.
  std::string images = {};

  bool operator==(const PartOrigin&) const = default;
};

/// Of an attachment, in its file.
struct IndexPlace {
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const IndexPlace&) const = default;
};

struct PartRecord {
  PartStart start;
  int64_t rows = 0;
  bool ends_partition = false;
  int64_t input_bytes = 0;  ///< About how much of the stored input the rows came from.
  Fingerprint job;
  std::optional<PartOrigin> origin = {};   ///< The first release recorded none.
  Provenance made_by = {};                 ///< Likewise.
  std::optional<IndexPlace> index = {};    ///< Likewise.
  std::optional<int64_t> partitions = {};  ///< Likewise. How many the job or the plan has.

  int64_t generation = 0;
  int64_t files = 1;  ///< That `--partition-by` has made of the part. `rows` are this one's.

  bool operator==(const PartRecord&) const = default;
};

/// What a part's record says of its rows.
struct PartExtent {
  int64_t rows = 0;
  int64_t input_bytes = 0;
  bool ends_partition = false;
  std::optional<PartOrigin> origin = {};
};

std::string format_part_record(const PartRecord& record);

/// A part that a later release wrote. It is not damaged, and must not be written again.
class UnknownPartVersion : public OutputError {
  using OutputError::OutputError;
};

/// Throws OutputError, with a reason that names no file, for a record that is malformed, and
/// UnknownPartVersion.
PartRecord parse_part_record(std::string_view text);

/// Throws OutputError, with a reason that names no file, if it is not Parquet, and InputError if it
/// cannot be read.
std::shared_ptr<parquet::FileMetaData> read_part_footer(Storage& storage, const std::string& path);

/// The record in a part's footer. Throws as `parse_part_record` does, also if the file is not
/// Parquet or disagrees with its record, and InputError if it cannot be read.
PartRecord read_part_record(Storage& storage, const std::string& path);

}  // namespace stoker
