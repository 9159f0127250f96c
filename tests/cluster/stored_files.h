#pragma once

#include <cstdint>

#include "stoker/cluster/plan/plan_request.h"

namespace stoker::test {

/// Equal row groups between the magic number and a footer.
inline cluster::StoredFile parquet_file(int groups, int64_t group_bytes, int64_t group_rows) {
  cluster::StoredFile file{.bytes = 4 + groups * (group_bytes + 200),
                           .rows = static_cast<double>(groups * group_rows)};
  file.row_groups.emplace();
  for (int group = 0; group < groups; ++group) {
    file.row_groups->push_back(
        {4 + group * group_bytes + group_bytes / 2, group_bytes, group_rows});
  }
  return file;
}

}  // namespace stoker::test
