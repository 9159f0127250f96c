#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "stoker/backend/cpu/kernels.h"
#include "stoker/backend/forward/rows.h"
#include "stoker/base/arithmetic.h"

namespace stoker::cpu {

/// Memory for weights or scratch that is freed all at once. It asks for huge pages: with small ones
/// the cache sets fill unevenly, and a matmul's operands no longer fit the second-level cache.
class Arena {
 public:
  /// Zeroed, and aligned to a cache line. Throws DeviceError if memory runs out.
  template <class T>
  T* allocate(size_t count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }

  /// A matrix with the spare line after each row that kernels.h asks for. It also keeps the stride
  /// off the powers of two that would map a column to one cache set.
  template <class T>
  Rows<T> rows(int count, int width) {
    const std::ptrdiff_t stride = round_up(width, kLineWords) + kLineWords;
    return {allocate<T>(count * stride), count, width, stride};
  }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  void* allocate_bytes(size_t size);

  std::vector<std::unique_ptr<void, Free>> blocks_;
  std::span<std::byte> unused_;
};

}  // namespace stoker::cpu
