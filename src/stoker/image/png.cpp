#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <png.h>

#include "stoker/image/decoder.h"
#include "stoker/image/png_rows.h"
#include "stoker/image/png_stream.h"

namespace stoker::image {
namespace {

/// The longest text that is inflated in search of an orientation.
constexpr size_t kMaxTextChunkBytes = 1 << 20;

/// ImageMagick's form: three lines of heading, then lines of hexadecimal digits.
std::string bytes_of_hex_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
  std::string digits(text);
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(digits.data() + at, digits.data() + at + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

/// The exception unwinds through libpng's C frames, as its own longjmp would.
[[noreturn]] void throw_png_error(png_structp /*codec*/, png_const_charp message) {
  throw BadImage("the PNG cannot be decoded: {}", message);
}

struct PngCodec {
  PngCodec()
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error,
                                   [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)) {
    if (!info) throw std::bad_alloc();
  }
  ~PngCodec() { png_destroy_read_struct(&png, &info, nullptr); }
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;

  png_structp png;
  png_infop info;
};

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view content) : stream_(content) {
    auto& [png, info] = codec_;
    png_set_read_fn(png, &stream_, supply);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The caller has lower ones.
    png_set_chunk_malloc_max(png, kMaxTextChunkBytes);
    png_read_info(png, info);
    const int colours = png_get_color_type(png, info);
    header_.size = {static_cast<int>(png_get_image_width(png, info)),
                    static_cast<int>(png_get_image_height(png, info))};
    header_.orientation = saved_orientation();
    header_.has_alpha = (colours & PNG_COLOR_MASK_ALPHA) || png_get_valid(png, info, PNG_INFO_tRNS);
  }

  void start(int first_row, Range columns) override {
    if (!start_fast_path(columns)) start_libpng();
    skip_to(first_row);
  }

  void read(Pixel* row) override {
    const int width = header_.size.width;
    if (deinterlaced_.empty()) {
      decode_row(row);
    } else {
      std::copy_n(deinterlaced_row(next_row_), width, row);
    }
    ++next_row_;
  }

  /// The fast path has verified the checksum already.
  void finish() override {
    if (!fast_rows_) skip_to(header_.size.height);
  }

 private:
  static void supply(png_structp png, png_bytep out, size_t count) {
    static_cast<PngStream*>(png_get_io_ptr(png))->read(reinterpret_cast<char*>(out), count);
  }

  /// False for the rare layouts, and for damage, which libpng can describe.
  bool start_fast_path(Range columns) {
    auto& [png, info] = codec_;
    const bool has_colour_key = png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE &&
                                png_get_valid(png, info, PNG_INFO_tRNS);
    if (png_get_bit_depth(png, info) != 8 || is_interlaced() || has_colour_key) return false;
    InflatedPng filtered =
        stream_.inflate_pixels((png_get_rowbytes(png, info) + 1) * header_.size.height);
    if (!filtered) return false;
    fast_rows_.emplace(std::move(filtered), header_.size.width, png_get_channels(png, info),
                       columns.end, palette());
    return true;
  }

  void start_libpng() {
    auto& [png, info] = codec_;
    png_set_expand(png);
    png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    if (is_interlaced()) {
      const auto [width, height] = header_.size;
      deinterlaced_.resize(static_cast<size_t>(width) * height);
      for (int row = 0; row < passes * height; ++row) decode_row(deinterlaced_row(row % height));
    }
  }

  bool is_interlaced() const {
    return png_get_interlace_type(codec_.png, codec_.info) != PNG_INTERLACE_NONE;
  }

  /// An index past a palette's end is black.
  Palette palette() const {
    auto& [png, info] = codec_;
    Palette palette;
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE) {
      for (Pixel gray = 0; gray < palette.size(); ++gray) palette[gray] = gray * 0x010101 | kOpaque;
      return palette;
    }
    png_colorp colours = nullptr;
    png_bytep alphas = nullptr;
    int colour_count = 0;
    int alpha_count = 0;
    png_get_PLTE(png, info, &colours, &colour_count);
    png_get_tRNS(png, info, &alphas, &alpha_count, nullptr);
    for (int index = 0; index < std::ssize(palette); ++index) {
      const png_color colour = index < colour_count ? colours[index] : png_color{};
      const Pixel alpha = index < alpha_count ? alphas[index] : 255;
      palette[index] = colour.red | colour.green << 8 | colour.blue << 16 | alpha << 24;
    }
    return palette;
  }

  Orientation saved_orientation() const {
    std::string exif;
    std::string_view xmp;
    png_textp texts = nullptr;
    const int count = png_get_text(codec_.png, codec_.info, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      if (text.key == kHexExifKey) exif = bytes_of_hex_profile(text.text);
      if (text.key == kXmpKey) xmp = text.text;
    }
    png_uint_32 size = 0;
    if (png_bytep bytes = nullptr; png_get_eXIf_1(codec_.png, codec_.info, &size, &bytes)) {
      exif.assign(bytes, bytes + size);
    }
    return read_orientation(exif, xmp);
  }

  void decode_row(Pixel* row) {
    if (fast_rows_) return fast_rows_->read(row);
    png_read_row(codec_.png, reinterpret_cast<png_bytep>(row), nullptr);
  }

  void skip_to(int row) {
    for (; next_row_ < row; ++next_row_) {
      if (deinterlaced_.empty()) decode_row(nullptr);
    }
  }

  Pixel* deinterlaced_row(int row) {
    return &deinterlaced_[static_cast<size_t>(row) * header_.size.width];
  }

  PngStream stream_;
  PngCodec codec_;
  std::optional<PngRows> fast_rows_;
  std::vector<Pixel> deinterlaced_;  ///< All of it, since no row is complete before the last pass.
  int next_row_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view content) {
  return std::make_unique<PngDecoder>(content);
}

}  // namespace stoker::image
