#include <algorithm>
#include <vector>

#include <webp/decode.h>
#include <webp/demux.h>

#include "stoker/image/decoder.h"

namespace stoker::image {
namespace {

/// libwebp has no interface that gives rows in turn, so this holds the whole image.
class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view content) {
    const WebPData data{reinterpret_cast<const uint8_t*>(content.data()), content.size()};
    file_.reset(WebPDemux(&data));
    if (!file_ || !WebPDemuxGetFrame(file_.get(), 1, &frame_)) {
      throw BadImage("the WebP is damaged or cut off");
    }
    header_.size = {static_cast<int>(WebPDemuxGetI(file_.get(), WEBP_FF_CANVAS_WIDTH)),
                    static_cast<int>(WebPDemuxGetI(file_.get(), WEBP_FF_CANVAS_HEIGHT))};
    header_.orientation = read_orientation(chunk("EXIF"), chunk("XMP "));
    header_.has_alpha =
        frame_.has_alpha || (WebPDemuxGetI(file_.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG);
  }

  /// An animation's first frame may cover only part of the canvas. The rest is transparent black.
  void start(int first_row, Range /*columns*/) override {
    const size_t width = header_.size.width;
    canvas_.resize(width * header_.size.height);
    const std::span frame = std::span(canvas_).subspan(frame_.y_offset * width + frame_.x_offset);
    if (!WebPDecodeRGBAInto(frame_.fragment.bytes, frame_.fragment.size,
                            reinterpret_cast<uint8_t*>(frame.data()), frame.size_bytes(),
                            static_cast<int>(width * sizeof(Pixel)))) {
      throw BadImage("the WebP is damaged or cut off");
    }
    next_ = &canvas_[first_row * width];
  }

  void read(Pixel* row) override {
    std::copy_n(next_, header_.size.width, row);
    next_ += header_.size.width;
  }

  void finish() override {}

 private:
  std::string_view chunk(const char* name) const {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(file_.get(), name, 1, &found)) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  }

  std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> file_{nullptr, WebPDemuxDelete};
  WebPIterator frame_{};
  std::vector<Pixel> canvas_;
  const Pixel* next_ = nullptr;
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view content) {
  return std::make_unique<WebpDecoder>(content);
}

}  // namespace stoker::image
