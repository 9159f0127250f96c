// ViT and DINOv2.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "stoker/model/readers/checkpoint.h"

namespace stoker {
namespace {

constexpr int kMostPatches = 1 << 16;

struct Grid {
  int height = 0;
  int width = 0;

  int64_t cells() const { return int64_t{height} * width; }
  bool operator==(const Grid&) const = default;
};

/// A setting that is one number for both, or [height, width].
Grid read_grid(const JsonValue& setting) {
  if (!setting || setting.is_number()) return {setting.as_size(), setting.as_size()};
  const std::vector<JsonValue> sides = setting.elements();
  if (sides.size() != 2) setting.fail("must be one number or two");
  return {sides[0].as_size(), sides[1].as_size()};
}

struct Tap {
  int index;
  float weight;
};

/// What cell `index` of `to` takes from a line of `from` cells, in PyTorch's bicubic interpolation
/// without `align_corners`.
std::array<Tap, 4> cubic_taps(int index, int from, int to) {
  constexpr double kA = -0.75;
  const double centre = (index + 0.5) * from / to - 0.5;
  std::array<Tap, 4> taps{};
  int source = static_cast<int>(std::floor(centre)) - 1;
  for (Tap& tap : taps) {
    const double x = std::abs(centre - source);
    const double weight =
        x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (((x - 5) * x + 8) * x - 4);
    tap = {std::clamp(source++, 0, from - 1), static_cast<float>(weight)};
  }
  return taps;
}

/// A table of the class token's row and a row for each cell of `from`, for the cells of `to`.
std::vector<float> resize_positions(const Tensor& table, Grid from, Grid to) {
  std::vector<float> stored = table.values();
  if (from == to) return stored;
  const size_t width = table.columns;
  std::vector<float> resized(stored.data(), stored.data() + width);
  resized.resize((1 + to.cells()) * width);
  for (int cell = 0; cell < to.cells(); ++cell) {
    float* row = &resized[(1 + cell) * width];
    for (const Tap y : cubic_taps(cell / to.width, from.height, to.height)) {
      for (const Tap x : cubic_taps(cell % to.width, from.width, to.width)) {
        const float* source = &stored[(1 + y.index * from.width + x.index) * width];
        for (size_t i = 0; i < width; ++i) row[i] += y.weight * x.weight * source[i];
      }
    }
  }
  return resized;
}

/// Rewrites the convolution as Embeddings::patches, and returns what it adds to every patch.
std::vector<float> read_patch_weights(const Checkpoint& checkpoint, Transformer& transformer) {
  const std::string module = "embeddings.patch_embeddings.projection";
  const int width = checkpoint.width();
  const int side = transformer.embeddings.patch_size;
  const Tensor stored =
      checkpoint.weights.tensor(module + ".weight", {width, 3, side, side}, width);
  std::vector<float> bias = checkpoint.weights.vector(module + ".bias", width).values();

  const ImageFormat& format = *transformer.image;
  const int pixels = side * side;
  std::vector<float> weights(static_cast<size_t>(width) * stored.columns);
  std::vector<float> row(stored.columns);
  for (int output = 0; output < width; ++output) {
    stored.read_row(output, row.data());
    float* rewritten = &weights[output * row.size()];
    double sum = bias[output];
    for (int channel = 0; channel < 3; ++channel) {
      const double slope = double{kMiddleByte} * format.rescale / format.deviation[channel];
      const double middle = slope - double{format.mean[channel]} / format.deviation[channel];
      for (int pixel = 0; pixel < pixels; ++pixel) {
        const float weight = row[channel * pixels + pixel];
        rewritten[3 * pixel + channel] = weight * slope;
        sum += weight * middle;
      }
    }
    bias[output] = sum;
  }
  transformer.embeddings.patches = {transformer.keep(std::move(weights), width), {}};
  return bias;
}

void add_patch_embeddings(const Checkpoint& checkpoint, const ImageFormat& image,
                          Transformer& transformer) {
  const JsonValue& config = checkpoint.config;
  refuse_other_size(config["num_channels"], 3);
  const auto [side, patch_width] = read_grid(config["patch_size"]);
  if (patch_width != side) config["patch_size"].refuse("square patches are");
  const Grid trained = read_grid(config["image_size"]);
  const Grid from{trained.height / side, trained.width / side};
  const Grid to{image.height / side, image.width / side};
  for (const Grid grid : {from, to}) {
    if (grid.cells() > 0 && grid.cells() <= kMostPatches) continue;
    config["patch_size"].fail(fmt::format(
        "cuts an image into {} patches; from 1 to {} are supported", grid.cells(), kMostPatches));
  }

  transformer.image = image;
  Embeddings& embeddings = transformer.embeddings;
  embeddings.patch_size = side;
  const std::vector<float> bias = read_patch_weights(checkpoint, transformer);

  const int width = checkpoint.width();
  const int stored_rows = 1 + static_cast<int>(from.cells());
  const std::vector<float> class_token =
      checkpoint.weights.tensor("embeddings.cls_token", {1, 1, width}, 1).values();
  std::vector<float> positions =
      resize_positions(checkpoint.weights.tensor("embeddings.position_embeddings",
                                                 {1, stored_rows, width}, stored_rows),
                       from, to);
  for (size_t i = 0; i < positions.size(); ++i) {
    positions[i] += i < class_token.size() ? class_token[i] : bias[i % width];
  }
  embeddings.positions = transformer.keep(std::move(positions), 1 + static_cast<int>(to.cells()));
}

/// Multiplies each output by a factor of its own.
void scale_outputs(Linear& linear, const Tensor& factors, Transformer& transformer) {
  const std::vector<float> scales = factors.values();
  std::vector<float> bias = linear.bias.values();
  for (size_t i = 0; i < bias.size(); ++i) bias[i] *= scales[i];
  linear.bias = transformer.keep(std::move(bias), 1);
  linear.weight.row_scales = reinterpret_cast<const float*>(transformer.keep(scales, 1).data);
}

}  // namespace

Transformer read_vit(const Checkpoint& checkpoint, const ImageFormat& image) {
  const JsonValue& config = checkpoint.config;
  if (read_grid(config["image_size"]) != Grid{image.height, image.width}) {
    config["image_size"].fail(fmt::format("must be the size of the processor's images, {} by {}",
                                          image.height, image.width));
  }
  Transformer transformer = checkpoint.read_layers({
      .intermediate_size = config["intermediate_size"].as_size(),
      .norm_placement = NormPlacement::kPre,
      .projection_bias = checkpoint.bias("qkv_bias", Bias::kPresent),
  });
  add_patch_embeddings(checkpoint, image, transformer);
  return transformer;
}

Transformer read_dinov2(const Checkpoint& checkpoint, const ImageFormat& image) {
  const JsonValue& config = checkpoint.config;
  if (const Grid trained = read_grid(config["image_size"]); trained.height != trained.width) {
    config["image_size"].refuse("a square is");
  }
  const int width = checkpoint.width();
  const double ratio = config["mlp_ratio"] ? config["mlp_ratio"].as_number() : 4;
  if (width * ratio < 2 || width * ratio > 0x1p24) config["mlp_ratio"].refuse();
  LayerShape shape{
      .intermediate_size = static_cast<int>(width * ratio),
      .gated = config["use_swiglu_ffn"].bool_or(false),
      .norm_placement = NormPlacement::kPre,
      .projection_bias = checkpoint.bias("qkv_bias", Bias::kPresent),
  };
  LayerNames names = checkpoint.architecture.layer;
  if (shape.gated) {
    shape.intermediate_size = (shape.intermediate_size * 2 / 3 + 7) / 8 * 8;
    names.up = "mlp.weights_in";
    names.down = "mlp.weights_out";
  }

  Transformer transformer = checkpoint.read_layers(shape, names);

  for (int index = 0; index < checkpoint.layers(); ++index) {
    const auto factors = [&](std::string_view name) {
      return checkpoint.weights.vector(checkpoint.in_layer(index, name), width);
    };
    TransformerLayer& layer = transformer.layers[index];
    if (shape.gated) layer.mlp.activation = Activation::kSilu;
    scale_outputs(layer.attention.output, factors("layer_scale1.lambda1"), transformer);
    scale_outputs(layer.mlp.down, factors("layer_scale2.lambda1"), transformer);
  }
  add_patch_embeddings(checkpoint, image, transformer);
  return transformer;
}

}  // namespace stoker
