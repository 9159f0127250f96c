// tests/python/models/test_image_pixels.py compares the pixels with Pillow's.

#include "stoker/image/image.h"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "stoker/image/orientation.h"

namespace stoker {
namespace {

std::vector<std::string> seed_images() {
  std::vector<std::string> contents;
  for (const auto& entry : std::filesystem::directory_iterator(STOKER_IMAGE_SEEDS)) {
    std::ifstream file(entry.path(), std::ios::binary);
    contents.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  EXPECT_FALSE(contents.empty());
  return contents;
}

std::vector<uint8_t> decoded(std::string_view content, const ImageGeometry& geometry,
                             InstructionSet instruction_set = InstructionSet::kAuto) {
  std::vector<uint8_t> rgb(geometry.cropped.bytes());
  decode_image(content, geometry, {.instruction_set = instruction_set}, rgb);
  return rgb;
}

TEST(Image, HasTheSamePixelsOnEveryInstructionSet) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (const std::string& content : seed_images()) {
    for (const Filter filter : {Filter::kBilinear, Filter::kBicubic, Filter::kLanczos}) {
      const int side = up_to(70);
      const ImageGeometry geometry{{side, side}, up_to(2) == 1, filter, {up_to(side), up_to(side)}};
      const std::vector<uint8_t> portable = decoded(content, geometry, InstructionSet::kPortable);
      EXPECT_EQ(decoded(content, geometry, InstructionSet::kAvx2), portable);
      EXPECT_EQ(decoded(content, geometry, InstructionSet::kAvx512), portable);
    }
  }
}

TEST(Image, ThatIsCutOffIsRefusedOrWhole) {
  const ImageGeometry geometry{{8, 8}, false, Filter::kBilinear, {4, 4}};
  for (const std::string& content : seed_images()) {
    const std::vector<uint8_t> whole = decoded(content, geometry);
    size_t refusals = 0;
    for (size_t size = 0; size < content.size(); ++size) {
      // A copy, so that a sanitizer sees a read past its end.
      const std::vector<char> start(content.data(), content.data() + size);
      try {
        EXPECT_EQ(decoded({start.data(), size}, geometry), whole)
            << size << " of " << content.size();
      } catch (const BadImage&) {
        ++refusals;
      }
    }
    EXPECT_GT(refusals + 16, content.size());
  }
}

TEST(Orientation, IsReadOnlyFromWithinTheBlock) {
  using namespace std::string_literals;
  const std::string exif = "II*\0\x08\0\0\0\x01\0\x12\x01\x04\0\x01\0\0\0\x06\0\0\0"s;
  const image::Orientation turned_right{.mirrors_y = true, .transposes = true};
  EXPECT_EQ(image::read_orientation(exif, ""), turned_right);
  for (size_t size = 0; size < exif.size(); ++size) {
    EXPECT_EQ(image::read_orientation(std::string_view(exif).substr(0, size), ""),
              image::Orientation());
  }
  EXPECT_EQ(image::read_orientation("II*\0\xff\xff\xff\xff"s, "tiff:Orientation>6"), turned_right);
  EXPECT_EQ(image::read_orientation("", "tiff:Orientation=\""), image::Orientation());
}

}  // namespace
}  // namespace stoker
