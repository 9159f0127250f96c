#include "stoker/tuning/profiling/replay.h"

#include <algorithm>
#include <future>
#include <latch>
#include <mutex>
#include <variant>

#include "stoker/backend/shared_tokens.h"
#include "stoker/base/clock.h"
#include "stoker/tuning/profiling/multiply_adds.h"

namespace stoker::tuning {
namespace {

struct LaneWork {
  double seconds = 0;
  std::vector<const ModelBatch*> batches;
};

/// What the lanes share. They begin together, once all are open.
struct Replay {
  LaneWork run_lane(int index) {
    const CancellationScope scope(cancellation);
    std::unique_ptr<Lane> lane;
    try {
      lane = backend.open_lane(index);
    } catch (...) {
      opened.count_down();
      throw;
    }
    opened.arrive_and_wait();

    std::shared_ptr<arrow::Buffer> spare;
    LaneWork work;
    const Stopwatch watch;
    while (const std::optional<size_t> taken = take_batch(watch.seconds() >= seconds)) {
      cancellation.throw_if_requested();
      const ModelBatch& batch = batches[*taken];
      ModelOutputs outputs(backend.info().floats, batch, spare);
      if (backend.info().floats) spare = outputs.floats();
      lane->run(batch, outputs.span(batch, 0, sequence_count(batch), /*blames_rows=*/true),
                cancellation);
      work.batches.push_back(&batch);
    }
    work.seconds = watch.seconds();
    return work;
  }

  /// Batches differ in cost, so the lanes stop only when each has been run equally often.
  std::optional<size_t> take_batch(bool is_late) {
    const std::lock_guard lock(mutex);
    if (is_late && next > 0 && next % batches.size() == 0) return std::nullopt;
    return next++ % batches.size();
  }

  const Backend& backend;
  const std::vector<ModelBatch>& batches;
  double seconds;
  const Cancellation& cancellation;
  std::latch opened;
  std::mutex mutex = {};
  size_t next = 0;
};

}  // namespace

Measurement replay(const Backend& backend, const std::vector<ModelBatch>& batches, int threads,
                   double seconds, const Transformer* transformer,
                   const Cancellation& cancellation) {
  const BackendInfo& info = backend.info();
  const int lanes = info.usable_lanes(threads);
  Replay shared{backend, batches, seconds, cancellation, std::latch(lanes)};
  std::vector<std::future<LaneWork>> running(lanes);
  for (int index = 0; index < lanes; ++index) {
    running[index] = std::async(std::launch::async, &Replay::run_lane, &shared, index);
  }

  // The lanes end at different times, so it is their work for the mean time that is right.
  Measurement measurement;
  Metrics& metrics = measurement.stats.metrics;
  if (transformer) measurement.multiply_adds = 0;
  for (std::future<LaneWork>& lane : running) {
    const LaneWork work = lane.get();
    metrics.seconds += work.seconds / lanes;
    for (const ModelBatch* batch : work.batches) {
      metrics.rows += sequence_count(*batch);
      metrics.tokens += ComputedTokens(*batch, info.shares_prefixes).total();
      if (transformer)
        *measurement.multiply_adds +=
            count_multiply_adds(*transformer, std::get<TokenBatch>(*batch));
    }
  }
  return measurement;
}

Measurement combine_replays(std::span<const ModelAlone> models) {
  Measurement all;
  Metrics& total = all.stats.metrics;
  // For one row of the input.
  double cpu_seconds = 0;
  double gpu_seconds = 0;
  double multiply_adds = 0;
  bool are_counted = true;
  for (const auto& [measurement, on_cpu] : models) {
    const Metrics& own = measurement.stats.metrics;
    const double rows = static_cast<double>(own.rows) * measurement.row_weight;
    (on_cpu ? cpu_seconds : gpu_seconds) += own.seconds / rows;
    multiply_adds += measurement.multiply_adds.value_or(0) / rows;
    are_counted = are_counted && measurement.multiply_adds;
    total.seconds += own.seconds;
    total.rows += own.rows;
    total.tokens += own.tokens;
  }
  const double rows = total.seconds / std::max(cpu_seconds, gpu_seconds);
  all.row_weight = rows / static_cast<double>(total.rows);
  if (are_counted) all.multiply_adds = multiply_adds * rows;
  return all;
}

}  // namespace stoker::tuning
