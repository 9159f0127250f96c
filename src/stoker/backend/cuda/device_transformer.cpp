#include "stoker/backend/cuda/device_transformer.h"

#include <algorithm>
#include <type_traits>

#include "stoker/backend/cuda/kernels.h"
#include "stoker/backend/cuda/weight_loader.h"

namespace stoker::cuda {
namespace {

template <class T>
size_t weight_bytes(const Transformer& transformer) {
  ByteCounter counter;
  const TransformerWeights<Ops<T>> unused(transformer, WeightLoader<T, ByteCounter>(counter));
  return counter.bytes;
}

template <class T>
TransformerWeights<Ops<T>> upload_weights(const Transformer& transformer, const Stream& stream,
                                          DeviceArena& arena) {
  Transfer transfer(stream, arena);
  TransformerWeights<Ops<T>> weights(transformer, WeightLoader<T, Transfer>(transfer));
  stream.finish();
  return weights;
}

/// A block of logits of this size takes 16 MB, and has a GEMM's tile for about each of an H100's
/// multiprocessors.
constexpr int kLogitRows = 1024;
constexpr int kLogitColumns = 4096;

/// As `forward` takes it.
template <class T>
Rows<T> cache_rows(std::byte* block, const Transformer& transformer, int tokens) {
  const int width = 2 * transformer.attention().kv_size();
  return {reinterpret_cast<T*>(block), tokens * static_cast<int>(transformer.layers.size()), width,
          width};
}

/// The matrices of a forward pass, laid out in one block of memory. With no block, it only counts.
template <class T>
struct Scratch {
  Scratch(std::byte* block, const Transformer& transformer, Capacity capacity)
      : start(block),
        max_tokens(capacity.tokens),
        activations(transformer,
                    {capacity.tokens, capacity.sequences,
                     transformer.scores_tokens() ? capacity.tokens : capacity.sequences,
                     capacity.cached_tokens},
                    *this),
        gemm_out(rows<T>(capacity.tokens, transformer.hidden_size())),
        inner(rows<T>(capacity.tokens, transformer.mlp().gate_up_size())) {
    if (transformer.image) {
      patches = rows<T>(capacity.tokens, transformer.embeddings.patches.inputs());
    }
    if (transformer.scores_tokens()) {
      logits = rows<float>(std::min(kLogitRows, round_up(ceil_div(capacity.tokens, 4), 16)),
                           std::min(kLogitColumns, transformer.lm_head.outputs()));
      target_logits = rows<float>(capacity.targets, 1);
      normalizers = rows<float>(capacity.tokens, 2);
    }
  }

  /// As DeviceArena's, with room for the extra rows that a GEMM computes.
  template <class U>
  Rows<U> rows(int count, int width) {
    U* data = start != nullptr ? reinterpret_cast<U*>(start + bytes) : nullptr;
    bytes += DeviceArena::bytes_for<U>(std::max(count, gemm_rows(count, max_tokens)), width);
    return {data, count, width, round_up(width, kPackValues)};
  }

  std::byte* start;
  size_t bytes = 0;
  int max_tokens;
  Activations<T> activations;
  Rows<T> gemm_out;
  Rows<T> inner;
  Rows<T> patches;
  Rows<float> logits, target_logits, normalizers;
};

template <class T>
class TypedTransformer : public DeviceTransformer {
 public:
  TypedTransformer(const Transformer& transformer, const Stream& stream, GemmRunner& gemms,
                   FastKernels fast, bool passed_self_check)
      : transformer_(transformer),
        stream_(stream),
        gemms_(gemms),
        fused_gemm_(stream),
        passed_self_check_(passed_self_check),
        has_fast_kernels_(fast != FastKernels{}),
        kernels_(stream, fast, transformer.attention().head_dim),
        plain_kernels_(stream),
        head_kernels_(stream),
        arena_(stream.context(), weight_bytes<T>(transformer)),
        weights_(upload_weights<T>(transformer, stream, arena_)) {}

  void enqueue(const DeviceBatch& batch, PassOptions options, float* results) override {
    const Optimizations optimizations = applicable(options.optimizations);
    const Scratch<T> scratch(options.scratch, transformer_, options.capacity);
    Ops<T> ops{optimizations.fast_kernels ? kernels_ : plain_kernels_,
               head_kernels_,
               gemms_,
               optimizations.fused_gemm ? &fused_gemm_ : nullptr,
               optimizations,
               options.autotuning_seconds,
               batch,
               scratch.gemm_out,
               scratch.inner,
               scratch.patches,
               scratch.logits,
               scratch.target_logits,
               scratch.normalizers};
    const Rows<float> rows =
        forward(ops, weights_, weights_.layers, scratch.activations, batch.shape,
                cache_rows<T>(options.cache, transformer_, options.capacity.cached_tokens));
    if (rows.count > 0) head_kernels_.gather({rows, {results, rows.count, rows.width, rows.width}});
  }

  Optimizations applicable(Optimizations wanted) const override {
    // Of the 16-bit bound, bf16's rounding leaves no room for another form of GELU.
    const bool takes_tanh_form =
        transformer_.mlp().activation == Activation::kGeluTanh
            ? !std::is_same_v<T, float>
            : transformer_.mlp().activation == Activation::kGelu && std::is_same_v<T, Fp16>;
    wanted.gelu_epilogue &= wanted.bias_epilogue && takes_tanh_form && !transformer_.mlp().gate;
    wanted.beta_residual &= transformer_.norm_placement == NormPlacement::kPost;
    wanted.dependent_launch &= stream_.context().gpu().is_hopper();
    wanted.fused_gemm &= fused_gemm_.exists();
    // The fused GEMM has the model's own form of GELU.
    const Linear& up = transformer_.mlp().up;
    wanted.gelu_epilogue &= !wanted.fused_gemm || !fused_gemm_.suits(up.inputs(), up.outputs());
    wanted.fast_kernels &= has_fast_kernels_;
    return wanted;
  }

  bool passed_self_check() const override { return passed_self_check_; }

 private:
  const Transformer& transformer_;
  const Stream& stream_;
  GemmRunner& gemms_;
  FusedGemm<T> fused_gemm_;
  bool passed_self_check_;
  bool has_fast_kernels_;
  Kernels<T> kernels_;
  Kernels<T> plain_kernels_;
  Kernels<float> head_kernels_;
  DeviceArena arena_;
  TransformerWeights<Ops<T>> weights_;
};

template <class T>
std::unique_ptr<DeviceTransformer> load_sixteen_bit(const Transformer& transformer,
                                                    const Stream& stream, GemmRunner& gemms,
                                                    const Notify& notify) {
  const KernelShape shape = KernelShape::of(transformer);
  const FastKernels fast = check_fast_kernels<T>(stream, shape, notify);
  return std::make_unique<TypedTransformer<T>>(transformer, stream, gemms, fast,
                                               fast == FastKernels::for_shape(shape));
}

}  // namespace

size_t bytes_to_load(const Transformer& transformer, Precision precision) {
  return Transfer::kStagingBytes + (precision == Precision::kFp32
                                        ? weight_bytes<float>(transformer)
                                        : weight_bytes<Fp16>(transformer));
}

size_t scratch_bytes(const Transformer& transformer, Precision precision, Capacity capacity) {
  return precision == Precision::kFp32 ? Scratch<float>(nullptr, transformer, capacity).bytes
                                       : Scratch<Fp16>(nullptr, transformer, capacity).bytes;
}

size_t cache_bytes(const Transformer& transformer, Precision precision, int tokens) {
  const Rows<float> rows = cache_rows<float>(nullptr, transformer, tokens);
  return (precision == Precision::kFp32 ? sizeof(float) : sizeof(Fp16)) * rows.count * rows.stride;
}

std::unique_ptr<DeviceTransformer> load_transformer(const Transformer& transformer,
                                                    Precision precision, const Stream& stream,
                                                    GemmRunner& gemms, const Notify& notify) {
  if (precision == Precision::kFp16)
    return load_sixteen_bit<Fp16>(transformer, stream, gemms, notify);
  if (precision == Precision::kBf16)
    return load_sixteen_bit<Bf16>(transformer, stream, gemms, notify);
  // In fp32 the GEMMs take nearly all of the time, and the plain kernels serve.
  return std::make_unique<TypedTransformer<float>>(transformer, stream, gemms, FastKernels{}, true);
}

}  // namespace stoker::cuda
