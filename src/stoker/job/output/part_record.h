#pragma once

// A part's name and the record in its footer. docs/part-format.md specifies both.

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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
  std::string job_id;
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

struct PartRecord {
  PartStart start;
  int64_t rows = 0;
  bool ends_partition = false;
  int64_t input_bytes = 0;  ///< About how much of the stored input the rows came from.
  Fingerprint job;
  std::optional<PartOrigin> origin = {};  ///< The first release recorded none.
  Provenance made_by = {};                ///< Likewise.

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

/// The record in a part's footer. Throws as `parse_part_record` does, also if the file is not
/// Parquet or disagrees with its record, and InputError if it cannot be read.
PartRecord read_part_record(Storage& storage, const std::string& path);

}  // namespace stoker
