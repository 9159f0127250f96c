#include "stoker/model/image_processor.h"

#include <algorithm>
#include <array>

#include "stoker/base/strings.h"

namespace stoker {
namespace {

constexpr int kLongestResizedSide = 4096;
constexpr int kUsualCrop = 224;

using Channels = std::array<float, 3>;

struct Statistics {
  Channels mean;
  Channels deviation;
};
constexpr Statistics kCentred = {{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};
constexpr Statistics kOfClip = {{0.48145466F, 0.4578275F, 0.40821073F},
                                {0.26862954F, 0.26130258F, 0.27577711F}};

/// What a `size` that is one number means.
enum class SizeRule {
  kSquare,
  kShorterSide,
  kConvNext,
  kSiglip,  ///< A square by default, yet transformers takes a given number as the shorter side.
};

/// One of transformers' classes, with what it assumes where the file is silent.
struct ProcessorClass {
  std::string_view name;
  std::string_view model_types;  ///< Those that use it if the file names no class.
  Filter filter;
  int size;
  SizeRule rule;
  bool crops;
  Statistics statistics;
};

constexpr auto kProcessorClasses = std::to_array<ProcessorClass>({
    {"ViT", "vit swin swinv2", Filter::kBilinear, 224, SizeRule::kSquare, false, kCentred},
    {"Bit", "bit dinov2", Filter::kBicubic, 224, SizeRule::kShorterSide, true, kOfClip},
    {"CLIP", "clip", Filter::kBicubic, 224, SizeRule::kShorterSide, true, kOfClip},
    {"DeiT", "deit", Filter::kBicubic, 256, SizeRule::kSquare, true, kCentred},
    {"Beit", "beit", Filter::kBicubic, 224, SizeRule::kSquare, false, kCentred},
    {"Siglip", "siglip", Filter::kBicubic, 224, SizeRule::kSiglip, false, kCentred},
    {"MobileNetV1", "mobilenet_v1", Filter::kBilinear, 256, SizeRule::kShorterSide, true, kCentred},
    {"MobileNetV2", "mobilenet_v2", Filter::kBilinear, 256, SizeRule::kShorterSide, true, kCentred},
    {"ConvNext", "convnext convnextv2 regnet resnet", Filter::kBicubic, 384, SizeRule::kConvNext,
     false, kCentred},
});

bool has_word(std::string_view words, const std::string& word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

const ProcessorClass& find_processor_class(const JsonValue& saved, ModelFiles& files,
                                           const std::filesystem::path& folder) {
  JsonValue named = saved["image_processor_type"];
  if (!named) named = saved["feature_extractor_type"];
  const bool names_class = static_cast<bool>(named);
  if (!names_class) {
    const JsonValue config = files.optional_json(folder / "config.json");
    if (config["image_processor_type"]) {
      config["image_processor_type"].refuse("move it to preprocessor_config.json");
    }
    named = config["model_type"];
  }
  if (!named) saved["image_processor_type"].fail("is missing");

  const std::string name = named.as_string();
  const std::string stem =
      name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  std::string known;
  for (const ProcessorClass& candidate : kProcessorClasses) {
    if (names_class ? stem == candidate.name : has_word(candidate.model_types, name)) {
      return candidate;
    }
    known.append(known.empty() ? "" : ", ").append(candidate.name);
  }
  named.refuse("stoker has the image processors of " + known);
}

void refuse_other_steps(const JsonValue& saved) {
  constexpr std::string_view kKnownSteps =
      "do_resize do_center_crop do_rescale do_normalize do_convert_rgb do_reduce_labels";
  for (const auto& [key, value] : saved.members()) {
    const bool is_step = key.starts_with("do_") || key == "auto_map" || key == "use_square_size";
    if (is_step && value.is_set() && !has_word(kKnownSteps, key)) value.refuse();
  }
  if (!saved["do_resize"].bool_or(true)) saved["do_resize"].refuse("images must get one size");
}

Filter read_filter(const JsonValue& resample, Filter otherwise) {
  if (!resample) return otherwise;
  const int64_t code = resample.as_integer();
  if (code < 1 || code > 3) resample.refuse("use 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
  return code == 1 ? Filter::kLanczos : code == 2 ? Filter::kBilinear : Filter::kBicubic;
}

int read_side(const JsonValue& side) {
  return static_cast<int>(side.as_integer(1, kLongestResizedSide));
}

/// One number, or a height and a width.
ImageSize read_image_size(const JsonValue& size, int otherwise) {
  if (!size) return {otherwise, otherwise};
  if (size.is_number()) return {read_side(size), read_side(size)};
  for (const auto& [key, value] : size.members()) {
    if (value && key != "height" && key != "width") value.refuse();
  }
  return {read_side(size["width"]), read_side(size["height"])};
}

/// ConvNeXT crops as part of its resize, unless the size is large.
void apply_crop_fraction(const JsonValue& saved, ImageGeometry& geometry) {
  constexpr int kUncroppedSize = 384;
  const int side = geometry.cropped.width;
  if (!geometry.keeps_proportions) saved["size"].fail("must give shortest_edge");
  geometry.keeps_proportions = side < kUncroppedSize;
  if (!geometry.keeps_proportions) return;
  const double fraction = saved["crop_pct"] ? saved["crop_pct"].as_number() : 0.875;
  if (fraction < 0.1 || fraction > 1) saved["crop_pct"].refuse();
  const int resized = static_cast<int>(side / fraction);
  geometry.resized = {resized, resized};
}

ImageGeometry read_geometry(const JsonValue& saved, const ProcessorClass& kind) {
  ImageGeometry geometry;
  geometry.filter = read_filter(saved["resample"], kind.filter);
  const JsonValue size = saved["size"];
  const bool is_number = !size || size.is_number();
  if (!is_number && size["longest_edge"]) size["longest_edge"].refuse();
  const JsonValue shorter = is_number ? JsonValue() : size["shortest_edge"];
  if (size.is_number() && kind.rule == SizeRule::kSiglip) {
    size.refuse("for SigLIP, give height and width");
  }
  const bool is_square = kind.rule == SizeRule::kSquare || kind.rule == SizeRule::kSiglip;
  if (size.is_number() && saved["default_to_square"].bool_or(is_square) != is_square) {
    saved["default_to_square"].refuse("give size as shortest_edge, or as height and width");
  }
  geometry.keeps_proportions = is_number ? !is_square : !!shorter;
  geometry.cropped = geometry.resized = read_image_size(shorter ? shorter : size, kind.size);

  const bool crops = saved["do_center_crop"].bool_or(kind.crops);
  if (kind.rule == SizeRule::kConvNext) {
    if (crops) saved["do_center_crop"].refuse();
    apply_crop_fraction(saved, geometry);
  } else if (crops) {
    geometry.cropped = read_image_size(saved["crop_size"], kUsualCrop);
    if (geometry.cropped.width > geometry.resized.width ||
        geometry.cropped.height > geometry.resized.height) {
      saved["crop_size"].fail("is larger than size, and padding is not supported");
    }
  } else if (geometry.keeps_proportions) {
    saved["do_center_crop"].fail("is off, so images would differ in size");
  }
  return geometry;
}

Channels read_channels(const JsonValue& saved, Channels values) {
  if (!saved) return values;
  const std::vector<JsonValue> given = saved.is_number() ? std::vector(3, saved) : saved.elements();
  if (given.size() != values.size()) saved.fail("must have a value for red, green and blue");
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(given[i].as_number());
  return values;
}

}  // namespace

ImageProcessorConfig read_image_processor(ModelFiles& files, const std::filesystem::path& folder) {
  JsonValue saved = files.optional_json(folder / "processor_config.json")["image_processor"];
  if (!saved) saved = files.json(folder / "preprocessor_config.json");
  const ProcessorClass& kind = find_processor_class(saved, files, folder);
  refuse_other_steps(saved);

  const ImageGeometry geometry = read_geometry(saved, kind);
  ImageFormat format{.height = geometry.cropped.height, .width = geometry.cropped.width};
  if (!saved["do_rescale"].bool_or(true)) {
    format.rescale = 1;
  } else if (saved["rescale_factor"]) {
    format.rescale = static_cast<float>(saved["rescale_factor"].as_number());
  }
  if (saved["do_normalize"].bool_or(true)) {
    format.mean = read_channels(saved["image_mean"], kind.statistics.mean);
    format.deviation = read_channels(saved["image_std"], kind.statistics.deviation);
    if (std::ranges::count(format.deviation, 0) > 0) saved["image_std"].fail("has a zero");
  }
  return {geometry, format};
}

}  // namespace stoker
