#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stoker/backend/cuda/kernels/warp.cuh"

namespace stoker::cuda {

/// A matrix of 16-bit values in shared memory, in the layout that the copy engine writes and wgmma
/// reads: panels of up to 64 columns, each row's packs swizzled. That also puts the eight rows that
/// `load_matrices` reads at once in different banks.
template <class T, int kRows, int kWidth>
struct alignas(1024) SharedRows {
  static constexpr int kPanel = kWidth < 64 ? kWidth : 64;
  static constexpr int kPanelPacks = kPanel / kPackValues;
  T panels[kWidth / kPanel][kRows][kPanel];

  /// The pack that starts at `column`.
  __device__ __forceinline__ T* at(unsigned row, unsigned column) {
    const unsigned swizzle = row % 8 / (8 / kPanelPacks);
    return &panels[column / kPanel][row][((column % kPanel / kPackValues) ^ swizzle) * kPackValues];
  }

  /// What wgmma takes for the part from `row`, a multiple of 8, and `column` on: the address, the
  /// step between groups of eight rows, and the kind of swizzle.
  __device__ __forceinline__ uint64_t descriptor(int row, int column) const {
    constexpr uint64_t kLayout = uint64_t{kPanel} << 32 | uint64_t{kPanel == 64 ? 1 : 2} << 62;
    const uint32_t offset = (column / kPanel * kRows + row) * kPanel + column % kPanel;
    return kLayout | (shared_address(panels) / 16 + offset / kPackValues);
  }

  /// A block of kThreads starts to load up to `count` rows. The rest become zeros: they are another
  /// sequence's, whose NaN would survive a weight of 0.
  ///
  /// With `find_row`, row i is the one that lies `find_row(i)` after `first`. Each thread asks for
  /// its rows from the last to the first.
  template <int kThreads, class FindRow = std::nullptr_t>
  __device__ __forceinline__ void fetch(const T* first, int stride, int count,
                                        FindRow find_row = nullptr) {
    constexpr bool kScattered = !std::is_null_pointer_v<FindRow>;
    constexpr int kRowsAtOnce = kThreads / kPanelPacks;
    static_assert(kRowsAtOnce % 8 == 0 && kRows % kRowsAtOnce == 0);
    const int own_row = threadIdx.x / kPanelPacks;
    const int own_column = threadIdx.x % kPanelPacks * kPackValues;
    T* own = at(own_row, own_column);
#pragma unroll
    for (int done = 0; done < kRows; done += kRowsAtOnce) {
      const int step = kScattered ? kRows - kRowsAtOnce - done : done;
      const bool exists = own_row + step < count;
      int index = exists ? own_row + step : 0;
      if constexpr (kScattered) index = exists ? find_row(index) : 0;
      const T* row = first + (index * stride + own_column);
#pragma unroll
      for (int column = 0; column < kWidth; column += kPanel) {
        T* to = own + (column * kRows + step * kPanel);
        if (is_ampere_or_later()) {
          copy_async(to, row + column, exists ? sizeof(Pack) : 0);
        } else {
          store_pack(to, exists ? load_pack(row + column) : Pack{});
        }
      }
    }
  }
};

}  // namespace stoker::cuda
