#include "stoker/image/png_stream.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include <libdeflate.h>

#include "stoker/base/sizes.h"
#include "stoker/image/image.h"

namespace stoker::image {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPngSignatureBytes = 8;
constexpr size_t kChunkFramingBytes = 12;  ///< The length, the type and, last, a checksum.
constexpr size_t kMaxHeaderChunks = 16;
constexpr size_t kMaxInflatedBytes = 32 * kMiB;
constexpr size_t kMaxIdatChunks = 1 << 16;

/// libpng ends its reading of the header with the start of the first IDAT chunk. With this one
/// first, all the pixels are still to come.
constexpr std::string_view kEmptyIdatChunk = "\0\0\0\0IDAT\x35\xAF\x06\x1E"sv;

size_t chunk_length(std::string_view chunk) {
  size_t length = 0;
  for (const char byte : chunk.substr(0, 4)) length = length << 8 | static_cast<uint8_t>(byte);
  return length;
}

bool may_hold_orientation(std::string_view type, std::string_view data) {
  const bool is_text = type == "tEXt" || type == "zTXt" || type == "iTXt";
  return type == "eXIf" ||
         (is_text && (data.starts_with(kHexExifKey) || data.starts_with(kXmpKey)));
}

}  // namespace

PngStream::PngStream(std::string_view content) : pieces_{content.substr(0, kPngSignatureBytes)} {
  std::string_view from_pixels;
  for (std::string_view rest = content.substr(kPngSignatureBytes);
       rest.size() >= kChunkFramingBytes;) {
    const size_t length = chunk_length(rest);
    const std::string_view type = rest.substr(4, 4);
    if (type == "IDAT" && from_pixels.empty()) from_pixels = rest;
    const bool ends_first_frame = type == "IEND" || (!from_pixels.empty() && type == "fcTL");
    if (ends_first_frame || kChunkFramingBytes + length > rest.size()) break;

    const std::string_view data = rest.substr(8, length);
    if (type == "IDAT" && deflated_.size() < kMaxIdatChunks) deflated_.push_back(data);
    const bool is_layout =
        from_pixels.empty() && (type == "IHDR" || type == "PLTE" || type == "tRNS");
    if ((is_layout || may_hold_orientation(type, data)) && pieces_.size() <= kMaxHeaderChunks) {
      pieces_.push_back(rest.substr(0, kChunkFramingBytes + length));
    }
    rest.remove_prefix(kChunkFramingBytes + length);
  }
  if (!from_pixels.empty()) pieces_.insert(pieces_.end(), {kEmptyIdatChunk, from_pixels});
}

void PngStream::read(char* out, size_t count) {
  while (count > 0) {
    if (pieces_.empty()) throw BadImage("the PNG is cut off");
    const size_t copied = pieces_.front().copy(out, count);
    pieces_.front().remove_prefix(copied);
    if (pieces_.front().empty()) pieces_.pop_front();
    out += copied;
    count -= copied;
  }
}

InflatedPng PngStream::inflate_pixels(size_t size) const {
  size_t deflated_size = 0;
  for (const std::string_view data : deflated_) deflated_size += data.size();
  if (std::max(size, deflated_size) > kMaxInflatedBytes) return nullptr;
  std::string deflated;
  deflated.reserve(deflated_size);
  for (const std::string_view data : deflated_) deflated += data;

  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  auto inflated = std::make_unique_for_overwrite<uint8_t[]>(size + sizeof(uint32_t));
  std::fill_n(&inflated[size], sizeof(uint32_t), 0);
  if (!inflater ||
      libdeflate_zlib_decompress(inflater.get(), deflated.data(), deflated.size(), inflated.get(),
                                 size, nullptr) != LIBDEFLATE_SUCCESS) {
    return nullptr;
  }
  return inflated;
}

}  // namespace stoker::image
