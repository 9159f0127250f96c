#include "stoker/backend/cuda/engine.h"

#include <optional>
#include <utility>

#include "stoker/backend/cuda/self_check.h"
#include "stoker/backend/cuda/weight_loader.h"

namespace stoker::cuda {
namespace {

template <class T>
size_t weight_bytes(const Network& network) {
  ByteCounter counter;
  const EncoderWeights<Ops<T>> unused(network, WeightLoader<T, ByteCounter>(counter));
  return counter.bytes;
}

template <class T>
EncoderWeights<Ops<T>> upload_weights(const Network& network, const Stream& stream,
                                      DeviceArena& arena) {
  Transfer transfer(stream, arena);
  EncoderWeights<Ops<T>> weights(network, WeightLoader<T, Transfer>(transfer));
  stream.finish();
  return weights;
}

/// Stands in for a DeviceArena, to learn how much memory its matrices will take.
struct CountingArena {
  size_t bytes = 0;

  template <class T>
  Rows<T> rows(int count, int width) {
    bytes += DeviceArena::bytes_for<T>(count, width);
    return {nullptr, count, width, width};
  }
};

/// The working set of a forward pass.
template <class T, class Arena = DeviceArena>
struct Scratch {
  Scratch(Arena memory, const Network& network, Capacity largest)
      : capacity(largest),
        arena(std::move(memory)),
        activations(network, capacity.tokens, capacity.sequences, *this),
        product(rows<T>(capacity.tokens, network.hidden_width())),
        inner(rows<T>(capacity.tokens, network.inner_width())) {
    if (network.image) patches = rows<T>(capacity.tokens, network.embeddings.patches.inputs());
  }

  /// With room for the extra rows that a product computes.
  template <class U>
  Rows<U> rows(int count, int width) {
    return arena.template rows<U>(gemm_rows(count, capacity.tokens), width).slice(0, count);
  }

  Capacity capacity;
  Arena arena;
  Activations<T> activations;
  Rows<T> product;
  Rows<T> inner;
  Rows<T> patches;
};

template <class T>
class TypedEngine : public Engine {
 public:
  TypedEngine(const Network& network, const Stream& stream, GemmRunner& gemms, FastKernels fast,
              bool passed_self_check)
      : network_(network),
        stream_(stream),
        context_(stream.context()),
        gemms_(gemms),
        passed_self_check_(passed_self_check),
        has_fast_kernels_(fast != FastKernels{}),
        kernels_(stream, fast, network.head_width()),
        plain_kernels_(stream),
        head_kernels_(stream),
        arena_(context_, weight_bytes<T>(network)),
        weights_(upload_weights<T>(network, stream, arena_)) {}

  void reserve(Capacity capacity) override {
    if (scratch_ && scratch_->capacity == capacity) return;
    if (scratch_) stream_.finish();
    scratch_.emplace(DeviceArena(context_), network_, capacity);
  }

  void release() override { scratch_.reset(); }

  void enqueue(const DeviceBatch& batch, PassOptions options, float* results) override {
    const Optimizations optimizations = applicable(options.optimizations);
    Ops<T> ops{optimizations.fast_kernels ? kernels_ : plain_kernels_,
               head_kernels_,
               gemms_,
               optimizations,
               options.autotuning_seconds,
               batch,
               scratch_->product,
               scratch_->inner,
               scratch_->patches};
    const Rows<float> rows = run_encoder(ops, weights_, weights_.layers, scratch_->activations,
                                         batch.tokens, batch.sequences);
    head_kernels_.gather({rows, {results, rows.count, rows.width, rows.width}});
  }

  Optimizations applicable(Optimizations wanted) const override {
    // Of the 16-bit bound, bf16's rounding leaves no room for another form of GELU.
    const bool takes_tanh_form =
        network_.activation == Activation::kGeluTanh
            ? !std::is_same_v<T, float>
            : network_.activation == Activation::kGelu && std::is_same_v<T, Fp16>;
    wanted.gelu_epilogue &=
        wanted.bias_epilogue && takes_tanh_form && !network_.layers.front().gate.weight;
    wanted.beta_residual &= !network_.pre_norm;
    wanted.fast_kernels &= has_fast_kernels_;
    return wanted;
  }

  bool passed_self_check() const override { return passed_self_check_; }

 private:
  const Network& network_;
  const Stream& stream_;
  const Context& context_;
  GemmRunner& gemms_;
  bool passed_self_check_;
  bool has_fast_kernels_;
  Kernels<T> kernels_;
  Kernels<T> plain_kernels_;
  Kernels<float> head_kernels_;
  DeviceArena arena_;
  EncoderWeights<Ops<T>> weights_;
  std::optional<Scratch<T>> scratch_;
};

template <class T>
std::unique_ptr<Engine> load_sixteen_bit(const Network& network, const Stream& stream,
                                         GemmRunner& gemms, const Notify& notify) {
  const KernelShape shape = KernelShape::of(network);
  const FastKernels fast = check_fast_kernels<T>(stream, shape, notify);
  return std::make_unique<TypedEngine<T>>(network, stream, gemms, fast,
                                          fast == FastKernels::for_shape(shape));
}

}  // namespace

size_t engine_bytes(const Network& network, Precision precision) {
  return Transfer::kStagingBytes + (precision == Precision::kFp32 ? weight_bytes<float>(network)
                                                                  : weight_bytes<Fp16>(network));
}

size_t scratch_bytes(const Network& network, Precision precision, Capacity capacity) {
  return precision == Precision::kFp32
             ? Scratch<float, CountingArena>({}, network, capacity).arena.bytes
             : Scratch<Fp16, CountingArena>({}, network, capacity).arena.bytes;
}

std::unique_ptr<Engine> load_engine(const Network& network, Precision precision,
                                    const Stream& stream, GemmRunner& gemms, const Notify& notify) {
  if (precision == Precision::kFp16) return load_sixteen_bit<Fp16>(network, stream, gemms, notify);
  if (precision == Precision::kBf16) return load_sixteen_bit<Bf16>(network, stream, gemms, notify);
  // In fp32 the products take nearly all of the time, and the plain kernels serve.
  return std::make_unique<TypedEngine<float>>(network, stream, gemms, FastKernels{}, true);
}

}  // namespace stoker::cuda
