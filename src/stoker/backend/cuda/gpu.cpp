#include "stoker/backend/cuda/gpu.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "stoker/backend/cuda/peak.h"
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

/// How many sequences from `first` on fit the capacity; at least one.
int sequences_that_fit(const TokenBatch& batch, int first, Capacity capacity) {
  const auto start = batch.offsets.begin() + first;
  const int by_tokens =
      std::upper_bound(start, batch.offsets.end(), int64_t{*start} + capacity.tokens) - start - 1;
  if (by_tokens == 0) {
    throw DeviceError("a sequence of {} tokens is longer than the model's limit",
                      batch.length(first));
  }
  return std::min(by_tokens, capacity.sequences);
}

size_t image_bytes(const Transformer& transformer) {
  return transformer.image ? transformer.image->bytes() : 0;
}

size_t lane_result_bytes(const Transformer& transformer, Capacity capacity) {
  const int rows = transformer.per_token() ? capacity.tokens : capacity.sequences;
  return sizeof(float) * rows * transformer.output_width();
}

}  // namespace

size_t memory_needed(const Transformer& transformer, Precision precision, const GpuInfo& gpu,
                     const Budget& budget) {
  const Capacity capacity = budget.capacity();
  return bytes_to_load(transformer, precision) + GemmRunner::workspace_bytes(gpu) +
         scratch_bytes(transformer, precision, capacity) +
         budget.lanes() * (device_batch_bytes(capacity, image_bytes(transformer)) +
                           lane_result_bytes(transformer, capacity));
}

/// What one lane has to itself.
struct Gpu::Slot {
  Slot(const Context& context, size_t input_bytes, size_t result_bytes)
      : stream(context),
        uploaded(context),
        started(context, Event::Use::kTiming),
        computed(context, Event::Use::kTiming),
        pinned_input(context.allocate_pinned(input_bytes)),
        pinned_results(context.allocate_pinned(result_bytes)),
        input(context.allocate(input_bytes)),
        results(context.allocate(result_bytes)) {}

  std::mutex mutex;  ///< Two pipelines may open the same lane.
  Stream stream;
  Event uploaded, started, computed;
  Memory pinned_input, pinned_results;
  Memory input, results;
};

Gpu::Gpu(const Machine& machine, const GpuInfo& info, const Cublas& cublas,
         const Workload& workload)
    : workload_(workload),
      shared_(std::make_shared<Shared>(machine, info)),
      budget_(workload.transformer, workload.max_sequence_tokens, workload.options,
              workload.precision, info, workload.optimizations) {
  const Context::Scope scope(shared_->context);
  load_weights(cublas);
  allocate_buffers();
  const CheckOutcome outcome = choose_path();
  if (const std::string& file = machine.platform().profile_file; !file.empty()) {
    shared_->profiler = std::make_unique<Profiler>(*shared_->compute, file, outcome);
  }
}

Gpu::Gpu(const Gpu& other, const Workload& workload)
    : workload_(workload),
      shared_(other.shared_),
      budget_(workload.transformer, workload.max_sequence_tokens, workload.options,
              workload.precision, other.info(), workload.optimizations) {
  const Context::Scope scope(shared_->context);
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->compute->finish();
    allocate_buffers();
  }
  check_path();
}

Gpu::~Gpu() = default;

std::optional<double> Gpu::measure_peak() const {
  const Context::Scope scope(shared_->context);
  const std::lock_guard lock(shared_->mutex);
  return cuda::measure_peak(*shared_->compute, *shared_->gemms, workload_.precision);
}

Budget Gpu::budget() const {
  const std::lock_guard lock(shared_->mutex);
  return budget_;
}

void Gpu::load_weights(const Cublas& cublas) {
  const int64_t needed = bytes_to_load(workload_.transformer, workload_.precision) +
                         GemmRunner::workspace_bytes(info());
  const int64_t allowed =
      memory_allowance(workload_.options, info(), shared_->context.free_bytes());
  shared_->context.limit_memory(allowed);
  try {
    shared_->compute = std::make_unique<Stream>(shared_->context);
    shared_->gemms = std::make_unique<GemmRunner>(cublas, *shared_->compute);
    shared_->weights = load_transformer(workload_.transformer, workload_.precision,
                                        *shared_->compute, *shared_->gemms, workload_.notify);
  } catch (const OutOfMemory&) {
    shared_->gemms.reset();
    const int64_t free = shared_->context.free_bytes();
    throw OutOfMemory("the model needs {} ({} bytes) in {}, and {} ({} bytes) is free{}",
                      format_size(needed), needed, name_of(workload_.precision), format_size(free),
                      free,
                      free > needed ? fmt::format(", of which stoker may use {} (see "
                                                  "--gpu-memory-fraction)",
                                                  format_size(allowed))
                                    : "");
  }
}

void Gpu::allocate_buffers() {
  const Budget wanted = budget_;
  for (;;) {
    try {
      const Capacity capacity = budget_.capacity();
      shared_->weights->reserve(capacity);
      const size_t result_bytes = lane_result_bytes(workload_.transformer, capacity);
      while (lanes() < budget_.lanes()) {
        slots_.push_back(std::make_unique<Slot>(
            shared_->context, device_batch_bytes(capacity, image_bytes(workload_.transformer)),
            result_bytes));
      }
      break;
    } catch (const OutOfMemory& cause) {
      slots_.clear();
      shared_->weights->release();
      if (budget_.shrink()) continue;
      throw OutOfMemory(
          "the weights fit, but a batch of {} tokens does not ({}; {} is free); lower --max-length",
          budget_.capacity().tokens, cause.what(), format_size(shared_->context.free_bytes()));
    }
  }
  if (lanes() == wanted.lanes() && budget_.batch_tokens() == wanted.batch_tokens()) return;
  workload_.notify(fmt::format(
      "{} is short of memory, so it runs with --lanes {} --batch-tokens {} instead of {} and {}",
      info().label(), lanes(), budget_.batch_tokens(), wanted.lanes(), wanted.batch_tokens()));
}

CheckOutcome Gpu::choose_path() {
  const Stopwatch checking;
  Optimizations& in_use = shared_->optimizations;
  in_use = shared_->weights->applicable(workload_.optimizations);
  std::string first_failure;
  std::vector<std::string_view> given_up;
  for (;;) {
    try {
      CheckOutcome outcome = check_path();
      outcome.seconds = checking.seconds();
      outcome.tuned_ranks = shared_->gemms->tuned_ranks();
      shared_->fell_back = !given_up.empty();
      if (shared_->fell_back) {
        workload_.notify(fmt::format(
            "{}: in the start-up check, {}; it passes, and runs more slowly, without {}",
            info().label(), first_failure, fmt::join(given_up, ", ")));
      }
      return outcome;
    } catch (const OutOfMemory&) {
      throw;
    } catch (const DeviceError& error) {
      if (given_up.empty()) first_failure = error.what();
    }
    const auto* next = std::ranges::find_if(kOptimizations, [&](const NamedOptimization& one) {
      return one.changes_results && in_use.*one.is_on;
    });
    if (next == kOptimizations.end()) {
      throw CheckFailed("{}: in the start-up check, {}, and no plainer path passes in {}",
                        info().label(), first_failure, name_of(workload_.precision));
    }
    in_use.*next->is_on = false;
    given_up.push_back(next->name);
    shared_->gemms->forget_plans();
  }
}

// The full batch takes the algorithms that a job will, makes the driver and cuBLASLt load their
// kernels, and finds out now whether memory is left for them.
CheckOutcome Gpu::check_path() {
  const StartupCheck& check = *workload_.check;
  const Optimizations& in_use = shared_->optimizations;
  const TokenBatch full = check.full_batch({budget_.batch_tokens(), budget_.capacity().sequences});
  const std::vector<float> of_few = results_of(*slots_.front(), Pass::kUsual, check.batch());
  if (in_use.gemm_autotuning) results_of(*slots_.front(), Pass::kAutotuning, full);
  const std::vector<float> of_full = results_of(*slots_.back(), Pass::kUsual, full);
  busy_seconds_ = 0;

  const bool approximates =
      in_use.gelu_epilogue && workload_.transformer.activation == Activation::kGelu;
  const Precision precision = workload_.precision;
  const CheckOutcome outcome{
      .error = std::max(check.error(check.batch(), of_few, precision),
                        check.error(full, of_full, precision)),
      .bound = StartupCheck::bound(precision) * (approximates ? kShareOfBoundForGelu : 1),
      .cpu_seconds = check.cpu_seconds()};
  require_within(outcome.error, outcome.bound, precision);
  return outcome;
}

std::vector<float> Gpu::results_of(Slot& slot, Pass pass, const TokenBatch& batch,
                                   const Cancellation& cancellation) {
  std::vector<float> results(result_offset(batch, batch.sequences()));
  run_in_pieces(slot, pass, batch, results, cancellation);
  return results;
}

void Gpu::run(int lane, const TokenBatch& batch, std::span<float> results,
              const Cancellation& cancellation) {
  Slot& slot = *slots_[lane];
  const std::lock_guard lock(slot.mutex);
  try {
    const Context::Scope scope(shared_->context);
    run_in_pieces(slot, Pass::kUsual, batch, results, cancellation);
    if (workload_.precision == Precision::kFp16 && !all_finite(results)) {
      redo_overflowed_rows(slot, batch, results, cancellation);
    }
  } catch (const DeviceError& error) {
    throw DeviceError("{}: {}", info().label(), error.what());
  }
}

void Gpu::redo_overflowed_rows(Slot& slot, const TokenBatch& batch, std::span<float> results,
                               const Cancellation& cancellation) {
  TokenBatch again;
  std::vector<std::span<float>> destinations;
  for (int s = 0; s < batch.sequences(); ++s) {
    const std::span own =
        results.first(result_offset(batch, s + 1)).subspan(result_offset(batch, s));
    if (all_finite(own)) continue;
    again.append(batch, s, 1);
    destinations.push_back(own);
  }
  if (!shared_->fp32_is_checked) {
    const StartupCheck& check = *workload_.check;
    const std::vector<float> checked = results_of(slot, Pass::kFp32, check.batch(), cancellation);
    require_within(check.error(check.batch(), checked, Precision::kFp32),
                   StartupCheck::bound(Precision::kFp32), Precision::kFp32);
    shared_->fp32_is_checked = true;
  }
  const std::vector<float> redone = results_of(slot, Pass::kFp32, again, cancellation);
  for (int s = 0; s < again.sequences(); ++s) {
    std::copy_n(&redone[result_offset(again, s)], destinations[s].size(), destinations[s].begin());
  }
}

// A batch is one piece unless this GPU has less memory than another, or than it had.
void Gpu::run_in_pieces(Slot& slot, Pass pass, const TokenBatch& batch, std::span<float> results,
                        const Cancellation& cancellation) {
  TokenBatch piece;
  for (int first = 0; first < batch.sequences();) {
    cancellation.throw_if_requested();
    const int count = sequences_that_fit(batch, first, capacity_for(pass, budget()));
    const bool whole = count == batch.sequences();
    if (!whole) {
      piece = {};
      piece.append(batch, first, count);
    }
    float* destination = &results[result_offset(batch, first)];
    if (run_piece(slot, pass, whole ? batch : piece, destination)) first += count;
  }
}

bool Gpu::run_piece(Slot& slot, Pass pass, const TokenBatch& batch, float* results) {
  const size_t values = result_offset(batch, batch.sequences());
  try {
    const DeviceBatch uploaded = lay_out(batch, workload_.transformer.embeddings.padding_id,
                                         slot.pinned_input.get(), slot.input.get());
    slot.stream.upload(slot.pinned_input.get(), slot.input.get(), uploaded.bytes);
    slot.stream.record(slot.uploaded);
    if (!enqueue(slot, pass, uploaded)) {
      slot.stream.finish();
      return false;
    }
    slot.stream.wait_for(slot.computed);
    slot.stream.download(slot.results.get(), slot.pinned_results.get(), values * sizeof(float));
    slot.stream.finish();
  } catch (...) {
    // The slot's buffers may be reused or freed next, so nothing may be left to touch them.
    const std::lock_guard lock(shared_->mutex);
    shared_->compute->drain();
    slot.stream.drain();
    throw;
  }
  busy_seconds_ += slot.computed.seconds_since(slot.started);
  std::copy_n(reinterpret_cast<const float*>(slot.pinned_results.get()), values, results);
  return true;
}

bool Gpu::enqueue(Slot& slot, Pass pass, const DeviceBatch& batch) {
  const std::lock_guard lock(shared_->mutex);
  const Capacity capacity = capacity_for(pass, budget_);
  if (batch.tokens > capacity.tokens || batch.sequences > capacity.sequences) return false;
  try {
    DeviceTransformer& weights = weights_for(pass);
    weights.reserve(capacity);
    shared_->compute->wait_for(slot.uploaded);
    shared_->compute->record(slot.started);
    if (shared_->profiler) shared_->profiler->begin_pass();
    weights.enqueue(batch,
                    {shared_->optimizations, pass == Pass::kAutotuning ? kAutotuningSeconds : 0},
                    reinterpret_cast<float*>(slot.results.get()));
    shared_->compute->record(slot.computed);
    if (shared_->profiler) shared_->profiler->end_pass();
    return true;
  } catch (const OutOfMemory& cause) {
    make_room(pass, cause);
    return false;
  }
}

size_t Gpu::result_offset(const TokenBatch& batch, int sequence) const {
  const size_t row = batch.first_result_row(sequence, workload_.transformer.per_token());
  return row * workload_.transformer.output_width();
}

Capacity Gpu::capacity_for(Pass pass, const Budget& budget) {
  return pass == Pass::kFp32 ? budget.least_capacity() : budget.capacity();
}

DeviceTransformer& Gpu::weights_for(Pass pass) {
  if (pass != Pass::kFp32) return *shared_->weights;
  if (!shared_->fp32_weights) {
    shared_->fp32_weights = load_transformer(workload_.transformer, Precision::kFp32,
                                             *shared_->compute, *shared_->gemms, workload_.notify);
    workload_.notify(fmt::format(
        "{}: some rows overflow fp16, and are done again in fp32; if many do, --precision {} is "
        "faster",
        info().label(), info().has_bf16() ? "bf16" : "fp32"));
  }
  return *shared_->fp32_weights;
}

void Gpu::make_room(Pass pass, const OutOfMemory& cause) {
  shared_->compute->finish();
  shared_->weights->release();
  if (shared_->fp32_weights) shared_->fp32_weights->release();
  if (!budget_.shrink_batches()) {
    throw OutOfMemory("{} ({})",
                      pass != Pass::kFp32
                          ? "no memory is left for even the smallest batch"
                          : "some rows overflow fp16, and no memory is left to do them in fp32; "
                            "use another --precision",
                      cause.what());
  }
  workload_.notify(fmt::format("{} ran out of memory, and goes on with batches of {} tokens",
                               info().label(), budget_.batch_tokens()));
}

}  // namespace stoker::cuda
