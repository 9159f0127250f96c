// Times each of stoker's own CUDA kernels on the first visible GPU, by CUDA events. The GEMMs that
// are cuBLASLt's are timed by STOKER_CUDA_PROFILE. A case is named kernel/precision/shape.
// With --tiny the cases are small enough for the simulated GPU, and their times mean nothing.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "shapes.h"
#include "stoker/backend/cuda/arena.h"
#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/fused_gemm.h"
#include "stoker/backend/cuda/kernels.h"
#include "stoker/backend/cuda/machine.h"
#include "stoker/backend/cuda/transfer.h"
#include "stoker/backend/token_batch.h"

namespace stoker::bench {
namespace {

/// One sequence for the short and one for the long attention kernel of each head size.
constexpr std::array kTinyShapes = {Shape{"short32", 32, 1, 64, 17}, Shape{"long32", 32, 1, 64, 67},
                                    Shape{"short64", 64, 1, 64, 17},
                                    Shape{"long64", 64, 1, 64, 67}};
constexpr int kBatchTokens = 8192;
constexpr int kVocabulary = 1024;
constexpr int kPatchSize = 16;

/// A batch of equal sequences on the GPU, with random operands for it.
class Operands {
 public:
  Operands(const cuda::Stream& stream, const Shape& shape, int sequences)
      : arena_(stream.context()), transfer_(stream, arena_) {
    TokenBatch on_host;
    // As an image, a sequence is the CLS token and one row of patches.
    const size_t pixels = size_t{3} * kPatchSize * kPatchSize * (shape.length - 1);
    for (int s = 0; s < sequences; ++s) on_host.add_image(shape.length, pixels);
    std::ranges::generate(on_host.ids, [&] { return random_() % kVocabulary; });
    batch = transfer_.upload(on_host);

    // As a language model's, a sequence begins with the prefix, and its last token is scored.
    on_host.pixels.clear();
    on_host.prefix = std::make_shared<std::vector<int32_t>>(shape.length / 2);
    on_host.scored.assign(sequences, 1);
    for (int s = 0; s < sequences; ++s) {
      std::ranges::copy(*on_host.prefix, &on_host.ids[on_host.offsets[s]]);
    }
    tree = transfer_.upload(on_host, {Pooling::kLast}, /*causal=*/true);
  }

  template <class T>
  Rows<T> random(int count, int width) {
    std::vector<float> values(static_cast<size_t>(count) * width);
    std::uniform_real_distribution<float> distribution(-1, 1);
    std::ranges::generate(values, [&] { return distribution(random_); });
    return transfer_.upload<T>(cuda::as_tensor(values, count));
  }

  cuda::DeviceBatch batch, tree;

 private:
  cuda::DeviceArena arena_;
  cuda::Transfer transfer_;
  std::minstd_rand random_;
};

/// Queues one kernel, which moves `bytes` or does `flops`.
struct Launch {
  std::function<void()> run;
  double bytes = 0;
  double flops = 0;
};

template <class... Values>
double bytes_of(Rows<Values>... matrices) {
  return (... + (static_cast<double>(matrices.count) * matrices.width * sizeof(Values)));
}

/// Makes each kernel's operands, for values of type T.
template <class T>
class Cases : Operands {
 public:
  Cases(const cuda::Stream& stream, const Shape& shape, int sequences, cuda::FastKernels fast)
      : Operands(stream, shape, sequences),
        shape_(shape),
        kernels_(stream, fast, shape.head_dim()),
        gemm_(stream) {}

  Launch embed_norm() {
    const cuda::EmbedNormArguments<T> a{batch.ids,
                                        batch.positions,
                                        nullptr,
                                        random<T>(kVocabulary, shape_.hidden),
                                        random<T>(shape_.length, shape_.hidden),
                                        random<T>(2, shape_.hidden),
                                        norm_weights(),
                                        hidden()};
    return {[a, this] { kernels_.embed_norm(a); }, 2 * bytes_of(a.hidden)};
  }

  Launch add_norm() {
    const cuda::AddNormArguments<T> a{hidden(), vector(), norm_weights(), hidden()};
    return {[a, this] { kernels_.add_norm(a); }, 3 * bytes_of(a.hidden)};
  }

  Launch residual_norm() {
    const cuda::ResidualNormArguments<T> a{hidden(), vector(), norm_weights(), hidden(),
                                           hidden<float>()};
    return {[a, this] { kernels_.residual_norm(a); }, 2 * bytes_of(a.hidden, a.residual)};
  }

  /// A decoder's, on rows that take a block each.
  Launch residual_norm_wide() {
    const int width = 4 * std::max(shape_.hidden, cuda::kWarpNormWidth / 2);
    const cuda::ResidualNormArguments<T> a{
        random<T>(batch.shape.tokens, width),
        nullptr,
        {random<float>(1, width).data, nullptr, 1e-5F, NormKind::kRms},
        random<T>(batch.shape.tokens, width),
        random<float>(batch.shape.tokens, width)};
    return {[a, this] { kernels_.residual_norm(a); }, 2 * bytes_of(a.hidden, a.residual)};
  }

  Launch gelu() {
    const cuda::ActivateArguments<T> a{intermediate(), nullptr, Activation::kGelu};
    return {[a, this] { kernels_.activate(a); }, 2 * bytes_of(a.values)};
  }

  Launch gate() {
    const cuda::GateArguments<T> a{intermediate(), intermediate(), Activation::kSilu};
    return {[a, this] { kernels_.gate(a); }, 3 * bytes_of(a.values)};
  }

  /// With QK norm.
  Launch rope() {
    const cuda::NormWeights norm{vector(), nullptr, 1e-5F, NormKind::kRms};
    const cuda::RopeArguments<T> a{
        random<T>(batch.shape.tokens, 2 * shape_.hidden),
        {shape_.hidden, shape_.hidden, random<float>(shape_.length, shape_.head_dim()),
         batch.positions, nullptr, norm, norm}};
    return {[a, this] { kernels_.rope(a); }, 2 * bytes_of(a.values)};
  }

  Launch attend() { return attend_with({}, {}, shape_.attention_flops()); }

  /// DeBERTa's attention, whose scores have two more terms.
  Launch attend_distances() {
    const int reach = shape_.length - 1;
    const auto table = [&] {
      return random<T>(2 * reach + 1, shape_.hidden).slice(reach, reach + 1);
    };
    return attend_with(table(), table(), 2 * shape_.attention_flops());
  }

  /// Causal, for the second half of each sequence, which has three eighths of the pairs.
  Launch attend_tree() {
    const cuda::AttentionParams<T> params{
        .heads = shape_.heads, .scale = shape_.attention_scale(), .causal = true};
    const auto run = [this, params, q = hidden(), k = hidden(), v = hidden(), context = hidden()] {
      kernels_.attend(tree.every_token, params, q, k, v, context);
    };
    return {.run = run, .flops = batch.shape.sequences * shape_.attention_flops() * 3 / 8};
  }

  Launch add_logits() {
    const cuda::AddLogitsArguments a{random<float>(tree.shape.pooled_tokens, kVocabulary), 0, 0,
                                     nullptr, score_state()};
    return {[a, this] { kernels_.add_logits(a); }, bytes_of(a.logits)};
  }

  Launch sum_scores() {
    const cuda::SumScoresArguments a{score_state(), tree.target_offsets,
                                     random<float>(tree.shape.sequences, 1)};
    return {[a, this] { kernels_.sum_scores(a); },
            bytes_of(a.state.target_logits, a.state.normalizers, a.scores)};
  }

  /// The MLP's first GEMM, with kHalves = 2 if it has a gate.
  template <Activation kActivation, int kHalves = 1>
  Launch project() {
    const Rows<T> weight = random<T>(kHalves * shape_.intermediate, shape_.hidden);
    const float* bias = random<float>(1, weight.count).data;
    const auto run = [this, weight, bias, x = hidden(), y = intermediate()] {
      require_fused(gemm_.project(x, weight, bias, kActivation, y));
    };
    return {.run = run, .flops = 2.0 * batch.shape.tokens * weight.count * weight.width};
  }

  Launch patchify() {
    const Rows<T> patches = random<T>(batch.shape.tokens, 3 * kPatchSize * kPatchSize);
    const cuda::PatchifyArguments<T> a{batch.pixels, kPatchSize, kPatchSize * (shape_.length - 1),
                                       kPatchSize, patches};
    return {[a, this] { kernels_.patchify(a); }, bytes_of(patches) * (1 + 1.0 / sizeof(T))};
  }

  Launch im2col() {
    const cuda::Im2colArguments<T> a{batch.positions, hidden(),
                                     random<T>(batch.shape.tokens, 3 * shape_.hidden)};
    return {[a, this] { kernels_.im2col(a); }, bytes_of(a.hidden, a.im2col)};
  }

  Launch narrow() {
    const cuda::CopyArguments<float, T> a{hidden<float>(), hidden()};
    return {[a, this] { kernels_.narrow(a); }, bytes_of(a.from, a.to)};
  }

  Launch widen() {
    const cuda::CopyArguments<T, float> a{hidden(), hidden<float>()};
    return {[a, this] { kernels_.widen(a); }, bytes_of(a.from, a.to)};
  }

  Launch gather() {
    const cuda::CopyArguments<T, T> a{hidden(), pooled<T>(), batch.pooled_tokens};
    return {[a, this] { kernels_.gather(a); }, 2 * bytes_of(a.to)};
  }

  Launch pool() {
    const cuda::PoolArguments<T> a{Pooling::kMean, batch.offsets, 0, hidden(), pooled()};
    return {[a, this] { kernels_.pool(a); }, bytes_of(a.hidden, a.pooled)};
  }

  Launch norm() {
    const cuda::NormArguments a{norm_weights(), hidden<float>()};
    return {[a, this] { kernels_.norm(a); }, 2 * bytes_of(a.hidden)};
  }

  Launch normalize() {
    const cuda::NormalizeArguments a{pooled()};
    return {[a, this] { kernels_.normalize(a); }, 2 * bytes_of(a.values)};
  }

 private:
  static void require_fused(bool is_fused) {
    if (!is_fused) throw std::runtime_error("this GPU leaves a GEMM of this shape to cuBLASLt");
  }

  template <class Value = T>
  Rows<Value> hidden() {
    return random<Value>(batch.shape.tokens, shape_.hidden);
  }

  template <class Value = float>
  Rows<Value> pooled() {
    return random<Value>(batch.shape.sequences, shape_.hidden);
  }

  Rows<T> intermediate() { return random<T>(batch.shape.tokens, shape_.intermediate); }
  const float* vector() { return random<float>(1, shape_.hidden).data; }
  cuda::NormWeights norm_weights() { return {vector(), vector(), 1e-5F}; }

  cuda::ScoreState score_state() {
    return {tree.targets.data(), random<float>(tree.shape.sequences, 1),
            random<float>(tree.shape.pooled_tokens, 2)};
  }

  Launch attend_with(Rows<const T> distance_keys, Rows<const T> distance_queries, double flops) {
    const cuda::AttentionParams<T> params{.heads = shape_.heads,
                                          .scale = shape_.attention_scale(),
                                          .distance_keys = distance_keys,
                                          .distance_queries = distance_queries};
    const auto run = [this, params, q = hidden(), k = hidden(), v = hidden(), context = hidden()] {
      kernels_.attend(batch.every_token, params, q, k, v, context);
    };
    return {.run = run, .flops = batch.shape.sequences * flops};
  }

  Shape shape_;
  cuda::Kernels<T> kernels_;
  cuda::FusedGemm<T> gemm_;
};

void time_launches(benchmark::State& state, const cuda::Stream& stream, const Launch& launch,
                   int at_once) {
  const cuda::Event start(stream.context(), cuda::Event::Use::kTiming);
  const cuda::Event end(stream.context(), cuda::Event::Use::kTiming);
  while (state.KeepRunningBatch(at_once)) {
    stream.record(start);
    for (int i = 0; i < at_once; ++i) launch.run();
    stream.record(end);
    stream.finish();
    state.SetIterationTime(end.seconds_since(start));
  }
  if (launch.flops > 0) {
    report_flops(state, launch.flops);
  } else {
    report_bytes(state, launch.bytes);
  }
}

template <class T>
void add_cases(const cuda::Stream& stream, const Shape& shape, bool is_tiny) {
  using Make = Launch (Cases<T>::*)();
  const auto add = [&](std::string_view name, Make make, cuda::FastKernels fast = {}) {
    const auto run = [&stream, shape, is_tiny, make, fast](benchmark::State& state) {
      Cases<T> cases(stream, shape, is_tiny ? 1 : kBatchTokens / shape.length, fast);
      // Several launches at once, so that each is queued while the one before it runs.
      time_launches(state, stream, (cases.*make)(), is_tiny ? 1 : 32);
    };
    const std::string full_name = fmt::format("{}/{}/{}", name, cuda::kTypeName<T>, shape.name);
    benchmark::RegisterBenchmark(full_name.c_str(), run)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  };
  // Only 16-bit values have fast kernels.
  const auto add_both = [&](const std::string& name, Make make, cuda::FastKernels fast) {
    if (sizeof(T) == 2) add(name, make, fast);
    add(name + "_plain", make);
  };
  add_both("embed_norm", &Cases<T>::embed_norm, {.embed_norm = true});
  add_both("add_norm", &Cases<T>::add_norm, {.add_norm = true});
  add_both("residual_norm", &Cases<T>::residual_norm, {.residual_norm = true});
  add_both("residual_norm_wide", &Cases<T>::residual_norm_wide, {.residual_norm = true});
  add_both("gelu", &Cases<T>::gelu, {.gelu = true});
  add_both("gate", &Cases<T>::gate, {.gate = true});
  add_both("rope", &Cases<T>::rope, {.rope = true});
  add_both("attend", &Cases<T>::attend, {.attention = true});
  add_both("attend_tree", &Cases<T>::attend_tree, {.attention = true});
  if (shape.head_dim() == 64) {
    add_both("attend_distances", &Cases<T>::attend_distances, {.distance_attention = true});
  }
  if (cuda::FusedGemm<T>(stream).exists()) {
    add("attend_without_wgmma", &Cases<T>::attend, {.attention = true, .wgmma = false});
    add("gemm_bias", &Cases<T>::template project<Activation::kIdentity>);
    add("gemm_gelu", &Cases<T>::template project<Activation::kGelu>);
    add("gemm_gated_silu", &Cases<T>::template project<Activation::kSilu, 2>);
  }
  add("patchify", &Cases<T>::patchify);
  add("im2col", &Cases<T>::im2col);
  add("narrow", &Cases<T>::narrow);
  add("widen", &Cases<T>::widen);
  add("gather", &Cases<T>::gather);
  add("pool", &Cases<T>::pool);
  if (std::is_same_v<T, float>) {
    add("norm", &Cases<T>::norm);
    add("normalize", &Cases<T>::normalize);
    add("add_logits", &Cases<T>::add_logits);
    add("sum_scores", &Cases<T>::sum_scores);
  }
}

size_t run_cases(bool is_tiny) {
  const cuda::Machine machine;
  const cuda::GpuInfo& gpu = machine.gpus().front();
  const cuda::Context context(machine, gpu);
  const cuda::Context::Scope scope(context);
  const cuda::Stream stream(context);
  benchmark::AddCustomContext("gpu", gpu.name);
  for (const Shape& shape : is_tiny ? std::span<const Shape>(kTinyShapes) : kShapes) {
    add_cases<cuda::Fp16>(stream, shape, is_tiny);
    if (gpu.has_bf16()) add_cases<cuda::Bf16>(stream, shape, is_tiny);
    add_cases<float>(stream, shape, is_tiny);
  }
  return benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const bool is_tiny = argc == 2 && std::string_view(argv[1]) == "--tiny";
  if (!is_tiny && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    return stoker::bench::run_cases(is_tiny) > 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
