#include "stoker/table/parquet/buffer_pool.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include <arrow/memory_pool.h>
#include <sys/mman.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/sizes.h"

namespace stoker {
namespace {

class BufferPool final : public arrow::ProxyMemoryPool {
 public:
  BufferPool() : ProxyMemoryPool(arrow::system_memory_pool()) {
    freed_.reserve(kKeptBytes / kLeastMappedBytes + 1);
  }

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    const int64_t bytes = mapped_bytes(size);
    if (bytes == 0) return ProxyMemoryPool::Allocate(size, alignment, out);
    void* block = take_freed(bytes);
    if (!block)
      block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return arrow::Status::OutOfMemory("no room for ", size, " bytes");
    *out = static_cast<uint8_t*>(block);
    return arrow::Status::OK();
  }

  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                           uint8_t** buffer) override {
    if (mapped_bytes(old_size) > 0 && mapped_bytes(old_size) == mapped_bytes(new_size)) {
      return arrow::Status::OK();
    }
    uint8_t* moved = nullptr;
    ARROW_RETURN_NOT_OK(Allocate(new_size, alignment, &moved));
    std::memcpy(moved, *buffer, std::min(old_size, new_size));
    Free(std::exchange(*buffer, moved), old_size, alignment);
    return arrow::Status::OK();
  }

  void Free(uint8_t* buffer, int64_t size, int64_t alignment) override {
    const int64_t bytes = mapped_bytes(size);
    if (bytes == 0) {
      ProxyMemoryPool::Free(buffer, size, alignment);
    } else if (bytes > kKeptBytes / 2) {
      munmap(buffer, bytes);
    } else {
      keep_freed({buffer, bytes});
    }
  }

 private:
  static constexpr int64_t kLeastMappedBytes = 64 * kKiB;
  static constexpr int64_t kKeptBytes = 8 * kMiB;

  struct Block {
    void* start;
    int64_t bytes;
  };

  /// One of four sizes for each power of two, or 0 for a buffer that malloc gives or refuses.
  static int64_t mapped_bytes(int64_t size) {
    if (size < kLeastMappedBytes || size > INT64_MAX / 2) return 0;
    const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 4);
    return ceil_div(size, step) * step;
  }

  void* take_freed(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(freed_, bytes, &Block::bytes);
    if (found == freed_.end()) return nullptr;
    void* start = found->start;
    freed_.erase(found);
    freed_bytes_ -= bytes;
    return start;
  }

  void keep_freed(Block block) {
    const std::lock_guard lock(mutex_);
    for (freed_bytes_ += block.bytes; freed_bytes_ > kKeptBytes; freed_.pop_back()) {
      munmap(freed_.back().start, freed_.back().bytes);
      freed_bytes_ -= freed_.back().bytes;
    }
    freed_.insert(freed_.begin(), block);
  }

  std::mutex mutex_;
  std::vector<Block> freed_;  ///< The latest first.
  int64_t freed_bytes_ = 0;
};

}  // namespace

arrow::MemoryPool* buffer_pool() {
  // Never destroyed, since buffers may be freed as the process exits.
  static auto* const pool = new BufferPool();
  return pool;
}

}  // namespace stoker
