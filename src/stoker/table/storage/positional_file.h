#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/future.h>

namespace stoker {

/// Arrow's file interface over one operation: reading a range of a file whose size is known.
/// `ReadAt` is safe to call from several threads.
class PositionalFile : public arrow::io::RandomAccessFile {
 public:
  using Bytes = std::shared_ptr<arrow::Buffer>;

  explicit PositionalFile(int64_t size) : size_(size) {}

  arrow::Status Close() final {
    closed_ = true;
    return arrow::Status::OK();
  }
  bool closed() const final { return closed_; }
  arrow::Result<int64_t> GetSize() final { return size_; }
  arrow::Result<int64_t> Tell() const final { return position_; }
  arrow::Status Seek(int64_t position) final {
    ARROW_RETURN_NOT_OK(available(position, 0, true));
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t count, void* out) final {
    ARROW_ASSIGN_OR_RAISE(count, ReadAt(position_, count, out));
    position_ += count;
    return count;
  }
  arrow::Result<Bytes> Read(int64_t count) final {
    ARROW_ASSIGN_OR_RAISE(Bytes bytes, ReadAt(position_, count));
    position_ += bytes->size();
    return bytes;
  }

  arrow::Result<int64_t> ReadAt(int64_t position, int64_t count, bool allow_short_read,
                                void* out) final {
    ARROW_ASSIGN_OR_RAISE(count, available(position, count, allow_short_read));
    if (count > 0) ARROW_RETURN_NOT_OK(read_range(position, count, static_cast<uint8_t*>(out)));
    return count;
  }
  arrow::Result<int64_t> ReadAt(int64_t position, int64_t count, void* out) final {
    return ReadAt(position, count, true, out);
  }
  arrow::Result<Bytes> ReadAt(int64_t position, int64_t count, bool allow_short_read) final {
    ARROW_ASSIGN_OR_RAISE(count, available(position, count, allow_short_read));
    ARROW_ASSIGN_OR_RAISE(Bytes bytes, arrow::AllocateBuffer(count));
    ARROW_RETURN_NOT_OK(ReadAt(position, count, bytes->mutable_data()));
    return bytes;
  }
  arrow::Result<Bytes> ReadAt(int64_t position, int64_t count) final {
    return ReadAt(position, count, true);
  }

  /// These read at once, on the calling thread: Arrow's own would start its thread pool.
  arrow::Future<Bytes> ReadAsync(const arrow::io::IOContext&, int64_t position, int64_t count,
                                 bool allow_short_read) final {
    return arrow::Future<Bytes>::MakeFinished(ReadAt(position, count, allow_short_read));
  }
  arrow::Future<Bytes> ReadAsync(const arrow::io::IOContext&, int64_t position,
                                 int64_t count) final {
    return arrow::Future<Bytes>::MakeFinished(ReadAt(position, count));
  }

 private:
  /// Reads exactly `count` bytes, at least one, all of which lie within the size.
  virtual arrow::Status read_range(int64_t position, int64_t count, uint8_t* out) = 0;

  /// How many of `count` bytes at `position` the file holds.
  arrow::Result<int64_t> available(int64_t position, int64_t count, bool allow_short_read) const {
    if (position < 0 || count < 0)
      return arrow::Status::IOError("a position or length is negative");
    const int64_t held = std::clamp<int64_t>(size_ - position, 0, count);
    if (held < count && !allow_short_read) return arrow::Status::IOError("the file is cut short");
    return held;
  }

  int64_t size_;
  int64_t position_ = 0;
  bool closed_ = false;
};

}  // namespace stoker
