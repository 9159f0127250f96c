#pragma once

// What the readers of the families of architectures share.

#include <string>
#include <string_view>

#include "stoker/model/readers/architecture.h"
#include "stoker/model/weights.h"

namespace stoker {

/// The form of a model's layers, and which of their weights it was saved with.
struct LayerShape {
  int intermediate_size = 0;
  bool gated = false;  ///< Whether the gate is stored above `up`, as one matrix.
  NormPlacement norm_placement = NormPlacement::kPost;
  bool has_first_attention_norm = true;
  Bias projection_bias = Bias::kPresent;
  Bias attention_out_bias = Bias::kPresent;
  Bias mlp_bias = Bias::kPresent;
  Bias norm_bias = Bias::kPresent;
};

/// A model's configuration and weights, with the names that its architecture gives them.
struct Checkpoint {
  const Architecture& architecture;
  const JsonValue& config;
  const Weights& weights;

  int width() const { return config[architecture.keys.hidden_size].as_size(); }
  int layers() const { return config[architecture.keys.layers].as_size(); }
  float epsilon() const;  ///< Of the norms.

  /// Whether the setting `key` gives some layers a bias.
  Bias bias(std::string_view key, Bias otherwise) const;

  /// The full name of a module of layer `index`.
  std::string in_layer(int index, std::string_view name) const;

  Norm norm(const std::string& module, Bias bias = Bias::kPresent) const;

  /// `embeddings.<name>_embeddings.weight`.
  Tensor embedding_table(std::string_view name, int rows) const;

  /// A transformer with its layers and final norm, but no embeddings.
  Transformer read_layers(const LayerShape& shape, const LayerNames& names) const;
  Transformer read_layers(const LayerShape& shape) const {
    return read_layers(shape, architecture.layer);
  }
};

Activation read_activation(const JsonValue& setting, std::string_view otherwise = "gelu");

/// Whether `layer_types` gives layer `index` a sliding window.
bool is_listed_as_sliding(const JsonValue& layer_types, int index);

/// Refuses a size that is stated, and is not `expected`.
void refuse_other_size(const JsonValue& setting, int expected);

/// The embeddings and layers that config.json describes: a transformer without its pooling, head
/// and storage. `image` is for an architecture that `takes_images`. A decoder's RoPE tables, and so
/// its `max_tokens`, cover at most `longest` positions.
Transformer read_transformer(const Checkpoint& checkpoint, int longest,
                             const ImageFormat& image = {});

/// Whether a ModernBERT's `sliding_window` gives it another window than `local_attention` would.
bool overrules_local_attention(const JsonValue& config);

// `read_transformer` chooses among these.
Transformer read_bert(const Checkpoint& checkpoint);
Transformer read_deberta(const Checkpoint& checkpoint);
Transformer read_modernbert(const Checkpoint& checkpoint);
Transformer read_decoder(const Checkpoint& checkpoint, int longest);
Transformer read_vit(const Checkpoint& checkpoint, const ImageFormat& image);
Transformer read_dinov2(const Checkpoint& checkpoint, const ImageFormat& image);

}  // namespace stoker
