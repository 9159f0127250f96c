#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace stoker::text {

/// What two neighbouring tokens become in BPE. The lowest rank is merged first.
struct Merge {
  static constexpr uint32_t kNever = std::numeric_limits<uint32_t>::max();

  uint32_t rank = kNever;
  int32_t id = 0;

  bool operator==(const Merge&) const = default;
};

/// A flat hash table from a pair of token ids to their merge.
class MergeTable {
 public:
  /// At most `capacity` merges may be added.
  explicit MergeTable(size_t capacity = 0)
      : slots_(std::bit_ceil(2 * capacity + 2)),
        filter_(slots_.size()),
        shift_(64 - std::countr_zero(slots_.size())) {}

  bool operator==(const MergeTable&) const = default;

  void add(int32_t left, int32_t right, Merge merge) {
    const uint64_t key = make_key(left, right);
    slots_[locate(key)] = {key, merge};
    filter_[hash(key) >> shift_] |= filter_bit(key);
  }

  /// Its rank is kNever if the pair has none.
  Merge find(int32_t left, int32_t right) const {
    const uint64_t key = make_key(left, right);
    if ((filter_[hash(key) >> shift_] & filter_bit(key)) == 0) return {};
    return slots_[locate(key)].merge;
  }

 private:
  static constexpr uint64_t kEmpty = ~uint64_t{0};

  struct Slot {
    uint64_t key = kEmpty;
    Merge merge;

    bool operator==(const Slot&) const = default;
  };

  static uint64_t make_key(uint64_t left, uint64_t right) { return left << 32 | right; }

  static uint64_t hash(uint64_t key) { return (key ^ key >> 21) * 0x9E3779B97F4A7C15; }
  uint8_t filter_bit(uint64_t key) const { return 1U << (hash(key) >> (shift_ - 3) & 7); }

  /// The slot that holds `key`, or the empty one where it belongs.
  size_t locate(uint64_t key) const {
    size_t at = hash(key) >> shift_;
    while (slots_[at].key != key && slots_[at].key != kEmpty) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<Slot> slots_;

  /// A bit for each key that belongs at a slot. Most pairs have no merge, and this says so from a
  /// sixteenth of the memory.
  std::vector<uint8_t> filter_;
  int shift_;
};

}  // namespace stoker::text
