#include "cuda/emulator/copy_engine.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "cuda/emulator/block.h"

namespace stoker::test::emulator {
namespace {

constexpr int kBoxRowBytes = 128;

struct PendingBox {
  uint32_t to;
  int bytes;
  TiledTensor tensor;
  std::array<int, TiledTensor::kMaxRank> corner = {};

  void copy() const {
    std::byte* const shared = shared_range(to, bytes);
    std::memset(shared, 0, bytes);
    for (int row = 0; row < bytes / kBoxRowBytes; ++row) {
      int64_t offset = 0;
      bool exists = true;
      for (size_t d = 1, rest = row; d < tensor.rank; rest /= tensor.box[d++]) {
        const int64_t index = corner[d] + static_cast<int64_t>(rest % tensor.box[d]);
        exists = exists && index >= 0 && index < tensor.sizes[d];
        offset += index * tensor.stride_bytes[d];
      }
      if (!exists) continue;
      const int end = std::min<int64_t>(tensor.box[0], tensor.sizes[0] - corner[0]);
      for (int i = std::max(0, -corner[0]); i < end; ++i) {
        const uint32_t address = swizzled(to + row * kBoxRowBytes + 2 * i, kBoxRowBytes);
        std::memcpy(shared + (address - to), tensor.data + offset + 2L * (corner[0] + i), 2);
      }
    }
  }
};

struct Mbarrier {
  int arrivals = 0;  ///< Of each phase.
  int pending_arrivals = 0;
  int pending_bytes = 0;
  int parity = 0;
  std::vector<PendingBox> boxes = {};

  bool try_to_end_phase() {
    if (pending_arrivals != 0 || pending_bytes != 0) return false;
    pending_arrivals = arrivals;
    parity ^= 1;
    return true;
  }
};

std::map<const uint64_t*, Mbarrier> mbarriers;

Mbarrier& mbarrier_at(const uint64_t* address) {
  Mbarrier& barrier = mbarriers[address];
  if (barrier.arrivals == 0) fault("an mbarrier that was not initialized");
  return barrier;
}

}  // namespace

void init_mbarrier(const uint64_t* barrier, int arrivals) {
  if (shared_range(shared_offset(barrier), sizeof *barrier) != nullptr) {
    mbarriers[barrier] = {arrivals, arrivals};
  }
}

void arrive_at_mbarrier(const uint64_t* barrier, int expected_bytes) {
  Mbarrier& state = mbarrier_at(barrier);
  state.pending_bytes += expected_bytes;
  if (--state.pending_arrivals < 0) fault("too many arrivals at an mbarrier");
  state.try_to_end_phase();
  if (expected_bytes == 0) {
    wait_until([yielded = false]() mutable { return std::exchange(yielded, true); });
  }
}

void wait_at_mbarrier(const uint64_t* barrier, int parity) {
  if (skips(&Sabotage::skipped_mbarrier_wait)) return;
  wait_until([&state = mbarrier_at(barrier), parity] {
    if (state.parity != parity) return true;
    if (state.boxes.empty()) return false;
    for (const PendingBox& box : std::exchange(state.boxes, {})) {
      box.copy();
      state.pending_bytes -= box.bytes;
    }
    return state.try_to_end_phase();
  });
}

void start_box(void* to, const TiledTensor& tensor, const uint64_t* barrier,
               std::span<const int> corner) {
  if (tensor.rank != corner.size()) return fault("a tensor map of another rank");
  PendingBox box{shared_offset(to), 2, tensor};
  for (size_t d = 0; d < tensor.rank; ++d) box.bytes *= tensor.box[d];
  std::ranges::copy(corner, box.corner.begin());
  if (box.to % 128 != 0 || corner[0] % 8 != 0) return fault("a misaligned box");
  if (shared_range(box.to, box.bytes) == nullptr) return;
  std::memset(to, 0xFF, box.bytes);
  mbarrier_at(barrier).boxes.push_back(box);
}

void forget_mbarriers() { mbarriers.clear(); }

}  // namespace stoker::test::emulator
