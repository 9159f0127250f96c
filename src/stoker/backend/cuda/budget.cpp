#include "stoker/backend/cuda/budget.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "stoker/backend/cuda/device_transformer.h"
#include "stoker/base/arithmetic.h"
#include "stoker/base/sizes.h"

namespace stoker::cuda {
namespace {

/// One batch is computed, the next is already queued behind it, and a third is on the host.
constexpr int kDefaultLanes = 3;

/// A whole number of a GEMM's row tiles for each multiprocessor, so that no wave is part empty.
/// It also keeps a batch, which cannot be interrupted, to a fraction of a second on any GPU.
int default_batch_tokens(const GpuInfo& gpu, Precision precision) {
  return gpu.multiprocessors * (precision == Precision::kFp32 ? 64 : 256);
}

/// The largest batch whose activations one kernel leaves in the L2 cache for the next, if that is
/// still large enough to fill the multiprocessors. A quarter of the cache is left for weights.
std::optional<int> batch_tokens_in_l2(const Transformer& transformer, int max_sequence_tokens,
                                      const GpuInfo& gpu) {
  // Attention's step holds hidden, Q, K, V and context; the MLP, hidden and inner.
  const int64_t width = transformer.hidden_size();
  const Attention& attention = transformer.attention();
  const int widest_step =
      std::max(attention.qkv_size() + attention.query_size(), transformer.mlp().gate_up_size());
  const int64_t residual_bytes = transformer.norm_placement == NormPlacement::kPre ? 4 * width : 0;
  const int64_t token_bytes = 2 * (width + widest_step) + residual_bytes;
  for (const int share : {256, 192, 128, 64}) {
    const int tokens = share * gpu.multiprocessors;
    if (tokens >= max_sequence_tokens && tokens * token_bytes <= gpu.l2_cache_bytes * 3 / 4)
      return tokens;
  }
  return std::nullopt;
}

/// Rows shorter than this on average fill a batch's results before its tokens.
constexpr int kShortRowTokens = 8;

/// A language model has a sequence for each label, and most of those add a token or none.
constexpr int kTokensForEachLabel = 2;
constexpr int kMostLabelsForEachToken = 8;
constexpr int kUsualLabelTokens = 4;

/// Any one sequence's targets fit, too.
Capacity with_targets(const Transformer& transformer, int tokens, int sequences) {
  return {tokens, sequences,
          transformer.scores_tokens() ? tokens + kUsualLabelTokens * sequences : 0};
}

/// Below this, smaller batches cost more speed than fewer lanes do.
constexpr int kEfficientTokens = 2048;

}  // namespace

Budget::Budget(std::vector<Workload> workloads, std::optional<int> lanes, const GpuInfo& gpu,
               const Optimizations& optimizations)
    : lanes_(lanes.value_or(kDefaultLanes)), workspace_bytes_(GemmRunner::workspace_bytes(gpu)) {
  for (Workload& workload : workloads) {
    const Transformer& transformer = workload.transformer;
    int tokens = default_batch_tokens(gpu, workload.precision());
    // On an H100 the kernels of such a batch are too short, and it costs MiniLM 14%.
    if (optimizations.l2_batches && gpu.architecture != 90 &&
        workload.precision() != Precision::kFp32) {
      tokens = batch_tokens_in_l2(transformer, workload.max_sequence_tokens, gpu).value_or(tokens);
    }
    // Some of cuBLASLt's kernels count a matrix's values in 32 bits.
    const int widest =
        std::max({transformer.hidden_size(), transformer.attention().qkv_size(),
                  transformer.convolution ? transformer.convolution->linear.inputs() : 0,
                  transformer.mlp().gate_up_size(), transformer.embeddings.patches.inputs()});
    tokens = std::min(workload.options.batch_tokens.value_or(tokens),
                      std::numeric_limits<int>::max() / 2 / widest);
    const int row_tokens = transformer.scores_tokens() ? kTokensForEachLabel : kShortRowTokens;
    int size = workload.options.batch_size.value_or(ceil_div(tokens, row_tokens));
    // Each lane has room for the pixels of this many.
    if (transformer.image) size = std::clamp(tokens / transformer.max_tokens(), 1, size);
    models_.push_back({std::move(workload), tokens, size});
  }
}

Capacity Budget::capacity(size_t model) const {
  const auto& [workload, tokens, size] = models_[model];
  const int64_t for_each_token = workload.transformer.scores_tokens() ? kMostLabelsForEachToken : 1;
  // A text of the greatest length needs room for its questions, or it is computed again for them.
  const int longest = workload.max_sequence_tokens +
                      (workload.transformer.scores_tokens() ? workload.max_sequence_tokens / 4 : 0);
  return with_targets(workload.transformer, std::max(tokens, longest),
                      static_cast<int>(std::min<int64_t>(size, for_each_token * tokens)));
}

Capacity Budget::least_capacity(size_t model) const {
  const Workload& workload = models_[model].workload;
  const int tokens = workload.max_sequence_tokens;
  return with_targets(workload.transformer, tokens,
                      std::min(capacity(model).sequences, ceil_div(tokens, kShortRowTokens)));
}

BufferBytes Budget::buffers_of(size_t model) const {
  const Workload& workload = models_[model].workload;
  const Transformer& transformer = workload.transformer;
  const Capacity most = capacity(model);
  const int result_rows = transformer.per_token() ? most.tokens : most.sequences;
  return {scratch_bytes(transformer, workload.precision(), most),
          device_batch_bytes(most, transformer.image ? transformer.image->bytes() : 0),
          sizeof(float) * result_rows * transformer.output_width()};
}

BufferBytes Budget::buffers() const {
  BufferBytes most;
  for (size_t model = 0; model < models_.size(); ++model) {
    const BufferBytes own = buffers_of(model);
    most = {std::max(most.scratch, own.scratch), std::max(most.input, own.input),
            std::max(most.results, own.results)};
  }
  return most;
}

size_t Budget::memory_needed() const {
  size_t bytes = workspace_bytes_ + buffers().total(lanes_);
  for (const Batches& model : models_) {
    bytes += bytes_to_load(model.workload.transformer, model.workload.precision());
  }
  return bytes;
}

std::vector<size_t> Budget::by_size() const {
  std::vector<size_t> order(models_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t model) { return buffers_of(model).total(lanes_); });
  return order;
}

size_t Budget::largest() const { return by_size().front(); }

std::optional<size_t> Budget::largest_shrinkable() const {
  for (const size_t model : by_size()) {
    if (batch_tokens(model) > models_[model].workload.max_sequence_tokens) return model;
  }
  return std::nullopt;
}

bool Budget::shrink() {
  const std::optional<size_t> model = largest_shrinkable();
  if (lanes_ == 1 || (model && batch_tokens(*model) > kEfficientTokens)) {
    return shrink_batches().has_value();
  }
  --lanes_;
  return true;
}

std::optional<size_t> Budget::shrink_batches() {
  const std::optional<size_t> model = largest_shrinkable();
  if (!model) return std::nullopt;
  auto& [workload, tokens, size] = models_[*model];
  size = ceil_div(capacity(*model).sequences, 2);
  tokens = std::max(tokens / 2, workload.max_sequence_tokens);
  return model;
}

int64_t memory_allowance(const RuntimeOptions& options, const GpuInfo& gpu, int64_t free_bytes) {
  // cuBLASLt loads its kernels into device memory as it comes to need them.
  const int64_t headroom = std::min(256 * kMiB, free_bytes / 8);
  const double fraction = options.gpu_memory_fraction.value_or(1);
  return std::min(free_bytes - headroom, static_cast<int64_t>(fraction * gpu.memory_bytes));
}

}  // namespace stoker::cuda
