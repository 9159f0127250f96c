#include <ranges>

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/backend/cpu/cpu_ops.h"
#include "stoker/backend/cpu/processor.h"
#include "stoker/backend/cpu/weight_loader.h"

namespace stoker::cpu {

std::vector<float> run_once(const Transformer& transformer, const TokenBatch& batch) {
  const FlushSubnormals flush;
  const Kernels& kernels = kernels_for(best_instruction_set());
  const auto loader = [&](Arena& arena) {
    return WeightLoader(kernels, Precision::kFp32, nullptr, arena);
  };

  Arena arena;
  const TransformerWeights<Ops> weights(transformer, loader(arena), /*with_layers=*/false);
  Arena layer_arena;
  const auto indices = std::views::iota(0, static_cast<int>(transformer.layers.size()));
  const auto layers = std::views::transform(indices, [&](int layer) {
    layer_arena = {};
    return TransformerWeights<Ops>::load_layer(transformer, layer, loader(layer_arena));
  });

  const BatchLayout layout(transformer, batch);
  const BatchShape shape = layout.shape();
  const Activations<float> activations(transformer, shape.tokens, shape.sequences, 0, arena);
  Ops ops(kernels, transformer, shape.tokens, kMaxBlockRows, arena);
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
