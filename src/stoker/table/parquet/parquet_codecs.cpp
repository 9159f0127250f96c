#include "stoker/table/parquet/parquet_codecs.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <arrow/util/compression.h>
#include <parquet/exception.h>
#include <sys/mman.h>
#include <unistd.h>

namespace stoker {
namespace {

constexpr size_t kReleasedAtOnce = size_t{1} << 20;

void require_intact_page(bool is_intact) {
  if (!is_intact) throw parquet::ParquetException("a compressed page is damaged");
}

/// Bytes that are read once, from first to last.
class ConsumedBytes {
 public:
  explicit ConsumedBytes(std::span<const uint8_t> bytes) : rest_(bytes), kept_(bytes.data()) {}

  std::span<const uint8_t> rest() const { return rest_; }

  /// The result lasts until `release`.
  const uint8_t* take(size_t count) {
    require_intact_page(count <= rest_.size());
    return std::exchange(rest_, rest_.subspan(count)).data();
  }

  size_t take_little_endian(size_t count) {
    uint32_t value = 0;
    std::memcpy(&value, take(count), count);
    return value;
  }

  void release() {
    if (rest_.data() - kept_ < std::ptrdiff_t{kReleasedAtOnce}) return;
    const auto page = static_cast<uintptr_t>(getpagesize());
    const uint8_t* first = kept_ + -reinterpret_cast<uintptr_t>(kept_) % page;
    kept_ = rest_.data() - reinterpret_cast<uintptr_t>(rest_.data()) % page;
    madvise(const_cast<uint8_t*>(first), kept_ - first, MADV_DONTNEED);
  }

 private:
  std::span<const uint8_t> rest_;
  const uint8_t* kept_;
};

/// Arrow has no streaming form of Snappy, which is what most Parquet files use. Its one call held
/// 1.7 GB for a page of 1 GB of text.
void decompress_snappy(ConsumedBytes& in, std::span<uint8_t> out) {
  while ((*in.take(1) & 0x80) != 0) continue;  // The length, which the page's header has too.
  size_t done = 0;
  for (; !in.rest().empty(); in.release()) {
    const size_t tag = *in.take(1);
    const size_t kind = tag & 3;
    size_t length = (tag >> 2) + 1;
    if (kind == 0) {
      if (length > 60) length = in.take_little_endian(length - 60) + 1;
      require_intact_page(length <= out.size() - done);
      std::memcpy(out.data() + done, in.take(length), length);
    } else {
      size_t distance = in.take_little_endian(kind == 3 ? 4 : kind);
      if (kind == 1) {
        length = (tag >> 2 & 7) + 4;
        distance |= tag >> 5 << 8;
      }
      require_intact_page(length <= out.size() - done && distance > 0 && distance <= done);
      // A copy may overlap its source, which then repeats.
      uint8_t* to = out.data() + done;
      for (size_t left = length, count = 0; left > 0; left -= count, to += count) {
        count = std::min(left, distance);
        std::memcpy(to, to - distance, count);
      }
    }
    done += length;
  }
  require_intact_page(done == out.size());
}

void decompress_stream(arrow::util::Decompressor& stream, ConsumedBytes& in,
                       std::span<uint8_t> out) {
  for (; !in.rest().empty(); in.release()) {
    if (stream.IsFinished()) PARQUET_THROW_NOT_OK(stream.Reset());  // Another frame follows.
    const auto count = static_cast<int64_t>(std::min(in.rest().size(), kReleasedAtOnce));
    PARQUET_ASSIGN_OR_THROW(
        const auto done, stream.Decompress(count, in.rest().data(), std::ssize(out), out.data()));
    require_intact_page(done.bytes_read > 0 || done.bytes_written > 0);
    in.take(done.bytes_read);
    out = out.subspan(done.bytes_written);
  }
  require_intact_page(out.empty());
}

}  // namespace

void decompress_page(arrow::util::Codec& codec, std::span<const uint8_t> in,
                     std::span<uint8_t> out) {
  PARQUET_ASSIGN_OR_THROW(const int64_t size,
                          codec.Decompress(std::ssize(in), in.data(), std::ssize(out), out.data()));
  require_intact_page(size == std::ssize(out));
}

void decompress_and_release(arrow::util::Codec& codec, std::span<const uint8_t> in,
                            std::span<uint8_t> out) {
  ConsumedBytes consumed(in);
  if (codec.compression_type() == arrow::Compression::SNAPPY) {
    decompress_snappy(consumed, out);
  } else if (const auto stream = codec.MakeDecompressor(); stream.ok()) {
    decompress_stream(**stream, consumed, out);
  } else {
    decompress_page(codec, in, out);
  }
}

}  // namespace stoker
