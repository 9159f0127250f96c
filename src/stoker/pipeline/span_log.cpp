#include "stoker/pipeline/span_log.h"

#include <algorithm>
#include <utility>

namespace stoker {

// Reserved at once, since growing would copy the spans while the whole scheduler waits.
SpanLog::SpanLog(size_t kept_at_each_end) : half_(kept_at_each_end) { kept_.reserve(2 * half_); }

void SpanLog::enter(const Span& next) {
  if (next.thread >= std::ssize(open_)) open_.resize(next.thread + 1);
  Span span = std::exchange(open_[next.thread], next);
  if (span.activity == Activity::kNone) return;
  span.end = next.begin;
  if (ended_ < 2 * half_) {
    kept_.push_back(span);
  } else {
    kept_[half_ + ended_ % half_] = span;
  }
  ++ended_;
}

std::vector<Span> SpanLog::spans() const {
  std::vector<Span> spans = kept_;
  if (left_out() > 0) {
    const auto ring = spans.begin() + half_;
    std::rotate(ring, ring + ended_ % half_, spans.end());
  }
  return spans;
}

}  // namespace stoker
