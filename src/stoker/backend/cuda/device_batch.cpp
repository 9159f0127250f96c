#include "stoker/backend/cuda/device_batch.h"

#include <algorithm>
#include <vector>

#include "stoker/backend/shared_tokens.h"

namespace stoker::cuda {
namespace {

/// Appends arrays to the staging buffer, and says where they will be on the device.
class ArrayWriter {
 public:
  ArrayWriter(std::byte* staging, const std::byte* device) : staging_(staging), device_(device) {}

  /// `write(first)` fills the array and returns its end. Bytes must come last.
  template <class T, class Write>
  std::span<const T> append(const Write& write) {
    static_assert(alignof(T) <= alignof(int32_t));
    T* first = reinterpret_cast<T*>(staging_ + bytes_);
    const std::span array(reinterpret_cast<const T*>(device_ + bytes_), write(first) - first);
    bytes_ += array.size_bytes();
    return array;
  }

  template <class T>
  const T* copy(const std::vector<T>& values) {
    return append<T>([&](T* out) { return std::ranges::copy(values, out).out; }).data();
  }

  size_t bytes() const { return bytes_; }

 private:
  std::byte* staging_;
  const std::byte* device_;
  size_t bytes_ = 0;
};

AttentionTile* write_tiles(const BatchLayout& layout, bool is_tree, Queries which, bool long_ones,
                           AttentionTile* out) {
  const int size = long_ones ? kLongTile : kShortTile;
  const bool pooled = which == Queries::kPooledToken;
  for (int index = 0; index < std::ssize(layout.segments); ++index) {
    const Segment& segment = layout.segments[index];
    const int queries = pooled ? segment.pooled : segment.rows;
    const int keys = segment.position + segment.rows;
    // A question or a label has a few tokens, which would leave most of a large block idle.
    const bool is_long = keys > kShortSequence && (segment.parent < 0 || queries > kShortTile);
    if (queries == 0 || is_long != long_ones) continue;
    const int first_query = pooled ? segment.first_pooled : segment.first_row;
    const int skipped = pooled ? layout.pooled_tokens[first_query] - segment.first_row : 0;
    for (int first = 0; first < queries; first += size) {
      *out++ = {first_query + first,
                std::min(size, queries - first),
                is_tree ? 0 : segment.first_row,
                keys,
                segment.position + skipped + first,
                index};
    }
  }
  return out;
}

}  // namespace

int sequences_that_fit(const Transformer& transformer, const TokenBatch& batch, int first,
                       Capacity capacity, bool uses_cache) {
  const bool shares = shares_prefixes(transformer);
  const int most = std::min(capacity.sequences, batch.sequences() - first);
  SharedTokenFinder finder(batch, first);
  for (int count = 0; count < most; ++count) {
    const int sequence = first + count;
    SharedTokens tokens = shares ? finder.next() : SharedTokens{.end = batch.length(sequence)};
    if (!uses_cache) tokens.with_prefix = 0;
    capacity.tokens -= tokens.own();
    if (!batch.scored.empty()) capacity.targets -= batch.scored[sequence];
    if (capacity.tokens < 0 || capacity.targets < 0) return count;
  }
  return most;
}

size_t device_batch_bytes(Capacity capacity, size_t image_bytes) {
  const size_t tokens = capacity.tokens;
  const size_t targets = capacity.targets;
  const size_t sequences = capacity.sequences;
  // Each pooled token of a language model has a target, and the cache is a segment.
  const size_t pooled = std::max(sequences, targets);
  return (3 * tokens + pooled + 2 * (sequences + 1)) * sizeof(int32_t) +
         targets * sizeof(ScoredToken) + (sequences + 1) * sizeof(Segment) +
         (2 * sequences + (tokens + targets) / kShortTile) * sizeof(AttentionTile) +
         sequences * image_bytes;
}

DeviceBatch lay_out(const TokenBatch& batch, const BatchLayout& layout, std::byte* staging,
                    const std::byte* device) {
  ArrayWriter writer(staging, device);
  const bool is_tree =
      std::ranges::any_of(layout.segments, [](const Segment& one) { return one.parent >= 0; });
  const Segment* segments = is_tree ? writer.copy(layout.segments) : nullptr;
  const auto tiles = [&](Queries which) -> AttentionTiles {
    const auto list = [&](bool long_ones) {
      return writer.append<AttentionTile>(
          [&](AttentionTile* out) { return write_tiles(layout, is_tree, which, long_ones, out); });
    };
    return {list(false), list(true), segments};
  };
  return {
      .shape = layout.shape(),
      .unpooled_tokens = batch.unpooled_tokens,
      .ids = writer.copy(layout.ids),
      .positions = writer.copy(layout.positions),
      .types = batch.types.size() == layout.ids.size() ? writer.copy(batch.types) : nullptr,
      .offsets = writer.copy(batch.offsets),
      .pooled_tokens = writer.copy(layout.pooled_tokens),
      .targets = {writer.copy(layout.targets), layout.targets.size()},
      .target_offsets = writer.copy(layout.target_offsets),
      .every_token = tiles(Queries::kEveryToken),
      .pooled_token = tiles(Queries::kPooledToken),
      .pixels = writer.copy(batch.pixels),
      .bytes = writer.bytes(),
  };
}

}  // namespace stoker::cuda
