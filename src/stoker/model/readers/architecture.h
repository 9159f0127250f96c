#pragma once

// The names by which the supported architectures differ. To add one that computes the same function
// as one of these, add a row to the table in architecture.cpp.

#include <string_view>

#include "stoker/model/json_value.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// Keys of config.json. An empty one is a setting that the architecture does not have.
struct ConfigKeys {
  std::string_view hidden_size, intermediate_size, layers, heads, activation, epsilon, token_types;
  std::string_view head_dim = {};
  float default_epsilon = 1e-12F;
};

/// The modules of layer N are named `<stem>N.<name>`. Without `key` and `value`, `query` holds all
/// three.
struct LayerNames {
  std::string_view stem, query, key, value, attention_out, attention_norm, up, down, mlp_norm;
  std::string_view final_norm = {};  ///< After the last layer, if there is one.
};

/// The head of `...ForSequenceClassification`: out(activation(dense(first token))), or `out`
/// alone. classifier.cpp has the exceptions.
struct ClassifierNames {
  std::string_view dense;
  Activation activation;
  std::string_view out;
};

enum class PositionRule {
  kFromZero,
  kAfterPadding,  ///< After config.json's `pad_token_id`.
  kAfterOne,      ///< After 1, whatever config.json says.
};

/// Each has a reader of its own, but the decoders, from kLlama on, share one.
enum class Family {
  kBert,
  kDeberta,
  kModernBert,
  kNomicBert,
  kVit,
  kDinov2,
  kLlama,
  kMistral,
  kQwen2,
  kQwen3,
  kGemma3
};

struct Architecture {
  std::string_view model_type;
  std::string_view prefix;  ///< Before the encoder's tensor names, in a model saved with a head.
  ConfigKeys keys;
  LayerNames layer;
  ClassifierNames classifier;
  PositionRule positions = PositionRule::kFromZero;
  std::string_view relative_bias = {};  ///< The tensor of MPNet's bias by distance.
  Family family = Family::kBert;
  bool takes_images = false;

  bool is_decoder() const { return family >= Family::kLlama; }
};

/// The architecture that config.json names. Throws ModelError if that is not supported, or if the
/// file turns on a feature that would change what the encoder computes.
const Architecture& find_architecture(const JsonValue& config);

}  // namespace stoker
