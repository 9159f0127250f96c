#pragma once

#include <string_view>

namespace stoker::image {

/// What turns a stored image upright: the mirrorings, and then the exchange of rows and columns.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;

  bool operator==(const Orientation&) const = default;
};

/// What the EXIF block says or, if it has no such tag, the XMP packet. Either may be empty, and one
/// that is damaged says nothing.
Orientation read_orientation(std::string_view exif, std::string_view xmp);

}  // namespace stoker::image
