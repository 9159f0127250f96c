#include "stoker/job/telemetry/trace.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/transformed.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/runtime/lane_group.h"

namespace stoker {
namespace {

/// Whole ones, since a reader's rounding of fractions could make neighbouring spans overlap.
int64_t microseconds(double seconds) { return std::llround(seconds * 1e6); }

/// Viewers take thread 1 of process 1 for its main thread, which has the counters.
constexpr int kMainThread = 1;
int trace_thread(int thread) { return kMainThread + 1 + thread; }

/// The list of events. The only text of the user's in it is models' names, which need no escaping.
class TraceEvents {
 public:
  /// `more` gives the event's other members, each after a comma.
  template <class... Arguments>
  void add(char phase, std::string_view name, int thread, double seconds,
           fmt::format_string<Arguments...> more, Arguments&&... arguments) {
    text_ += std::exchange(separator_, ",\n");
    fmt::format_to(std::back_inserter(text_), R"({{"ph":"{}","name":"{}","pid":1,"tid":{},"ts":{})",
                   phase, name, thread, microseconds(seconds));
    fmt::format_to(std::back_inserter(text_), more, std::forward<Arguments>(arguments)...);
    text_ += '}';
  }

  std::string finish() && { return std::move(text_) + "\n]}\n"; }

 private:
  std::string text_ = R"({"displayTimeUnit":"ms","traceEvents":[)";
  std::string_view separator_ = "\n";
};

void add_thread_names(TraceEvents& events, int threads, int lanes) {
  events.add('M', "process_name", kMainThread, 0, R"(,"args":{{"name":"stoker"}})");
  for (int thread = 0; thread < threads; ++thread) {
    const bool is_lane = thread < lanes;
    events.add('M', "thread_name", trace_thread(thread), 0, R"(,"args":{{"name":"{} {}"}})",
               is_lane ? "lane" : "helper", is_lane ? thread : thread - lanes);
  }
}

void add_counters(TraceEvents& events, const Timeline& timeline) {
  for (const Interval& interval : timeline.intervals(Timeline::kMostMoments)) {
    events.add('C', "throughput", kMainThread, interval.begin, R"(,"args":{{"rows/s":{:.1f}}})",
               interval.rows_per_second);
    for (size_t i = 0; i < interval.utilization.size(); ++i) {
      events.add('C', timeline.devices()[i], kMainThread, interval.begin,
                 R"(,"args":{{"utilization %":{:.1f}}})", 100 * interval.utilization[i]);
    }
  }
}

void add_span(TraceEvents& events, const Span& span, std::string_view model) {
  const int thread = trace_thread(span.thread);
  const int64_t duration = microseconds(span.end) - microseconds(span.begin);
  const std::string_view stage = name_of(span.stage);
  if (span.activity == Activity::kBlocked) {
    events.add('X', fmt::format("{}: storage", stage), thread, span.begin,
               R"(,"dur":{},"cat":"storage")", duration);
  } else if (span.stage == Stage::kModel) {
    events.add('X', fmt::format("{}{}{}", stage, model.empty() ? "" : " ", model), thread,
               span.begin, R"(,"dur":{},"cat":"busy","args":{{"sequences":{},"tokens":{}}})",
               duration, span.sequences, span.tokens);
  } else {
    events.add('X', stage, thread, span.begin, R"(,"dur":{},"cat":"busy")", duration);
  }
}

}  // namespace

std::string trace_json(const JobStats& stats) {
  const Recording& recording = *stats.recording;
  const auto backends = transformed(stats.settings.models, &ModelSettings::backend);
  int lanes = 0;
  for (const LaneGroup& group : group_lanes(backends)) lanes += group.backend.lanes;
  const std::vector<Span> spans = recording.spans->spans();
  int threads = lanes;
  for (const Span& span : spans) threads = std::max(threads, span.thread + 1);

  TraceEvents events;
  add_thread_names(events, threads, lanes);
  add_counters(events, recording.timeline);
  for (const Span& span : spans)
    add_span(events, span, stats.settings.models[span.model].options.name);
  if (const int64_t left_out = recording.spans->left_out(); left_out > 0) {
    events.add('i', "spans left out from here", kMainThread, spans[spans.size() / 2 - 1].end,
               R"(,"s":"g","args":{{"spans":{}}})", left_out);
  }
  return std::move(events).finish();
}

}  // namespace stoker
