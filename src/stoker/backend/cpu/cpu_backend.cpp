#include "stoker/backend/cpu/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "stoker/backend/cpu/cpu_ops.h"
#include "stoker/backend/cpu/matmul.h"
#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/cpu/weight_loader.h"
#include "stoker/backend/forward/prefix_cache.h"
#include "stoker/backend/shared_tokens.h"
#include "stoker/base/error.h"

namespace stoker::cpu {
namespace {

// Enough to spread the cost of reading the weights; a larger batch only falls out of the cache.
constexpr int kDefaultBatchTokens = kMaxBlockRows;

constexpr int kDefaultScored = 4096;

// A lane makes room for longer ones only when they come: 8,192 tokens take hundreds of megabytes.
constexpr int kUsualLongestSequence = 512;

Precision choose_precision(Precision asked, InstructionSet instruction_set, const Notify& notify) {
  const bool uses_amx = instruction_set == InstructionSet::kAvx512Vnni && has_amx();
  switch (asked) {
    case Precision::kAuto:
      if (instruction_set == InstructionSet::kPortable) return Precision::kFp32;
      return uses_amx ? Precision::kBf16 : Precision::kInt16;
    case Precision::kFp16:
      throw UsageError(
          "--precision fp16 is for GPUs; on a CPU use auto, bf16, int16, int8 or fp32");
    case Precision::kBf16:
      if (instruction_set < InstructionSet::kAvx512) {
        throw UsageError("--precision bf16 needs AVX-512, not {}; use int16",
                         name_of(instruction_set));
      }
      if (!has_amx()) notify("without AMX, --precision int16 is faster than bf16, and more exact");
      return asked;
    default:
      return asked;
  }
}

/// How many rows to multiply at a time. More rows spread the cost of reading the weights; but a
/// matmul's input must stay in the second-level cache while weights and results stream through it.
int choose_block_rows(const Transformer& transformer, Precision precision) {
  const int row_bytes = transformer.hidden_size() * (precision == Precision::kFp32 ? 4 : 2);
  return std::max(96, l2_cache_bytes() / 3 / row_bytes);
}

struct CachedPrefix {
  Arena arena;
  Rows<float> keys_values;
};

/// What the lanes share.
struct LoadedWeights {
  LoadedWeights(const Transformer& source, const Kernels& chosen_kernels, Precision precision,
                Calibration* calibration = nullptr)
      : transformer(source),
        kernels(chosen_kernels),
        block_rows(choose_block_rows(source, precision)),
        weights(source, WeightLoader(chosen_kernels, precision, calibration, arena)) {}

  Transformer transformer;
  const Kernels& kernels;
  int block_rows;
  Arena arena;
  TransformerWeights<Ops> weights;
  mutable PrefixCache<CachedPrefix> prefixes;

  /// For int8: the same transformer in int16, and what that saw of the calibration's batch.
  std::unique_ptr<Calibration> reference_calibration;
  std::unique_ptr<const LoadedWeights> reference;
};

/// A lane's scratch memory.
struct Workspace {
  Workspace(const LoadedWeights& loaded, BatchShape most)
      : activations(loaded.transformer, most, arena),
        ops(loaded.kernels, loaded.transformer, most.tokens + most.cached_tokens, loaded.block_rows,
            arena) {}

  Arena arena;
  Activations<float> activations;
  Ops ops;
};

class CpuLane : public Lane {
 public:
  CpuLane(const LoadedWeights& loaded, int max_tokens, int max_sequences)
      : loaded_(loaded),
        room_{max_tokens, max_sequences, std::min(max_tokens, max_sequences)},
        workspace_(std::make_unique<Workspace>(loaded, room_)) {}

  void run(const ModelBatch& input, const ResultSpan& output,
           const Cancellation& cancellation) override {
    const auto& batch = std::get<TokenBatch>(input);
    const auto results = std::get<std::span<float>>(output);
    const FlushSubnormals flush;
    const bool shares = shares_prefixes(loaded_.transformer);
    if (shares && batch.prefix && !batch.prefix->empty()) find_prefix(*batch.prefix, cancellation);
    const auto run = [&](const TokenBatch& some, std::span<float> own) {
      compute(some, own, cancellation);
    };
    run(batch, results);
    if (shares) redo_spoiled_rows(batch, results, run);
  }

 private:
  void find_prefix(const std::vector<int32_t>& prefix, const Cancellation& cancellation) {
    prefix_ = loaded_.prefixes.find(prefix, [&] {
      const Transformer& transformer = loaded_.transformer;
      const int tokens = std::min<int>(std::ssize(prefix), transformer.max_tokens());
      auto made = std::make_shared<CachedPrefix>();
      made->keys_values = made->arena.rows<float>(tokens * std::ssize(transformer.layers),
                                                  2 * transformer.attention().kv_size());
      run_pass({}, BatchLayout(std::span(prefix).first(tokens)), made->keys_values, cancellation);
      return made;
    });
  }

  void compute(const TokenBatch& batch, std::span<float> results,
               const Cancellation& cancellation) {
    const BatchLayout layout(loaded_.transformer, batch, /*uses_cache=*/true);
    const Rows<float> rows =
        run_pass(batch, layout, prefix_ ? prefix_->keys_values : Rows<float>(), cancellation);
    for (int s = 0; s < rows.count; ++s) {
      std::copy_n(rows[s], rows.width, &results[static_cast<size_t>(s) * rows.width]);
    }
  }

  Rows<float> run_pass(const TokenBatch& batch, const BatchLayout& layout, Rows<float> cache,
                       const Cancellation& cancellation) {
    const BatchShape shape = layout.shape();
    for (const auto size :
         {&BatchShape::tokens, &BatchShape::pooled_tokens, &BatchShape::cached_tokens}) {
      if (shape.*size <= room_.*size) continue;
      room_.*size = shape.*size + shape.*size / 8;
      workspace_.reset();
    }
    if (!workspace_) workspace_ = std::make_unique<Workspace>(loaded_, room_);
    workspace_->ops.bind(batch, layout, cancellation);
    return forward(workspace_->ops, loaded_.weights, loaded_.weights.layers,
                   workspace_->activations, shape, cache);
  }

  const LoadedWeights& loaded_;
  BatchShape room_;
  std::unique_ptr<Workspace> workspace_;
  std::shared_ptr<const CachedPrefix> prefix_;  ///< That of the last batch that had one.
};

std::shared_ptr<const LoadedWeights> load_int8(const Transformer& transformer,
                                               const Kernels& kernels, const TokenBatch& batch) {
  // In these a few tokens have values in the thousands. Those decide each channel's centre and
  // factor, which then spoil every other token.
  if (transformer.has_rms_norm()) {
    throw UsageError("--precision int8 is too inexact for a model with RMSNorm; use auto or int16");
  }
  auto calibration = std::make_unique<Calibration>();
  auto reference = std::make_unique<const LoadedWeights>(transformer, kernels, Precision::kInt16,
                                                         calibration.get());
  std::vector<float> results(static_cast<size_t>(batch.result_rows(transformer.per_token())) *
                             transformer.output_width());
  CpuLane(*reference, batch.tokens(), batch.sequences()).run(batch, results, Cancellation());
  calibration->tokens = batch.tokens();

  auto loaded =
      std::make_shared<LoadedWeights>(transformer, kernels, Precision::kInt8, calibration.get());
  loaded->reference_calibration = std::move(calibration);
  loaded->reference = std::move(reference);
  return loaded;
}

class CpuBackend : public Backend {
 public:
  CpuBackend(std::shared_ptr<const LoadedWeights> loaded, int max_sequence_tokens,
             const BackendOptions& options, InstructionSet instruction_set, Precision precision)
      : loaded_(std::move(loaded)),
        max_sequence_tokens_(max_sequence_tokens),
        instruction_set_(instruction_set) {
    const Transformer& transformer = loaded_->transformer;
    info_.device = "cpu";
    info_.processor = processor_name();
    info_.instruction_set = name_of(instruction_set);
    info_.precision = precision;
    info_.most_lanes = thread_count(options);
    info_.lanes = options.lanes.value_or(info_.most_lanes);
    info_.batch_tokens = options.batch_tokens.value_or(kDefaultBatchTokens);
    info_.batch_size =
        std::min(info_.batch_tokens, options.batch_size.value_or(ceil_div(info_.batch_tokens, 4)));
    // A language model has a sequence for each label, and most of those add no token.
    if (transformer.scores_tokens()) info_.batch_size = options.batch_size.value_or(kDefaultScored);
    info_.shares_prefixes = shares_prefixes(transformer);
    info_.floats = {transformer.output_width(), transformer.per_token()};
    max_tokens_ =
        std::max(info_.batch_tokens, std::min(max_sequence_tokens, kUsualLongestSequence));
  }

  std::unique_ptr<Lane> open_lane(int) const override {
    return std::make_unique<CpuLane>(*loaded_, max_tokens_, info_.batch_size);
  }

  std::unique_ptr<Lane> open_reference_lane() const override {
    if (!loaded_->reference) return nullptr;
    return std::make_unique<CpuLane>(*loaded_->reference, max_tokens_, info_.batch_size);
  }

  std::shared_ptr<const Backend> rearranged(const BackendOptions& options) const override {
    return std::make_shared<CpuBackend>(loaded_, max_sequence_tokens_, options, instruction_set_,
                                        info_.precision);
  }

  std::optional<double> measure_peak() const override {
    return cpu::measure_peak(loaded_->kernels, info_.precision, /*cores=*/info_.most_lanes);
  }

 private:
  std::shared_ptr<const LoadedWeights> loaded_;
  int max_sequence_tokens_;
  InstructionSet instruction_set_;
  int max_tokens_ = 0;
};

}  // namespace

std::shared_ptr<const Backend> make_backend(const Transformer& transformer, int max_sequence_tokens,
                                            const BackendOptions& options, const Notify& notify,
                                            const TokenBatch& calibration) {
  const InstructionSet instruction_set = choose_instruction_set(options.instruction_set);
  const Precision precision = choose_precision(options.precision, instruction_set, notify);
  const FlushSubnormals flush;
  const Kernels& kernels = kernels_for(instruction_set);
  auto loaded = precision == Precision::kInt8
                    ? load_int8(transformer, kernels, calibration)
                    : std::make_shared<const LoadedWeights>(transformer, kernels, precision);
  return std::make_shared<CpuBackend>(std::move(loaded), max_sequence_tokens, options,
                                      instruction_set, precision);
}

}  // namespace stoker::cpu
