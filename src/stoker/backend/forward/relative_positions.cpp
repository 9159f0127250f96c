#include "stoker/backend/forward/relative_positions.h"

#include <algorithm>

#include "stoker/backend/cpu/matmul.h"

namespace stoker {

std::vector<float> project_relative_embeddings(const cpu::Kernels& kernels,
                                               const RelativeEmbeddings& relative,
                                               const std::optional<Linear>& linear, int width) {
  std::vector<float> by_distance(relative.buckets.size() * width);
  if (!linear) return by_distance;

  cpu::Arena arena;
  const auto copy = [&](const Tensor& tensor) {
    const Rows<float> rows = arena.rows<float>(tensor.rows, tensor.columns);
    for (int row = 0; row < rows.count; ++row) tensor.read_row(row, rows[row]);
    return rows;
  };
  const auto matmul = cpu::make_matmul(kernels, Precision::kFp32, copy(linear->weight),
                                       copy(linear->bias).data, arena);
  const Rows<float> embeddings = copy(relative.table);
  const Rows<float> projected = arena.rows<float>(embeddings.count, width);
  cpu::Operand operand(arena, embeddings.width);
  for (int first = 0; first < embeddings.count; first += cpu::kMaxBlockRows) {
    const int count = std::min(cpu::kMaxBlockRows, embeddings.count - first);
    matmul->load(embeddings.slice(first, count), operand);
    matmul->multiply(operand, Activation::kIdentity, cpu::Merge::kReplace,
                     projected.slice(first, count));
  }
  for (size_t i = 0; i < relative.buckets.size(); ++i) {
    std::copy_n(projected[relative.buckets[i]], width, &by_distance[i * width]);
  }
  return by_distance;
}

}  // namespace stoker
