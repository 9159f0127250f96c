#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "stoker/runtime/stage_clock.h"

namespace stoker {

/// A stretch in which one thread did one thing. Times are seconds from the run's start.
struct Span {
  double begin = 0;
  double end = 0;
  int thread = 0;  ///< As the scheduler numbers them: the lanes come first.
  Stage stage = Stage::kRead;
  Activity activity = Activity::kNone;

  // The size of the batch, for Stage::kModel.
  int sequences = 0;
  int tokens = 0;
  int model = 0;
};

/// The first and the last spans of a run, so that its memory does not grow with the run's length.
class SpanLog {
 public:
  /// Keeps up to `kept_at_each_end` of the earliest spans, and as many of the latest.
  explicit SpanLog(size_t kept_at_each_end);

  /// Ends the span that `next.thread` is in at `next.begin`, and puts the thread in `next`.
  void enter(const Span& next);

  /// In the order in which they ended.
  std::vector<Span> spans() const;

  /// How many are missing from the middle of `spans`.
  int64_t left_out() const { return static_cast<int64_t>(ended_ - kept_.size()); }

 private:
  size_t half_;
  std::vector<Span> open_;  ///< By thread.
  std::vector<Span> kept_;  ///< Its second half is a ring.
  size_t ended_ = 0;
};

}  // namespace stoker
