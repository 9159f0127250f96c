#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace stoker {

/// The account of `--memory-limit`: the bytes that a run's batches hold, for all of its models.
class MemoryBudget {
 public:
  /// Changes a batch's `reservation` to `bytes`.
  void reserve(int64_t& reservation, int64_t bytes) {
    reserved_ += bytes - std::exchange(reservation, bytes);
    peak_ = std::max(peak_, reserved_);
  }

  int64_t reserved() const { return reserved_; }
  int64_t peak() const { return peak_; }

 private:
  int64_t reserved_ = 0;
  int64_t peak_ = 0;
};

}  // namespace stoker
