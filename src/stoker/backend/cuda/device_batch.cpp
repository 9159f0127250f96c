#include "stoker/backend/cuda/device_batch.h"

#include <algorithm>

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

AttentionTile* write_tiles(const TokenBatch& batch, const std::vector<Pooling>& pooling,
                           Queries which, bool of_long_sequences, AttentionTile* out) {
  for (int s = 0; s < batch.sequences(); ++s) {
    const int start = batch.offsets[s];
    const int length = batch.length(s);
    if ((length > kShortTile) != of_long_sequences) continue;
    if (which == Queries::kPooledToken) {
      *out++ = {s, 1, start, length, pooled_token(pooling, batch, s) - start};
      continue;
    }
    for (int first = 0; first < length; first += kLongTile) {
      *out++ = {start + first, std::min(kLongTile, length - first), start, length, first};
    }
  }
  return out;
}

}  // namespace

size_t device_batch_bytes(Capacity capacity, size_t image_bytes) {
  const size_t tokens = capacity.tokens;
  const size_t sequences = capacity.sequences;
  return (3 * tokens + 2 * sequences + 1) * sizeof(int32_t) +
         (2 * sequences + tokens / kLongTile) * sizeof(AttentionTile) + sequences * image_bytes;
}

DeviceBatch lay_out(const TokenBatch& batch, std::optional<int> padding_id,
                    const std::vector<Pooling>& pooling, std::byte* staging,
                    const std::byte* device) {
  ArrayWriter writer(staging, device);
  const auto tiles = [&](Queries which, bool of_long_sequences) {
    return writer.append<AttentionTile>([&](AttentionTile* out) {
      return write_tiles(batch, pooling, which, of_long_sequences, out);
    });
  };
  const auto write_positions = [&](int32_t* out) {
    batch.write_positions(padding_id, out);
    return out + batch.tokens();
  };
  const auto write_pooled_tokens = [&](int32_t* out) {
    for (int s = 0; s < batch.sequences(); ++s) *out++ = pooled_token(pooling, batch, s);
    return out;
  };
  return {
      .tokens = batch.tokens(),
      .sequences = batch.sequences(),
      .unpooled_tokens = batch.unpooled_tokens,
      .ids = writer.copy(batch.ids),
      .positions = writer.append<int32_t>(write_positions).data(),
      .types = batch.types.empty() ? nullptr : writer.copy(batch.types),
      .offsets = writer.copy(batch.offsets),
      .pooled_tokens = writer.append<int32_t>(write_pooled_tokens).data(),
      .every_token = {tiles(Queries::kEveryToken, false), tiles(Queries::kEveryToken, true)},
      .pooled_token = {tiles(Queries::kPooledToken, false), tiles(Queries::kPooledToken, true)},
      .pixels = writer.copy(batch.pixels),
      .bytes = writer.bytes(),
  };
}

}  // namespace stoker::cuda
