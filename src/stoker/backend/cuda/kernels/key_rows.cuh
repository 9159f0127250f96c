#pragma once

#include <climits>

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// Finds a segment's keys among its ancestors, as BatchLayout::row_at does. It goes towards the
/// root only, so keys must be asked for from the last to the first.
class KeyRowFinder {
 public:
  /// Key 0 is the token at `first_position` in the segment's sequence.
  __device__ __forceinline__ KeyRowFinder(const Segment* segments, int segment, int first_position)
      : segments_(segments), first_position_(first_position), parent_(segment) {}

  __device__ __forceinline__ int operator()(int key) {
#pragma unroll 1
    while (key < first_key_) {
      const Segment& holder = segments_[parent_];
      first_key_ = holder.position - first_position_;
      first_row_ = holder.first_row;
      parent_ = holder.parent;
    }
    return first_row_ + key - first_key_;
  }

 private:
  const Segment* segments_;
  int first_position_;

  // Of the segment that held the last key.
  int first_key_ = INT_MAX;
  int first_row_ = 0;
  int parent_;
};

}  // namespace stoker::cuda
