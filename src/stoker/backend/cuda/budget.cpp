#include "stoker/backend/cuda/budget.h"

#include <algorithm>
#include <limits>
#include <optional>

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
  const int64_t token_bytes = 2 * std::max(5 * width, width + transformer.gate_up_size()) +
                              (transformer.pre_norm ? 4 * width : 0);
  for (const int share : {256, 192, 128, 64}) {
    const int tokens = share * gpu.multiprocessors;
    if (tokens >= max_sequence_tokens && tokens * token_bytes <= gpu.l2_cache_bytes * 3 / 4)
      return tokens;
  }
  return std::nullopt;
}

/// Rows shorter than this on average fill a batch's results before its tokens.
constexpr int kShortRowTokens = 8;

/// Below this, smaller batches cost more speed than fewer lanes do.
constexpr int kEfficientTokens = 2048;

}  // namespace

Budget::Budget(const Transformer& transformer, int max_sequence_tokens,
               const BackendOptions& options, Precision precision, const GpuInfo& gpu,
               const Optimizations& optimizations)
    : max_sequence_tokens_(max_sequence_tokens), lanes_(options.lanes.value_or(kDefaultLanes)) {
  int tokens = default_batch_tokens(gpu, precision);
  if (optimizations.l2_batches && precision != Precision::kFp32) {
    tokens = batch_tokens_in_l2(transformer, max_sequence_tokens, gpu).value_or(tokens);
  }
  // Some of cuBLASLt's kernels count a matrix's values in 32 bits.
  const int widest = std::max({3 * transformer.hidden_size(), transformer.gate_up_size(),
                               transformer.embeddings.patches.inputs()});
  batch_tokens_ =
      std::min(options.batch_tokens.value_or(tokens), std::numeric_limits<int>::max() / 2 / widest);
  batch_size_ = options.batch_size.value_or(ceil_div(batch_tokens_, kShortRowTokens));
  // Each lane has room for the pixels of this many.
  if (transformer.image)
    batch_size_ = std::clamp(batch_tokens_ / transformer.max_tokens(), 1, batch_size_);
}

Capacity Budget::capacity() const {
  return {std::max(batch_tokens_, max_sequence_tokens_), std::min(batch_size_, batch_tokens_)};
}

Capacity Budget::least_capacity() const {
  return {max_sequence_tokens_,
          std::min(capacity().sequences, ceil_div(max_sequence_tokens_, kShortRowTokens))};
}

bool Budget::shrink() {
  if (batch_tokens_ > kEfficientTokens && shrink_batches()) return true;
  if (lanes_ == 1) return shrink_batches();
  --lanes_;
  return true;
}

bool Budget::shrink_batches() {
  if (batch_tokens_ <= max_sequence_tokens_) return false;
  batch_size_ = ceil_div(capacity().sequences, 2);
  batch_tokens_ = std::max(batch_tokens_ / 2, max_sequence_tokens_);
  return true;
}

int64_t memory_allowance(const BackendOptions& options, const GpuInfo& gpu, int64_t free_bytes) {
  // cuBLASLt loads its kernels into device memory as it comes to need them.
  const int64_t headroom = std::min(256 * kMiB, free_bytes / 8);
  const double fraction = options.gpu_memory_fraction.value_or(1);
  return std::min(free_bytes - headroom, static_cast<int64_t>(fraction * gpu.memory_bytes));
}

}  // namespace stoker::cuda
