#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include <benchmark/benchmark.h>

namespace stoker::bench {

struct Shape {
  const char* name;
  int hidden;
  int heads;
  int intermediate;
  int length;  ///< The tokens of one sequence: a post, a paragraph and an image.

  int head_dim() const { return hidden / heads; }
  float attention_scale() const { return 1 / std::sqrt(static_cast<float>(head_dim())); }

  /// Two matmuls for each pair of tokens.
  double attention_flops() const { return 4.0 * length * length * hidden; }
};

inline constexpr std::array kShapes = {Shape{"minilm", 384, 12, 1536, 32},
                                       Shape{"distilbert", 768, 12, 3072, 128},
                                       Shape{"vit", 768, 12, 3072, 197}};

/// These take the work of one iteration. Bytes count each operand once.
inline void report_flops(benchmark::State& state, double flops) {
  state.counters["FLOP"] = {flops, benchmark::Counter::kIsIterationInvariantRate};
}

inline void report_bytes(benchmark::State& state, double bytes) {
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(bytes));
}

}  // namespace stoker::bench
