#include "stoker/backend/forward/relative_positions.h"

#include <algorithm>

#include "stoker/backend/cpu/matmul.h"

namespace stoker {

std::vector<float> project_relative_embeddings(const cpu::Kernels& kernels,
                                               const RelativeEmbeddings& distances,
                                               const Linear& linear) {
  const int width = distances.table.columns;
  std::vector<float> by_distance(distances.rows.size() * width);
  if (!linear.weight) return by_distance;

  cpu::Arena arena;
  const auto copy = [&](const Tensor& tensor) {
    const Rows<float> rows = arena.rows<float>(tensor.rows, tensor.columns);
    for (int row = 0; row < rows.count; ++row) tensor.read_row(row, rows[row]);
    return rows;
  };
  const auto matmul = cpu::make_matmul(kernels, Precision::kFp32, copy(linear.weight),
                                       copy(linear.bias).data, arena);
  cpu::Operand operand(arena, width);
  const Rows<float> buckets = copy(distances.table);
  for (int first = 0; first < buckets.count; first += cpu::kMaxBlockRows) {
    const Rows<float> block =
        buckets.slice(first, std::min(cpu::kMaxBlockRows, buckets.count - first));
    matmul->load(block, operand);
    matmul->multiply(operand, Activation::kIdentity, false, block);
  }
  for (size_t i = 0; i < distances.rows.size(); ++i) {
    std::copy_n(buckets[distances.rows[i]], width, &by_distance[i * width]);
  }
  return by_distance;
}

}  // namespace stoker
