#include "cuda/emulator/wgmma.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "cuda/emulator/block.h"
#include "cuda/emulator/copy_engine.h"
#include "cuda/emulator/fragments.h"

namespace stoker::test::emulator {
namespace {

constexpr int kTerms = 16;
constexpr int kWarpgroupThreads = 128;

/// A thread's wgmmas since its block began.
struct WgmmaQueue {
  std::vector<Wgmma> started;
  std::vector<size_t> group_ends;
  size_t finished = 0;
  size_t due = 0;
};

std::array<WgmmaQueue, kMaxThreads> wgmma_queues;

/// A row of a, or a column of b.
struct Line {
  float values[kTerms];
  bool is_zero, is_finite;

  void set(int term, float value) {
    values[term] = value;
    is_zero &= value == 0;
    is_finite &= std::isfinite(value);
  }
};
constexpr Line kZeroLine{{}, true, true};

/// Reads an operand's lines from `first` on. A row of shared memory is as long as the swizzle, and
/// holds the terms of one line or, if `transposed`, one term of several lines.
void read_lines(uint64_t descriptor, bool transposed, float (*decode)(uint16_t), int first,
                std::span<Line> lines) {
  const auto field = [&](int bit) {
    return static_cast<uint32_t>(descriptor >> bit & 0x3FFF) * 16;
  };
  const uint32_t start = field(0), leading_bytes = field(16), stride_bytes = field(32);
  const uint32_t row_bytes = 256 >> (descriptor >> 62);
  std::ranges::fill(lines, kZeroLine);
  if (row_bytes == 256 || (descriptor >> 49 & 7) != 0) {
    return fault("only swizzled operands without a base offset are emulated");
  }
  const int count = static_cast<int>(lines.size());
  for (int row = 0; row < (transposed ? kTerms : count); ++row) {
    const uint32_t row_start = start + (first + row) / 8 * stride_bytes + row % 8 * row_bytes;
    for (int column = 0; column < (transposed ? count : kTerms); column += 8) {
      const uint32_t along = 2 * column / row_bytes * leading_bytes + 2 * column % row_bytes;
      const std::byte* pack = shared_range(swizzled(row_start + along, row_bytes), 16);
      if (pack == nullptr) return;
      const auto* halves = reinterpret_cast<const uint64_t*>(pack);
      if ((halves[0] | halves[1]) == 0) continue;
      for (int i = 0; i < 8; ++i) {
        const float value = decode(reinterpret_cast<const uint16_t*>(pack)[i]);
        lines[transposed ? column + i : row].set(transposed ? row : column + i, value);
      }
    }
  }
}

/// Most of a tiny model's tile is zeros, which are skipped unless they meet what is not finite.
void multiply_lines(std::span<const Line> a, std::span<const Line> b, bool b_is_finite,
                    const std::array<const Wgmma*, 32>& lanes) {
  for (size_t row = 0; row < a.size(); ++row) {
    const Line& left = a[row];
    if (left.is_zero && b_is_finite) continue;
    for (size_t column = 0; column < b.size(); ++column) {
      const Line& right = b[column];
      if (right.is_zero && left.is_finite) continue;
      float sum = 0;
      for (int k = 0; k < kTerms; ++k) sum += left.values[k] * right.values[k];
      lanes[row % 8 * 4 + column % 8 / 2]->c[column / 8][row / 8 * 2 + column % 2] += sum;
    }
  }
}

void finish_due_wgmmas(const std::array<void*, 32>& queues) {
  static std::array<Line, 16> a;
  static std::vector<Line> b;
  bool b_is_finite = false;
  const auto& first = *static_cast<const WgmmaQueue*>(queues[0]);
  const int first_row = (&first - wgmma_queues.data()) % kWarpgroupThreads / 32 * 16;
  const Wgmma* last = nullptr;
  for (size_t index = first.finished; index < first.due; ++index) {
    const Wgmma& wgmma = first.started[index];
    const bool transposed = wgmma.a_registers.has_value();
    a.fill(kZeroLine);
    std::array<const Wgmma*, 32> lanes{};
    for (int lane = 0; lane < 32; ++lane) {
      const auto& queue = *static_cast<const WgmmaQueue*>(queues[lane]);
      if (queue.due != first.due || queue.started[index].a_descriptor != wgmma.a_descriptor ||
          queue.started[index].b_descriptor != wgmma.b_descriptor) {
        return fault("the lanes of a warp started different wgmmas");
      }
      const Wgmma& own = *(lanes[lane] = &queue.started[index]);
      if (!own.adds) std::memset(own.c, 0, own.columns / 8 * sizeof *own.c);
      for (int value = 0; transposed && value < 8; ++value) {
        const Element at = left_element(lane, value);
        a[at.row].set(at.column, own.decode((*own.a_registers)[value]));
      }
    }
    if (!transposed) read_lines(wgmma.a_descriptor, false, wgmma.decode, first_row, a);
    if (last == nullptr || last->b_descriptor != wgmma.b_descriptor ||
        last->columns != wgmma.columns || last->a_registers.has_value() != transposed) {
      b.resize(wgmma.columns);
      read_lines(wgmma.b_descriptor, transposed, wgmma.decode, 0, b);
      b_is_finite = std::ranges::all_of(b, &Line::is_finite);
    }
    multiply_lines(a, b, b_is_finite, lanes);
    last = &wgmma;
  }
}

}  // namespace

void start_wgmma(const Wgmma& wgmma) { wgmma_queues[thread_index.x].started.push_back(wgmma); }

void commit_wgmmas() {
  WgmmaQueue& queue = wgmma_queues[thread_index.x];
  queue.group_ends.push_back(queue.started.size());
}

void wait_for_wgmmas(int pending_groups) {
  WgmmaQueue& queue = wgmma_queues[thread_index.x];
  if (!skips(&Sabotage::skipped_wgmma_wait) && std::ssize(queue.group_ends) > pending_groups) {
    queue.due = std::max(queue.due, queue.group_ends.rbegin()[pending_groups]);
  }
  execute_in_warp(finish_due_wgmmas, &queue);
  queue.finished = queue.due;
}

void forget_wgmmas() {
  for (int thread = current_launch().threads - 1; thread >= 0; --thread) {
    WgmmaQueue& queue = wgmma_queues[thread];
    if (queue.started.size() != wgmma_queues[thread - thread % kWarpgroupThreads].started.size()) {
      fault("only part of a warpgroup started a wgmma");
    }
    queue.started.clear();
    queue.group_ends.clear();
    queue.finished = queue.due = 0;
  }
}

}  // namespace stoker::test::emulator
