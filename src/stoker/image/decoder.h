#pragma once

// What each image format implements.

#include <cstdint>
#include <memory>
#include <string_view>

#include "stoker/image/image.h"
#include "stoker/image/orientation.h"

namespace stoker::image {

/// Red, green, blue and alpha, from the lowest byte up.
using Pixel = uint32_t;
inline constexpr Pixel kOpaque = 0xFF000000;

/// From `begin` up to, but not including, `end`.
struct Range {
  int begin = 0;
  int end = 0;
};

/// Gives the rows of an image, from the top down.
class RowReader {
 public:
  virtual ~RowReader() = default;
  virtual void read(Pixel* row) = 0;
};

struct Header {
  ImageSize size;  ///< As it is stored, before it is turned upright.
  Orientation orientation;
  bool has_alpha = false;
};

/// Making one reads only the header. Failures throw BadImage.
class Decoder : public RowReader {
 public:
  const Header& header() const { return header_; }

  /// The next `read` gives `first_row`. It may write a whole row, but only `columns` are needed.
  virtual void start(int first_row, Range columns) = 0;

  /// Throws if the rows that have not been read are damaged or missing.
  virtual void finish() = 0;

 protected:
  Header header_;
};

/// `content` must outlive the decoder.
std::unique_ptr<Decoder> open_jpeg(std::string_view content);
std::unique_ptr<Decoder> open_png(std::string_view content);
std::unique_ptr<Decoder> open_webp(std::string_view content);

}  // namespace stoker::image
