#pragma once

// The parts of a BatchLayout that kernels read.

#include <cstdint>

namespace stoker {

/// Tokens that follow each other both in a sequence and in the rows of a batch.
struct Segment {
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t position = 0;  ///< Of its first token, in the sequence.
  int32_t parent = -1;   ///< The segment that holds the token before that one, if there is one.

  /// Its entries in `pooled_tokens`, which are neighbouring rows.
  int32_t first_pooled = 0;
  int32_t pooled = 0;
};

/// A token whose log-probability is wanted, and the index of the pooled token that predicts it.
struct ScoredToken {
  int32_t id = 0;
  int32_t pooled = 0;
};

}  // namespace stoker
