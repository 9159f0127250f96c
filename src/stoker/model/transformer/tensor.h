#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stoker {

class StableFile;

enum class ElementType { kFp32, kFp16, kBf16 };

/// Where the values of a tensor lie that is not contiguous, such as a transposed one.
struct StridedLayout {
  static constexpr int kMaxAxes = 4;

  int axes = 0;  ///< Zero for a contiguous tensor.
  std::array<int64_t, kMaxAxes> shape = {};
  std::array<int64_t, kMaxAxes> strides = {};  ///< In elements, and not negative.
  int64_t first = 0;  ///< How many values, in row-major order, precede this part of the tensor.
};

/// A row-major matrix of weights, in memory that its Model keeps alive. A vector is one row.
/// `data` need not be aligned.
struct Tensor {
  const std::byte* data = nullptr;
  ElementType type = ElementType::kFp32;
  int rows = 0;
  int columns = 0;
  const float* row_scales = nullptr;  ///< If set, each row is read multiplied by its own.
  const StableFile* file = nullptr;   ///< If set, `data` is a place in it that may not be loaded.
  StridedLayout layout = {};

  /// False for a weight that this model does not have.
  explicit operator bool() const { return data != nullptr; }

  /// Writes the `columns` values of one row to `out`. The row stays in memory for the next time.
  void read_row(int row, float* out) const;

  /// Writes `count` rows, end to end, for a caller that makes its own copy: none stays in memory.
  void read_rows(int first, int count, float* out) const;

  /// All rows, end to end.
  std::vector<float> values() const;

  /// Whole rows, or a piece of one.
  Tensor part(int first_row, int first_column, int part_rows, int part_columns) const;
};

}  // namespace stoker
