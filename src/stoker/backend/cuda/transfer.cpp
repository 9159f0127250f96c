#include "stoker/backend/cuda/transfer.h"

#include <algorithm>

namespace stoker::cuda {

Transfer::Transfer(const Stream& stream, DeviceArena& arena)
    : stream_(stream),
      arena_(arena),
      pinned_(stream.context().allocate_pinned(kStagingBytes)),
      device_(stream.context().allocate(kStagingBytes)) {}

size_t Transfer::claim(size_t bytes) {
  if (bytes > kStagingBytes) {
    throw DeviceError("a row of {} is too wide for the GPU", format_size(bytes));
  }
  if (used_ + bytes > kStagingBytes) {
    stream_.finish();
    used_ = 0;
  }
  used_ += bytes;
  return used_ - bytes;
}

Rows<const float> Transfer::stage(const Tensor& tensor, int first) {
  const size_t row_bytes = tensor.columns * sizeof(float);
  const int count = std::clamp<int>(kStagingBytes / row_bytes, 1, tensor.rows - first);
  const size_t offset = claim(count * row_bytes);
  std::byte* staged = pinned_.get() + offset;
  tensor.read_rows(first, count, reinterpret_cast<float*>(staged));
  stream_.upload(staged, device_.get() + offset, count * row_bytes);
  return {reinterpret_cast<float*>(device_.get() + offset), count, tensor.columns, tensor.columns};
}

DeviceBatch Transfer::upload(const TokenBatch& batch, const std::vector<Pooling>& pooling,
                             bool causal) {
  Transformer model;
  Attention& attention = model.layers.emplace_back().attention;
  attention.mask.causal = causal;
  attention.positions = Rope();
  model.pooling = pooling;
  const BatchLayout layout(model, batch, /*uses_cache=*/true);
  const Capacity capacity{batch.tokens(), batch.sequences(),
                          static_cast<int>(layout.targets.size())};
  const size_t bytes = device_batch_bytes(capacity) + batch.pixels.size();
  std::byte* staged = pinned_.get() + claim(bytes);
  std::byte* arrays = arena_.rows<std::byte>(1, bytes).data;
  const DeviceBatch uploaded = lay_out(batch, layout, staged, arrays);
  stream_.upload(staged, arrays, uploaded.bytes);
  return uploaded;
}

}  // namespace stoker::cuda
