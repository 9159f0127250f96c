#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/backend/cpu/cpu_ops.h"
#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/cpu/weight_loader.h"

namespace stoker::cpu {
namespace {

WeightLoader fp32_loader(Arena& arena) {
  return {kernels_for(best_instruction_set()), Precision::kFp32, nullptr, arena};
}

/// Packs its weights anew for each use.
class UnpackedMatmul : public Matmul {
 public:
  explicit UnpackedMatmul(Linear linear) : linear_(linear) {}

  void load(Rows<const float> x, Operand& operand) const override {
    Arena arena;
    fp32_loader(arena).linear({linear_})->load(x, operand);
  }

  void multiply(Operand& x, Activation activation, Merge merge, Rows<float> out) const override {
    Arena arena;
    fp32_loader(arena).linear({linear_})->multiply(x, activation, merge, out);
  }

 private:
  Linear linear_;
};

}  // namespace

std::vector<float> run_once(const Transformer& transformer, const TokenBatch& batch) {
  const FlushSubnormals flush;
  Transformer body = transformer;
  const Linear head = std::exchange(body.lm_head, {});
  Arena arena;
  TransformerWeights<Ops> weights(body, fp32_loader(arena), /*with_layers=*/false);
  Ops::LmHead slices;
  for (int first = 0; first < head.outputs(); first += kSliceColumns) {
    slices.push_back(std::make_unique<UnpackedMatmul>(
        head.slice(first, std::min(kSliceColumns, head.outputs() - first))));
  }
  if (head.weight) weights.lm_head = std::move(slices);
  Arena layer_arena;
  const auto indices = std::views::iota(0, static_cast<int>(transformer.layers.size()));
  const auto layers = std::views::transform(indices, [&](int layer) {
    layer_arena = {};
    return TransformerWeights<Ops>::load_layer(transformer, layer, fp32_loader(layer_arena));
  });

  const BatchLayout layout(transformer, batch);
  const BatchShape shape = layout.shape();
  const Activations<float> activations(transformer, shape, arena);
  Ops ops(kernels_for(best_instruction_set()), transformer, shape.tokens, kMaxBlockRows, arena);
  const Cancellation never;
  ops.bind(batch, layout, never);
  const Rows<float> rows = forward(ops, weights, layers, activations, shape);
  std::vector<float> results;
  for (int row = 0; row < rows.count; ++row) {
    results.insert(results.end(), rows[row], rows[row] + rows.width);
  }
  return results;
}

}  // namespace stoker::cpu
