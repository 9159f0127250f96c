#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <arrow/util/type_fwd.h>

#include "stoker/base/descriptor.h"
#include "stoker/table/table_file.h"

namespace stoker {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// How long a read from a pipe waits before its caller looks for a cancellation.
inline constexpr std::chrono::milliseconds kPipeTimeout{100};

/// Bytes in order, from a file or a pipe. Failures throw InputError, naming the file.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// Fills the start of `out` and returns with how many bytes, or nothing at the end. The count is
  /// 0 only if a pipe has been silent for `timeout`.
  virtual std::optional<size_t> read(std::span<char> out, std::chrono::milliseconds timeout) = 0;

  /// The stored bytes that the reads so far have used.
  virtual int64_t stored_bytes() const = 0;

  /// Whether the bytes are those of a file as it is stored, so that it can be entered anywhere.
  virtual bool is_seekable() const { return false; }
};

/// Standard input or a named pipe. What is read of it is kept until `stop_keeping`, so that it can
/// be opened again after its schema has been read. Used by one thread at a time.
class Pipe {
 public:
  /// `path` is "-" for standard input.
  explicit Pipe(const std::string& path);

  /// As `ByteSource::read`, `offset` bytes into the pipe.
  std::optional<size_t> read(size_t offset, std::span<char> out, std::chrono::milliseconds timeout);

  void stop_keeping() { keeping_ = false; }

 private:
  std::string path_;
  Descriptor descriptor_;
  std::string kept_;
  bool keeping_ = true;
  bool ended_ = false;
};

/// The bytes of `file` as they are stored, from `offset` on.
std::unique_ptr<ByteSource> open_stored_bytes(const TableFile& file, int64_t offset);

/// The bytes of `file`, decompressed by `codec` or else if it begins as gzip or zstd do.
std::unique_ptr<ByteSource> open_bytes(const TableFile& file,
                                       std::optional<arrow::Compression::type> codec = {});

/// As `open_bytes`, converted from `--encoding` to UTF-8.
std::unique_ptr<ByteSource> open_text(const TableFile& file);

/// Waits until `out` is full or the source ends, and returns how many bytes it got.
size_t read_fully(ByteSource& source, std::span<char> out, const ReadContext& context);

}  // namespace stoker
