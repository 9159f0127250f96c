#pragma once

#include <cstddef>

namespace stoker {

/// A view of a row-major matrix, in the memory of whichever device computes with it.
template <class Value>
struct Rows {
  Value* data = nullptr;
  int count = 0;
  int width = 0;
  std::ptrdiff_t stride = 0;  ///< Values from the start of one row to the start of the next.

  constexpr Value* operator[](int row) const { return data + row * stride; }

  constexpr Rows slice(int first, int rows) const { return {(*this)[first], rows, width, stride}; }
  constexpr Rows columns(int first, int columns) const {
    return {data + first, count, columns, stride};
  }

  constexpr operator Rows<const Value>() const { return {data, count, width, stride}; }
};

}  // namespace stoker
