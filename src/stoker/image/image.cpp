#include "stoker/image/image.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "stoker/image/resize.h"

namespace stoker {
namespace {

using image::Axis;
using image::Pixel;

/// For the message about a file that is something else.
std::string_view other_kind_of(std::string_view content) {
  using namespace std::string_view_literals;
  const std::string_view box = content.substr(std::min<size_t>(content.size(), 4));
  if (content.empty()) return "empty";
  if (content.starts_with("GIF8")) return "a GIF";
  if (content.starts_with("BM")) return "a BMP";
  if (content.starts_with("II*\0"sv) || content.starts_with("MM\0*"sv)) return "a TIFF";
  if (box.starts_with("ftypavi")) return "an AVIF";
  if (box.starts_with("ftyphei") || box.starts_with("ftypmif1")) return "a HEIC";
  if (content.starts_with('<')) return "HTML, SVG or XML";
  if (content.starts_with("version https://git-lfs")) return "a Git LFS pointer";
  return "of an unknown kind";
}

std::unique_ptr<image::Decoder> open_by_content(std::string_view content) {
  if (content.starts_with("\xFF\xD8\xFF")) return image::open_jpeg(content);
  if (content.starts_with("\x89PNG\r\n\x1A\n")) return image::open_png(content);
  if (content.size() >= 12 && content.starts_with("RIFF") && content.substr(8, 4) == "WEBP") {
    return image::open_webp(content);
  }
  throw BadImage("the content is {}, not a JPEG, PNG or WebP image", other_kind_of(content));
}

void check_limits(ImageSize size, int64_t max_pixels) {
  if (int64_t{size.width} * size.height > max_pixels) {
    throw BadImage("the image has {} x {} pixels, more than the {} of --max-pixels", size.width,
                   size.height, max_pixels);
  }
  if (std::max(size.width, size.height) > kMaxImageSide) {
    throw BadImage("the image has {} x {} pixels, more than the limit of {} a side", size.width,
                   size.height, kMaxImageSide);
  }
}

/// Alpha-composites the rows of an image over a background colour.
class CompositedRows final : public image::RowReader {
 public:
  CompositedRows(RowReader& source, image::Range columns, Colour background)
      : source_(source), columns_(columns), background_(background) {}

  void read(Pixel* row) override {
    source_.read(row);
    for (int x = columns_.begin; x < columns_.end; ++x) {
      const Pixel alpha = row[x] >> 24;
      Pixel composited = 0;
      for (int channel = 0; channel < 3; ++channel) {
        const Pixel value = row[x] >> 8 * channel & 255;
        composited |= (value * alpha + background_[channel] * (255 - alpha) + 127) / 255
                      << 8 * channel;
      }
      row[x] = composited;
    }
  }

 private:
  RowReader& source_;
  image::Range columns_;
  Colour background_;
};

/// An ImageGeometry, in terms of the stored image. Only the small result is turned upright.
struct ResizePlan {
  Axis x;
  Axis y;
  bool resizes_x_first = true;
};

ResizePlan plan_for(const image::Header& header, const ImageGeometry& geometry) {
  const auto [mirrors_x, mirrors_y, transposes] = header.orientation;
  ImageSize upright = header.size;
  if (transposes) std::swap(upright.width, upright.height);
  ImageSize resized = geometry.resized;
  if (geometry.keeps_proportions) {
    const int shorter = std::min(upright.width, upright.height);
    resized = {static_cast<int>(int64_t{resized.width} * upright.width / shorter),
               static_cast<int>(int64_t{resized.height} * upright.height / shorter)};
  }

  // Each pass rounds to bytes, so the order shows in the result. This is how Pillow chooses it.
  const int removed_rows = upright.height - resized.height;
  const bool height_first =
      removed_rows > 0 && removed_rows > 2 * int64_t{upright.width - resized.width};

  ResizePlan plan{.x = {upright.width, resized.width, geometry.cropped.width},
                  .y = {upright.height, resized.height, geometry.cropped.height},
                  .resizes_x_first = height_first == transposes};
  if (transposes) std::swap(plan.x, plan.y);
  plan.x.is_mirrored = mirrors_x;
  plan.y.is_mirrored = mirrors_y;
  return plan;
}

void write_upright(image::RowReader& rows, const ResizePlan& plan, bool transposes, uint8_t* rgb) {
  const int width = plan.x.cropped;
  const int height = plan.y.cropped;
  ptrdiff_t x_step = transposes ? ptrdiff_t{3} * height : 3;
  const ptrdiff_t y_step = transposes ? 3 : ptrdiff_t{3} * width;
  if (plan.x.is_mirrored) rgb += (width - 1) * std::exchange(x_step, -x_step);

  std::vector<Pixel> buffer(image::padded_width(width));
  Pixel* const row = buffer.data();
  for (int y = 0; y < height; ++y) {
    rows.read(row);
    uint8_t* out = rgb + (plan.y.is_mirrored ? height - 1 - y : y) * y_step;
    for (int x = 0; x < width; ++x) std::memcpy(out + x * x_step, row + x, 3);
  }
}

}  // namespace

void decode_image(std::string_view content, const ImageGeometry& geometry,
                  const DecodeOptions& options, std::span<uint8_t> rgb) {
  const std::unique_ptr<image::Decoder> decoder = open_by_content(content);
  const image::Header& header = decoder->header();
  check_limits(header.size, options.max_pixels);

  const ResizePlan plan = plan_for(header, geometry);
  const image::Taps x_taps = make_taps(plan.x, geometry.filter);
  const image::Taps y_taps = make_taps(plan.y, geometry.filter);
  const image::Range rows = y_taps.span();
  decoder->start(rows.begin, x_taps.span());

  image::RowReader* source = decoder.get();
  std::optional<CompositedRows> composited;
  if (options.background && header.has_alpha) {
    source = &composited.emplace(*source, x_taps.span(), *options.background);
  }

  const image::Convolve convolve = image::convolve_for(options.instruction_set);
  const int width = header.size.width;
  std::unique_ptr<image::RowReader> first;
  std::unique_ptr<image::RowReader> second;
  if (plan.resizes_x_first) {
    first = resize_horizontally(*source, width, rows.end - rows.begin, x_taps, convolve);
    second = resize_vertically(*first, x_taps.lines(), {0, x_taps.lines()}, y_taps, convolve);
  } else {
    first = resize_vertically(*source, width, x_taps.span(), y_taps, convolve);
    second = resize_horizontally(*first, width, y_taps.lines(), x_taps, convolve);
  }
  write_upright(*second, plan, header.orientation.transposes, rgb.data());
  decoder->finish();
}

}  // namespace stoker
