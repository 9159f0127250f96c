#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "stoker/pipeline/batch.h"

namespace stoker {

/// Waiting sequences by their length, for a model that pads each batch to its longest.
class LengthGroups {
 public:
  void add(BranchRows& rows);

  /// The oldest sequence, so that no row waits for ever, with as many of those nearest to it in
  /// length as fit. `max_tokens` counts the padding, of which there is under a tenth.
  std::vector<Slice> take(int64_t max_tokens, int64_t max_sequences);

 private:
  struct Waiting {
    BranchRows* rows = nullptr;
    int sequence = 0;
    int64_t arrival = 0;
  };

  std::map<int64_t, std::deque<Waiting>> by_length_;  ///< None is empty.
  int64_t arrivals_ = 0;
};

}  // namespace stoker
