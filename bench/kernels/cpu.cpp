// Times each CPU kernel on one core, in every instruction set that this processor has.
// A case is named kernel/instruction set/[precision/]shape.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "shapes.h"
#include "stoker/backend/cpu/arena.h"
#include "stoker/backend/cpu/kernels.h"
#include "stoker/backend/cpu/matmul.h"
#include "stoker/backend/cpu/processor.h"
#include "stoker/image/convolve.h"

namespace stoker::bench {
namespace {

using benchmark::State;

/// The rows that a lane takes through a layer at a time.
constexpr int kRows = cpu::kMaxBlockRows;

/// Random operands, and the floating-point mode of a lane.
class Operands {
 public:
  Rows<float> random(int count, int width) {
    const Rows<float> rows = arena.rows<float>(count, width);
    std::uniform_real_distribution<float> values(-1, 1);
    for (int row = 0; row < count; ++row) {
      std::generate_n(rows[row], width, [&] { return values(random_); });
    }
    return rows;
  }

  cpu::Arena arena;

 private:
  cpu::FlushSubnormals flush_;
  std::minstd_rand random_;
};

struct Projection {
  const char* name;
  int inputs;
  int outputs;
  Activation activation;
  cpu::Merge merge;
};

void matmul(State& state, const cpu::Kernels& kernels, Precision precision, Projection p) {
  Operands data;
  const auto linear = make_matmul(kernels, precision, data.random(p.outputs, p.inputs),
                                  data.random(1, p.outputs).data, data.arena);
  cpu::Operand x(data.arena, p.inputs);
  linear->load(data.random(kRows, p.inputs), x);
  const Rows<float> out = data.random(kRows, p.outputs);
  const auto multiply = [&] { linear->multiply(x, p.activation, p.merge, out); };
  if (precision == Precision::kBf16) multiply();  // oneDNN generates its code in the first call.
  for ([[maybe_unused]] auto _ : state) multiply();
  report_flops(state, 2.0 * kRows * p.inputs * p.outputs);
}

void pack_inputs(State& state, const cpu::Kernels& kernels, const cpu::MatmulKernels& format,
                 Shape shape) {
  Operands data;
  const Rows<float> x = data.random(kRows, shape.hidden);
  const cpu::Operand packed(data.arena, x.width);
  // Only int8 is smoothed.
  const bool is_smoothed = &format == &kernels.int8;
  const float* centres = is_smoothed ? data.random(1, x.width).data : nullptr;
  const float* factors = is_smoothed ? data.random(1, x.width).data : nullptr;
  for ([[maybe_unused]] auto _ : state) {
    format.pack_inputs(x, {centres, factors}, packed.words, packed.quantizations);
  }
  report_bytes(state, (4 + 4.0 / format.values_per_word) * kRows * x.width);
}

void quantize_weights(State& state, const cpu::MatmulKernels& format, Shape shape) {
  Operands data;
  const Rows<float> weights = data.random(shape.hidden, shape.hidden);
  uint32_t* words = data.arena.rows<uint32_t>(1, weights.width).data;
  for ([[maybe_unused]] auto _ : state) {
    for (int row = 0; row < weights.count; ++row) {
      format.quantize_weights(weights[row], weights.width, words);
    }
  }
  report_bytes(state, (4 + 4.0 / format.values_per_word) * weights.count * weights.width);
}

void round_to_bf16(State& state, const cpu::Kernels& kernels, Shape shape) {
  Operands data;
  const Rows<float> x = data.random(kRows, shape.hidden);
  const Rows<uint16_t> out = data.arena.rows<uint16_t>(kRows, x.width);
  for ([[maybe_unused]] auto _ : state) kernels.round_to_bf16(x, out);
  report_bytes(state, 6.0 * kRows * x.width);
}

void apply_epilogue(State& state, const cpu::Kernels& kernels, Shape shape) {
  Operands data;
  const Rows<const float> acc = data.random(kRows, shape.intermediate);
  const Rows<float> out = data.random(kRows, acc.width);
  const cpu::Epilogue epilogue{data.random(1, acc.width).data, Activation::kGelu};
  for ([[maybe_unused]] auto _ : state) kernels.apply_epilogue(acc, epilogue, out);
  report_bytes(state, 8.0 * kRows * acc.width);
}

void attend(State& state, const cpu::Kernels& kernels, Shape shape) {
  Operands data;
  const auto tokens = [&] { return data.random(shape.length, shape.hidden); };
  const size_t scratch = cpu::attention_scratch_floats(shape.length, shape.head_dim());
  const cpu::AttentionParams params{.heads = shape.heads, .scale = shape.attention_scale()};
  const cpu::AttentionProblem problem{
      tokens(),       tokens(), tokens(),
      tokens(),
      /*position=*/0, params,   data.arena.allocate<float>(scratch)};
  for ([[maybe_unused]] auto _ : state) kernels.attend(problem);
  report_flops(state, shape.attention_flops());
}

void norm(State& state, const cpu::Kernels& kernels, Shape shape) {
  Operands data;
  const Rows<float> x = data.random(kRows, shape.hidden);
  const cpu::NormWeights weights{data.random(1, x.width).data, data.random(1, x.width).data, 1e-5F};
  for ([[maybe_unused]] auto _ : state) kernels.norm(weights, x, x);
  report_bytes(state, 8.0 * kRows * x.width);
}

/// With QK norm.
void rope(State& state, const cpu::Kernels& kernels, Shape shape) {
  Operands data;
  const Rows<float> x = data.random(kRows, shape.hidden);
  const int width = shape.head_dim();
  const cpu::NormWeights weights{data.random(1, width).data, nullptr, 1e-5F, NormKind::kRms};
  const float* turn = data.random(1, width).data;
  for ([[maybe_unused]] auto _ : state) {
    for (int row = 0; row < x.count; ++row)
      kernels.rope(weights, turn, {x[row], shape.heads, width, width});
  }
  report_bytes(state, 8.0 * kRows * x.width);
}

/// One pass of a resize: the rows of a 1024 × 768 photograph, down to ViT's 224.
void convolve(State& state, InstructionSet set, Filter filter) {
  constexpr size_t kWidth = 1024;
  constexpr int kHeight = 768;
  constexpr int kResized = 224;
  std::vector<image::Pixel> source(kWidth * kHeight);
  std::vector<image::Pixel> out(kWidth * kResized);
  std::ranges::generate(source, std::minstd_rand());
  const image::Taps taps = image::make_taps({kHeight, kResized, kResized}, filter);
  const image::Convolve kernel = image::convolve_for(set);
  for ([[maybe_unused]] auto _ : state) {
    kernel({.pixels = source.data(), .stride = kWidth, .length = kWidth}, taps, {0, kResized},
           out.data());
  }
  report_bytes(state, sizeof(image::Pixel) * (source.size() + out.size()));
}

template <class Case, class... Arguments>
void add(const std::string& name, Case run, Arguments... arguments) {
  benchmark::RegisterBenchmark(name.c_str(), run, arguments...)->Unit(benchmark::kMicrosecond);
}

void add_matmuls(const std::string& variant, const cpu::Kernels& kernels, Precision precision) {
  // ViT's matmuls are DistilBERT's.
  for (const Shape& shape : {kShapes[0], kShapes[1]}) {
    const int hidden = shape.hidden;
    for (const Projection& projection :
         {Projection{"qkv", hidden, 3 * hidden, Activation::kIdentity, cpu::Merge::kReplace},
          Projection{"out", hidden, hidden, Activation::kIdentity, cpu::Merge::kAdd},
          Projection{"up", hidden, shape.intermediate, Activation::kGelu, cpu::Merge::kReplace},
          Projection{"down", shape.intermediate, hidden, Activation::kIdentity,
                     cpu::Merge::kAdd}}) {
      add(fmt::format("matmul/{}/{}/{}_{}", variant, name_of(precision), shape.name,
                      projection.name),
          matmul, std::cref(kernels), precision, projection);
    }
  }
}

void add_format(const std::string& variant, const cpu::Kernels& kernels, Precision precision,
                const cpu::MatmulKernels& format) {
  add_matmuls(variant, kernels, precision);
  for (const Shape& shape : {kShapes[0], kShapes[1]}) {
    const std::string rest = fmt::format("/{}/{}/{}", variant, name_of(precision), shape.name);
    add("pack_inputs" + rest, pack_inputs, std::cref(kernels), std::cref(format), shape);
    add("quantize_weights" + rest, quantize_weights, std::cref(format), shape);
  }
}

void add_cases(InstructionSet set) {
  const std::string variant(name_of(set));
  const cpu::Kernels& kernels = cpu::kernels_for(set, /*idle_adders=*/false);
  add_format(variant, kernels, Precision::kFp32, kernels.fp32);
  add_format(variant, kernels, Precision::kInt16, kernels.int16);
  add_format(variant, kernels, Precision::kInt8, kernels.int8);
  if (const cpu::Kernels& paired = cpu::kernels_for(set, true); &paired != &kernels) {
    add_format(variant + "-paired", paired, Precision::kInt16, paired.int16);
  }
  if (set >= InstructionSet::kAvx512) add_matmuls(variant, kernels, Precision::kBf16);

  for (const Shape& shape : kShapes) {
    const std::string rest = fmt::format("/{}/{}", variant, shape.name);
    add("attend" + rest, attend, std::cref(kernels), shape);
    add("norm" + rest, norm, std::cref(kernels), shape);
    add("rope" + rest, rope, std::cref(kernels), shape);
    add("apply_epilogue" + rest, apply_epilogue, std::cref(kernels), shape);
    add("round_to_bf16" + rest, round_to_bf16, std::cref(kernels), shape);
  }
  add("convolve/" + variant + "/bilinear", convolve, set, Filter::kBilinear);
  add("convolve/" + variant + "/bicubic", convolve, set, Filter::kBicubic);
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("processor", stoker::cpu::processor_name());
  using enum stoker::InstructionSet;
  for (const auto set : {kPortable, kAvx2, kAvx512, kAvx512Vnni}) {
    if (stoker::cpu::supports(set)) stoker::bench::add_cases(set);
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}
