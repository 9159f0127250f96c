#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

namespace stoker::image {

inline constexpr std::string_view kHexExifKey = "Raw profile type exif";
inline constexpr std::string_view kXmpKey = "XML:com.adobe.xmp";

/// Filtered rows, followed by enough bytes that four can be read at any pixel.
using InflatedPng = std::unique_ptr<uint8_t[]>;

/// A PNG file as libpng is to read it: without the chunks that do not bear on the pixels, and with
/// the orientation, which may be stored last, ahead of them.
class PngStream {
 public:
  /// `content` begins with the signature, and must outlive this.
  explicit PngStream(std::string_view content);

  /// Throws BadImage at the end.
  void read(char* out, size_t count);

  /// The `size` bytes of filtered rows, for the fast path of png_rows.h. Null if they are too large
  /// to hold, or their size or checksum is wrong.
  InflatedPng inflate_pixels(size_t size) const;

 private:
  std::deque<std::string_view> pieces_;     ///< What is left to read.
  std::vector<std::string_view> deflated_;  ///< The data of the IDAT chunks.
};

}  // namespace stoker::image
