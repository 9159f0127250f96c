#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include <arrow/type_fwd.h>

#include "stoker/pipeline/row_keys.h"

namespace stoker::tuning {

/// The limits of a job's ReuseCache.
struct CacheLimits {
  int64_t max_bytes = 0;     ///< 0 if the job computes every row.
  int64_t result_bytes = 0;  ///< Of one row.
};

/// About the bytes of a row of these results, where a list holds `list_length` values.
int64_t result_bytes_of(const arrow::FieldVector& fields, int list_length);

/// Tells which rows a ReuseCache would hold the results of. It forgets as that does, but keeps only
/// the keys.
class RepeatCounter {
 public:
  /// Where in a scan a row was computed.
  struct Origin {
    int64_t serial = 0;  ///< How many rows were computed before it.
    int32_t partition = 0;
    int32_t segment = 0;
    int32_t recurrences = 0;  ///< For the caller to count.
  };

  explicit RepeatCounter(CacheLimits limits) : limits_(limits) {}

  /// Gives the origin of the row that this one repeats. Otherwise it gives null, and remembers the
  /// row as from `origin`. A row without a key only takes room.
  Origin* find_or_add(const std::optional<RowKey>& key, Origin origin);

  /// Forgets what the cache would while it took in that many rows, which were not seen.
  void age(double rows);

  bool has_forgotten() const { return has_forgotten_; }

 private:
  using Generation = std::unordered_map<RowKey, Origin, RowKey::Hash>;

  int64_t row_bytes() const;
  void begin_generation();

  CacheLimits limits_;
  Generation newer_;
  Generation older_;
  int64_t newer_bytes_ = 0;
  bool has_forgotten_ = false;
};

}  // namespace stoker::tuning
