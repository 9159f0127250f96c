#pragma once

// Bytes to pixels: a JPEG, PNG or WebP file becomes 8-bit RGB, upright, resized and cropped. The
// values are those of transformers' `load_image` followed by Pillow's `resize`.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "stoker/base/error.h"
#include "stoker/options/options.h"

namespace stoker {

/// Pillow's own threshold for an image that is suspiciously large.
inline constexpr int64_t kDefaultMaxPixels = 89'478'485;

/// The most pixels along one side. JPEG and WebP cannot hold more.
inline constexpr int kMaxImageSide = 65'535;

struct ImageSize {
  int width = 0;
  int height = 0;

  size_t bytes() const { return size_t{3} * width * height; }
};

enum class Filter { kBilinear, kBicubic, kLanczos };

/// How an image of any size is brought to one size: it is resized, and its centre is cut out.
struct ImageGeometry {
  ImageSize resized;  ///< No smaller than `cropped`.

  /// If set, the image keeps its proportions, and its shorter side gets the length of the sides
  /// of `resized`, which is a square.
  bool keeps_proportions = false;

  Filter filter = Filter::kBilinear;
  ImageSize cropped;
};

using Colour = std::array<uint8_t, 3>;

struct DecodeOptions {
  int64_t max_pixels = kDefaultMaxPixels;

  /// What shows through transparent pixels. Without it, transparency is ignored.
  std::optional<Colour> background = {};

  /// The best that may be used. The pixels do not depend on it.
  InstructionSet instruction_set = InstructionSet::kAuto;
};

/// The bytes are no image that can be used. The message does not name them.
class BadImage : public InputError {
  using InputError::InputError;
};

/// Fills `rgb`, [cropped.height, cropped.width, 3], from a file's `content`; of an animation, from
/// the first frame. Throws BadImage, and does so before decoding for an image past the limits.
void decode_image(std::string_view content, const ImageGeometry& geometry,
                  const DecodeOptions& options, std::span<uint8_t> rgb);

}  // namespace stoker
