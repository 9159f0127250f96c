#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include "stoker/image/decoder.h"

// These need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace stoker::image {
namespace {

/// Each scan of a progressive file is a pass over the whole image, and takes only a few bytes.
constexpr int kMaxJpegScans = 100;

/// Colour is interpolated from its neighbours, so the edge of a cropped scanline is not exact.
constexpr int kJpegCropMargin = 8;

/// libjpeg's callbacks must not return. The exception unwinds through its C frames, which own
/// nothing: all its memory belongs to the decompressor.
[[noreturn]] void throw_jpeg_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw BadImage("the JPEG cannot be decoded: {}", message.data());
}

/// libjpeg goes on after whatever it warns of. These are the warnings after which it makes pixels
/// up; the others, such as stray bytes between markers, are common and lose nothing.
void on_jpeg_message(j_common_ptr codec, int /*level*/) {
  const int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF) throw BadImage("the JPEG is cut off");
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    throw_jpeg_error(codec);
  }
}

void limit_jpeg_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > kMaxJpegScans) {
    throw BadImage("the JPEG has more than the limit of {} scans", kMaxJpegScans);
  }
}

/// Adobe's convention, which Pillow assumes of every file, stores 255 for no ink.
Pixel rgb_of_inverted_cmyk(Pixel cmyk) {
  Pixel rgb = 0;
  for (const int shift : {0, 8, 16})
    rgb |= ((cmyk >> shift & 255) * (cmyk >> 24) + 127) / 255 << shift;
  return rgb;
}

struct Decompressor : jpeg_decompress_struct {
  Decompressor() : jpeg_decompress_struct() {
    err = jpeg_std_error(&errors);
    errors.error_exit = throw_jpeg_error;
    errors.emit_message = on_jpeg_message;
    jpeg_create_decompress(this);
    progress = &monitor;
    monitor.progress_monitor = limit_jpeg_scans;
  }
  ~Decompressor() { jpeg_destroy_decompress(this); }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view content) : has_end_(content.ends_with("\xFF\xD9")) {
    jpeg_mem_src(&codec_, reinterpret_cast<const unsigned char*>(content.data()), content.size());
    jpeg_save_markers(&codec_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&codec_, TRUE);
    header_.size = {static_cast<int>(codec_.image_width), static_cast<int>(codec_.image_height)};
    header_.orientation = saved_orientation();
    if (codec_.out_color_space != JCS_CMYK) codec_.out_color_space = JCS_EXT_RGBX;
  }

  void start(int first_row, Range columns) override {
    jpeg_start_decompress(&codec_);
    left_ = std::max(columns.begin - kJpegCropMargin, 0);
    JDIMENSION width = std::min(columns.end + kJpegCropMargin, header_.size.width) - left_;
    jpeg_crop_scanline(&codec_, &left_, &width);
    if (first_row > 0) jpeg_skip_scanlines(&codec_, first_row);
  }

  void read(Pixel* row) override {
    Pixel* pixels = row + left_;
    auto* bytes = reinterpret_cast<JSAMPROW>(pixels);
    jpeg_read_scanlines(&codec_, &bytes, 1);
    if (codec_.out_color_space == JCS_CMYK) {
      std::transform(pixels, pixels + codec_.output_width, pixels, rgb_of_inverted_cmyk);
    }
  }

  void finish() override {
    if (has_end_) return;
    std::vector<Pixel> row(header_.size.width);
    while (codec_.output_scanline < codec_.output_height) read(row.data());
  }

 private:
  Orientation saved_orientation() const {
    constexpr std::string_view kExifName("Exif\0\0", 6);
    std::string exif;  // A long block goes on in further markers.
    std::string_view xmp;
    for (jpeg_saved_marker_ptr marker = codec_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifName)) exif += data.substr(kExifName.size());
      if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
    }
    return read_orientation(exif, xmp);
  }

  Decompressor codec_;
  bool has_end_;  ///< The closing marker cannot occur inside a scan, so the file is not cut off.
  JDIMENSION left_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view content) {
  return std::make_unique<JpegDecoder>(content);
}

}  // namespace stoker::image
