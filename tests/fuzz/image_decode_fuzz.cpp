#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "stoker/image/image.h"
#include "stoker/image/orientation.h"

/// Any content is decoded or refused with BadImage, and as metadata it is read within its bounds.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view content(reinterpret_cast<const char*>(data), size);
  stoker::image::read_orientation(content, content);

  const stoker::ImageGeometry geometry{{24, 24}, size % 2 == 0, stoker::Filter::kBicubic, {17, 20}};
  std::vector<uint8_t> rgb(geometry.cropped.bytes());
  try {
    stoker::decode_image(content, geometry, {.max_pixels = 1 << 18, .background = {{1, 2, 3}}},
                         rgb);
  } catch (const stoker::BadImage&) {
    return 0;
  }
  return 0;
}
