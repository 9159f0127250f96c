#include "stoker/backend/cuda/profiler.h"

#include <utility>

#include <fmt/format.h>

namespace stoker::cuda {

Profiler::Profiler(Stream& stream, const std::string& file, CheckOutcome check)
    : stream_(stream), file_(file, std::ios::app), check_(std::move(check)) {
  if (!file_) throw OutputError("STOKER_CUDA_PROFILE: {} cannot be written", file);
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only if memory runs out.
Profiler::~Profiler() {
  stream_.on_launch = nullptr;
  std::string kernels;
  for (const auto& [name, total] : totals_) {
    kernels += fmt::format(R"({}{{"name": "{}", "launches": {}, "seconds": {}}})",
                           kernels.empty() ? "" : ", ", name, total.launches, total.seconds);
  }
  file_ << fmt::format(R"({{"device": "{}", "check": {{"seconds": {}, "cpu_seconds": {}, )"
                       R"("error": {}, "bound": {}, "tuned_ranks": [{}]}}, "kernels": [{}]}})"
                       "\n",
                       stream_.context().gpu().label(), check_.seconds, check_.cpu_seconds,
                       check_.error, check_.bound, fmt::join(check_.tuned_ranks, ", "), kernels);
}

void Profiler::begin_pass() {
  stream_.on_launch = [this](const std::string& kernel) {
    kernels_.push_back(kernel);
    record_event();
  };
  kernels_.clear();
  record_event();
}

void Profiler::end_pass() {
  stream_.on_launch = nullptr;
  stream_.finish();
  for (size_t i = 0; i < kernels_.size(); ++i) {
    Total& total = totals_[kernels_[i]];
    ++total.launches;
    total.seconds += events_[i + 1].seconds_since(events_[i]);
  }
}

void Profiler::record_event() {
  while (events_.size() <= kernels_.size()) {
    events_.emplace_back(stream_.context(), Event::Use::kTiming);
  }
  stream_.record(events_[kernels_.size()]);
}

}  // namespace stoker::cuda
