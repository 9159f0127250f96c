// Any bytes are either refused as a part's record or name, or survive being written and read again.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/job/output/part_record.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stoker;  // NOLINT(google-build-using-namespace)
  const std::string_view text(reinterpret_cast<const char*>(data), size);

  if (const auto name = parse_part_name(text)) {
    const auto again = parse_part_name(format_part_name(*name, 1));
    if (!again || again->start != name->start || again->job_id != name->job_id) std::abort();
  }

  PartRecord record;
  try {
    record = parse_part_record(text);
  } catch (const OutputError&) {
    return 0;
  }
  if (parse_part_record(format_part_record(record)) != record) std::abort();
  if (describe_changes(record.job, {}).empty() != record.job.empty()) std::abort();
  return 0;
}
