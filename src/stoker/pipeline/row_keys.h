#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

/// A 128-bit hash of all of a row's bytes.
struct RowKey {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const RowKey&) const = default;

  struct Hash {
    size_t operator()(const RowKey& key) const noexcept { return key.low; }
  };
};

/// A key for each row, but none where a column is null or has a type that is not hashed, such as a
/// union. The seed differs from process to process, so no input can be made to collide.
std::vector<std::optional<RowKey>> row_keys(const arrow::ArrayVector& columns);

}  // namespace stoker
