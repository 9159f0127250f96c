#include "stoker/backend/cuda/gpu_lanes.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "stoker/backend/cuda/gemm.h"
#include "stoker/backend/shared_tokens.h"
#include "stoker/base/clock.h"
#include "stoker/base/finite.h"
#include "stoker/base/sizes.h"

namespace stoker::cuda {
namespace {

/// Much of it passes while the CPU is still computing its side of the check.
constexpr double kAutotuningSeconds = 0.4;

/// The bound must hold for every row of a job, and the check sees a few. The tanh form of GELU
/// moves the worst of some hundred rows about three times as far as the usual one.
constexpr double kShareOfBoundForGelu = 0.25;

void require_within(double error, double bound, Precision precision) {
  if (error <= bound) return;
  if (std::isinf(error)) throw DeviceError("the {} results are not finite", name_of(precision));
  throw DeviceError("the {} results differ from the CPU's by {:.2g}, where {:.2g} is allowed",
                    name_of(precision), error, bound);
}

}  // namespace

/// What one lane has to itself.
struct GpuLanes::LaneBuffers {
  LaneBuffers(const Context& context, BufferBytes bytes)
      : stream(context),
        uploaded(context),
        started(context, Event::Use::kTiming),
        computed(context, Event::Use::kTiming),
        pinned_input(context.allocate_pinned(bytes.input)),
        pinned_results(context.allocate_pinned(bytes.results)),
        input(context.allocate(bytes.input)),
        results(context.allocate(bytes.results)) {}

  std::mutex mutex;  ///< Two threads may open the same lane.
  Stream stream;
  Event uploaded, started, computed;
  Memory pinned_input, pinned_results;
  Memory input, results;
};

GpuLanes::GpuLanes(std::vector<std::shared_ptr<Replica>> replicas, Budget budget, Notify notify)
    : replicas_(std::move(replicas)),
      gpu_(*replicas_.front()->gpu),
      budget_(std::move(budget)),
      notify_(std::move(notify)) {
  const Budget wanted = budget_;
  allocate_buffers();
  for (size_t model = 0; model < replicas_.size(); ++model) {
    const int tokens = budget_.batch_tokens(model);
    if (budget_.lanes() == wanted.lanes() && tokens == wanted.batch_tokens(model)) continue;
    notify_(fmt::format(
        "{}{} is short of memory, so it runs with --lanes {} --batch-tokens {} instead of {} and "
        "{}",
        replicas_[model]->workload.prefix, info().label(), budget_.lanes(), tokens, wanted.lanes(),
        wanted.batch_tokens(model)));
  }
}

GpuLanes::~GpuLanes() = default;

void GpuLanes::allocate_buffers() {
  const Context::Scope scope(gpu_.context);
  const std::lock_guard lock(gpu_.mutex);
  for (;;) {
    try {
      const BufferBytes bytes = budget_.buffers();
      scratch_bytes_ = bytes.scratch;
      gpu_.resize_scratch(scratch_bytes_);
      while (std::ssize(lanes_) < budget_.lanes()) {
        lanes_.push_back(std::make_unique<LaneBuffers>(gpu_.context, bytes));
      }
      return;
    } catch (const OutOfMemory& cause) {
      lanes_.clear();
      gpu_.resize_scratch(0);
      if (budget_.shrink()) continue;
      const size_t model = budget_.largest();
      throw OutOfMemory(
          "{}the weights fit, but a batch of {} tokens does not ({}; {} is free); lower "
          "--max-length",
          replicas_[model]->workload.prefix, budget_.capacity(model).tokens, cause.what(),
          format_size(gpu_.context.free_bytes()));
    }
  }
}

DeviceReading GpuLanes::read() const {
  DeviceReading reading = gpu_.machine->read(info());
  reading.busy_seconds = busy_seconds_;
  return reading;
}

std::optional<double> GpuLanes::measure_peak(size_t model) const {
  Replica& replica = *replicas_[model];
  const Context::Scope scope(gpu_.context);
  const std::lock_guard lock(gpu_.mutex);
  return cuda::measure_peak(*gpu_.compute, replica.gemms, replica.workload.precision());
}

void GpuLanes::choose_optimizations() {
  std::vector<CheckOutcome> outcomes(replicas_.size());
  for (size_t model = 0; model < replicas_.size(); ++model) {
    outcomes[model] = choose_optimizations(model);
  }
  // Only now, so that a load that fails leaves no profile.
  const std::string& file = gpu_.machine->platform().profile_file;
  for (size_t model = 0; model < replicas_.size() && !file.empty(); ++model) {
    replicas_[model]->profiler = std::make_unique<Profiler>(*gpu_.compute, file, outcomes[model]);
  }
}

CheckOutcome GpuLanes::choose_optimizations(size_t model) {
  const Stopwatch checking;
  Replica& replica = *replicas_[model];
  const std::string subject = replica.workload.prefix + info().label();
  std::string first_failure;
  std::vector<std::string_view> given_up;
  for (;;) {
    try {
      CheckOutcome outcome = check(model);
      outcome.seconds = checking.seconds();
      outcome.tuned_ranks = replica.gemms.tuned_ranks();
      if (!given_up.empty()) {
        replica.fell_back = true;
        notify_(fmt::format(
            "{}: in the start-up check, {}; it passes, and runs more slowly, without {}", subject,
            first_failure, fmt::join(given_up, ", ")));
      }
      return outcome;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceError& error) {
      if (given_up.empty()) first_failure = error.what();
    }
    const auto* next = std::ranges::find_if(kOptimizations, [&](const NamedOptimization& one) {
      return one.changes_results && replica.optimizations.*one.is_on;
    });
    if (next == kOptimizations.end()) {
      throw CheckFailed(
          model, fmt::format("{}: in the start-up check, {}, and no plainer path passes in {}",
                             subject, first_failure, name_of(replica.workload.precision())));
    }
    replica.optimizations.*next->is_on = false;
    given_up.push_back(next->name);
    replica.gemms.forget_plans();
    prefixes_.clear();
  }
}

// The full batch takes the algorithms that a job will, makes the driver and cuBLASLt load their
// kernels, and finds out now whether memory is left for them.
CheckOutcome GpuLanes::check(size_t model) {
  const Context::Scope scope(gpu_.context);
  const Workload& workload = replicas_[model]->workload;
  const Optimizations& in_use = replicas_[model]->optimizations;
  const StartupCheck& reference = *workload.check;
  Capacity usual = budget_.capacity(model);
  usual.tokens = budget_.batch_tokens(model);
  const TokenBatch full = reference.full_batch(workload.transformer, usual);
  const std::vector<float> of_few = results_of({model, *lanes_.front()}, reference.batch());
  if (in_use.gemm_autotuning) results_of({model, *lanes_.front(), Purpose::kAutotuning}, full);
  const std::vector<float> of_full = results_of({model, *lanes_.back()}, full);
  busy_seconds_ = 0;
  // The check's own prefix says nothing of the memory that a job's will find.
  prefixes_.clear();
  caches_prefixes_ = true;

  const bool approximates =
      in_use.gelu_epilogue && workload.transformer.mlp().activation == Activation::kGelu;
  const Precision precision = workload.precision();
  const CheckOutcome outcome{
      .error = std::max(reference.error(reference.batch(), of_few, precision),
                        reference.error(full, of_full, precision)),
      .bound = reference.bound(precision) * (approximates ? kShareOfBoundForGelu : 1),
      .cpu_seconds = reference.cpu_seconds()};
  require_within(outcome.error, outcome.bound, precision);
  return outcome;
}

std::vector<float> GpuLanes::results_of(Pass pass, const TokenBatch& batch,
                                        const Cancellation& cancellation) {
  std::vector<float> results(result_offset(pass, batch, batch.sequences()));
  run_in_pieces(pass, batch, results, cancellation);
  return results;
}

void GpuLanes::run(size_t model, int lane, const TokenBatch& batch, std::span<float> results,
                   const Cancellation& cancellation) {
  LaneBuffers& buffers = *lanes_[lane];
  const std::lock_guard lock(buffers.mutex);
  const Workload& workload = replicas_[model]->workload;
  try {
    const Context::Scope scope(gpu_.context);
    Pass pass{model, buffers};
    run_in_pieces(pass, batch, results, cancellation);
    if (workload.precision() == Precision::kFp16 && !all_finite(results)) {
      pass.purpose = Purpose::kFp32;
      redo_overflowed_rows(pass, batch, results, cancellation);
    }
    if (!shares_prefixes(workload.transformer)) return;
    redo_spoiled_rows(batch, results, [&](const TokenBatch& row, std::span<float> own) {
      run_in_pieces(pass, row, own, cancellation);
    });
  } catch (const DeviceError& error) {
    throw DeviceError("{}{}: {}", workload.prefix, info().label(), error.what());
  }
}

void GpuLanes::redo_overflowed_rows(Pass pass, const TokenBatch& batch, std::span<float> results,
                                    const Cancellation& cancellation) {
  TokenBatch again;
  std::vector<std::span<float>> destinations;
  for (int s = 0; s < batch.sequences(); ++s) {
    const std::span own =
        results.first(result_offset(pass, batch, s + 1)).subspan(result_offset(pass, batch, s));
    if (all_finite(own)) continue;
    again.append(batch, s, 1);
    destinations.push_back(own);
  }
  if (Replica& replica = *replicas_[pass.model]; !replica.fp32_is_checked) {
    const StartupCheck& reference = *replica.workload.check;
    const std::vector<float> checked = results_of(pass, reference.batch(), cancellation);
    require_within(reference.error(reference.batch(), checked, Precision::kFp32),
                   reference.bound(Precision::kFp32), Precision::kFp32);
    replica.fp32_is_checked = true;
  }
  const std::vector<float> redone = results_of(pass, again, cancellation);
  for (int s = 0; s < again.sequences(); ++s) {
    std::copy_n(&redone[result_offset(pass, again, s)], destinations[s].size(),
                destinations[s].begin());
  }
}

// A batch is one piece unless it grew to keep shared tokens together, or its prefix is not cached,
// or this GPU has less memory than another, or than it had.
void GpuLanes::run_in_pieces(Pass pass, const TokenBatch& batch, std::span<float> results,
                             const Cancellation& cancellation) {
  const Transformer& transformer = replicas_[pass.model]->workload.transformer;
  const auto capacity = [&] {
    const std::lock_guard lock(gpu_.mutex);
    return capacity_for(pass);
  };
  TokenBatch part;
  for (int first = 0; first < batch.sequences();) {
    cancellation.throw_if_requested();
    const std::shared_ptr<const DevicePrefix> prefix = find_prefix(pass, batch);
    pass.prefix = prefix.get();
    const bool uses_cache = prefix != nullptr;
    const int count = sequences_that_fit(transformer, batch, first, capacity(), uses_cache);
    if (count == 0) {
      throw DeviceError("a sequence of {} tokens is longer than the model's limit",
                        batch.length(first));
    }
    const bool whole = count == batch.sequences();
    if (!whole) {
      part = {};
      part.append(batch, first, count);
    }
    const TokenBatch& piece = whole ? batch : part;
    float* destination = &results[result_offset(pass, batch, first)];
    if (run_piece(pass, piece, {transformer, piece, uses_cache}, destination)) first += count;
  }
}

std::shared_ptr<const DevicePrefix> GpuLanes::find_prefix(Pass pass, const TokenBatch& batch) {
  Replica& replica = *replicas_[pass.model];
  const Workload& workload = replica.workload;
  const int tokens = batch.prefix ? static_cast<int>(batch.prefix->size()) : 0;
  if (tokens == 0 || tokens > workload.max_sequence_tokens || pass.purpose == Purpose::kFp32 ||
      !shares_prefixes(workload.transformer)) {
    return nullptr;
  }
  const auto compute = [&]() -> std::shared_ptr<const DevicePrefix> {
    auto made = std::make_shared<DevicePrefix>();
    made->tokens = tokens;
    std::unique_lock lock(gpu_.mutex);
    if (!caches_prefixes_) return nullptr;
    try {
      made->keys_values =
          gpu_.context.allocate(cache_bytes(workload.transformer, workload.precision(), tokens));
    } catch (const OutOfMemory&) {
      stop_caching();
      return nullptr;
    }
    lock.unlock();
    const Pass filling{pass.model, pass.lane, Purpose::kUsual, made.get()};
    return run_piece(filling, {}, BatchLayout(*batch.prefix), nullptr) ? made : nullptr;
  };
  const auto found = replica.prefixes.find(*batch.prefix, compute);
  const std::lock_guard lock(gpu_.mutex);
  if (!caches_prefixes_) return nullptr;
  return prefixes_[{&pass.lane, pass.model}] = found;
}

bool GpuLanes::run_piece(Pass pass, const TokenBatch& batch, const BatchLayout& layout,
                         float* results) {
  LaneBuffers& lane = pass.lane;
  const size_t values = result_offset(pass, batch, batch.sequences());
  try {
    const DeviceBatch uploaded = lay_out(batch, layout, lane.pinned_input.get(), lane.input.get());
    lane.stream.upload(lane.pinned_input.get(), lane.input.get(), uploaded.bytes);
    lane.stream.record(lane.uploaded);
    if (!enqueue(pass, uploaded)) {
      lane.stream.finish();
      return false;
    }
    lane.stream.wait_for(lane.computed);
    if (values > 0)
      lane.stream.download(lane.results.get(), lane.pinned_results.get(), values * sizeof(float));
    lane.stream.finish();
  } catch (...) {
    // The lane's buffers may be reused or freed next, so nothing may be left to touch them.
    const std::lock_guard lock(gpu_.mutex);
    gpu_.compute->drain();
    lane.stream.drain();
    throw;
  }
  busy_seconds_ += lane.computed.seconds_since(lane.started);
  std::copy_n(reinterpret_cast<const float*>(lane.pinned_results.get()), values, results);
  return true;
}

bool GpuLanes::enqueue(Pass pass, const DeviceBatch& batch) {
  const std::lock_guard lock(gpu_.mutex);
  Capacity capacity = capacity_for(pass);
  if (batch.shape.tokens > capacity.tokens || batch.shape.sequences > capacity.sequences ||
      std::ssize(batch.targets) > capacity.targets || (pass.prefix && !caches_prefixes_)) {
    return false;
  }
  Replica& replica = *replicas_[pass.model];
  try {
    DeviceTransformer* weights = replica.weights.get();
    if (pass.purpose == Purpose::kFp32) {
      weights = &replica.in_fp32(notify_);
      scratch_bytes_ = std::max(
          scratch_bytes_, scratch_bytes(replica.workload.transformer, Precision::kFp32, capacity));
    } else if (pass.prefix) {
      capacity.cached_tokens = pass.prefix->tokens;
      scratch_bytes_ = std::max(
          scratch_bytes_,
          scratch_bytes(replica.workload.transformer, replica.workload.precision(), capacity));
    }
    gpu_.resize_scratch(scratch_bytes_);
    gpu_.compute->wait_for(pass.lane.uploaded);
    gpu_.compute->record(pass.lane.started);
    gpu_.compute->dependent_launch = replica.optimizations.dependent_launch;
    if (replica.profiler) replica.profiler->begin_pass();
    weights->enqueue(batch,
                     {replica.optimizations, capacity, gpu_.scratch.get(),
                      pass.purpose == Purpose::kAutotuning ? kAutotuningSeconds : 0,
                      pass.prefix ? pass.prefix->keys_values.get() : nullptr},
                     reinterpret_cast<float*>(pass.lane.results.get()));
    gpu_.compute->record(pass.lane.computed);
    if (replica.profiler) replica.profiler->end_pass();
    return true;
  } catch (const OutOfMemory& cause) {
    make_room(pass, cause);
    return false;
  }
}

size_t GpuLanes::result_offset(Pass pass, const TokenBatch& batch, int sequence) const {
  const Transformer& transformer = replicas_[pass.model]->workload.transformer;
  const size_t row = batch.first_result_row(sequence, transformer.per_token());
  return row * transformer.output_width();
}

Capacity GpuLanes::capacity_for(Pass pass) const {
  return pass.purpose == Purpose::kFp32 ? budget_.least_capacity(pass.model)
                                        : budget_.capacity(pass.model);
}

void GpuLanes::make_room(Pass pass, const OutOfMemory& cause) {
  gpu_.resize_scratch(0);
  if (pass.prefix || !prefixes_.empty()) return stop_caching();
  const std::optional<size_t> shrunk = budget_.shrink_batches();
  scratch_bytes_ = budget_.buffers().scratch;
  if (!shrunk) {
    throw OutOfMemory("{} ({})",
                      pass.purpose != Purpose::kFp32
                          ? "no memory is left for even the smallest batch"
                          : "some rows overflow fp16, and no memory is left to do them in fp32; "
                            "use another --precision",
                      cause.what());
  }
  notify_(fmt::format("{}{} ran out of memory, and goes on with batches of {} tokens",
                      replicas_[*shrunk]->workload.prefix, info().label(),
                      budget_.batch_tokens(*shrunk)));
}

void GpuLanes::stop_caching() {
  caches_prefixes_ = false;
  prefixes_.clear();
  scratch_bytes_ = budget_.buffers().scratch;
  notify_(fmt::format("{} is short of memory, so it computes the instruction with each batch",
                      info().label()));
}

}  // namespace stoker::cuda
