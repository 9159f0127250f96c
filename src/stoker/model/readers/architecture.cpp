#include "stoker/model/readers/architecture.h"

#include <array>
#include <initializer_list>
#include <string>

#include "stoker/model/readers/nomic_bert.h"

namespace stoker {
namespace {

constexpr ConfigKeys kBertKeys = {
    .hidden_size = "hidden_size",
    .intermediate_size = "intermediate_size",
    .layers = "num_hidden_layers",
    .heads = "num_attention_heads",
    .activation = "hidden_act",
    .epsilon = "layer_norm_eps",
    .token_types = "type_vocab_size",
};

constexpr ConfigKeys kDistilBertKeys = {
    .hidden_size = "dim",
    .intermediate_size = "hidden_dim",
    .layers = "n_layers",
    .heads = "n_heads",
    .activation = "activation",
    .epsilon = {},
    .token_types = {},
};

constexpr ConfigKeys kMpnetKeys = [] {
  ConfigKeys keys = kBertKeys;
  keys.token_types = {};
  return keys;
}();

/// BERT's, but for the last two members.
constexpr ConfigKeys keys_like_bert(std::string_view head_dim, float default_epsilon) {
  ConfigKeys keys = kBertKeys;
  keys.head_dim = head_dim;
  keys.default_epsilon = default_epsilon;
  return keys;
}

constexpr ConfigKeys kModernBertKeys = [] {
  ConfigKeys keys = keys_like_bert("head_dim", 1e-5F);
  keys.activation = "hidden_activation";
  keys.epsilon = "norm_eps";
  return keys;
}();

constexpr ConfigKeys kLlamaKeys = [] {
  ConfigKeys keys = keys_like_bert("head_dim", 1e-6F);
  keys.epsilon = "rms_norm_eps";
  return keys;
}();

constexpr ConfigKeys kGemmaKeys = [] {
  ConfigKeys keys = kLlamaKeys;
  keys.activation = "hidden_activation";
  return keys;
}();

constexpr LayerNames kBertLayer = {
    .stem = "encoder.layer.",
    .query = "attention.self.query",
    .key = "attention.self.key",
    .value = "attention.self.value",
    .attention_out = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .mlp_norm = "output.LayerNorm",
};

constexpr LayerNames kDistilBertLayer = {
    .stem = "transformer.layer.",
    .query = "attention.q_lin",
    .key = "attention.k_lin",
    .value = "attention.v_lin",
    .attention_out = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .up = "ffn.lin1",
    .down = "ffn.lin2",
    .mlp_norm = "output_layer_norm",
};

constexpr LayerNames kMpnetLayer = {
    .stem = "encoder.layer.",
    .query = "attention.attn.q",
    .key = "attention.attn.k",
    .value = "attention.attn.v",
    .attention_out = "attention.attn.o",
    .attention_norm = "attention.LayerNorm",
    .up = "intermediate.dense",
    .down = "output.dense",
    .mlp_norm = "output.LayerNorm",
};

constexpr LayerNames kDebertaLayer = [] {
  LayerNames names = kBertLayer;
  names.query = "attention.self.query_proj";
  names.key = "attention.self.key_proj";
  names.value = "attention.self.value_proj";
  return names;
}();

constexpr LayerNames kModernBertLayer = {
    .stem = "layers.",
    .query = "attn.Wqkv",
    .key = {},
    .value = {},
    .attention_out = "attn.Wo",
    .attention_norm = "attn_norm",
    .up = "mlp.Wi",
    .down = "mlp.Wo",
    .mlp_norm = "mlp_norm",
    .final_norm = "final_norm",
};

/// The names in Nomic's checkpoints, which transformers also saves by default.
constexpr LayerNames kNomicBertLayer = {
    .stem = "encoder.layers.",
    .query = "attn.Wqkv",
    .key = {},
    .value = {},
    .attention_out = "attn.out_proj",
    .attention_norm = "norm1",
    .up = "mlp.fc11",
    .down = "mlp.fc2",
    .mlp_norm = "norm2",
};

constexpr LayerNames kVitLayer = {
    .stem = "encoder.layer.",
    .query = "attention.attention.query",
    .key = "attention.attention.key",
    .value = "attention.attention.value",
    .attention_out = "attention.output.dense",
    .attention_norm = "layernorm_before",
    .up = "intermediate.dense",
    .down = "output.dense",
    .mlp_norm = "layernorm_after",
    .final_norm = "layernorm",
};

constexpr LayerNames kDinov2Layer = [] {
  LayerNames names = kVitLayer;
  names.attention_norm = "norm1";
  names.up = "mlp.fc1";
  names.down = "mlp.fc2";
  names.mlp_norm = "norm2";
  return names;
}();

constexpr LayerNames kLlamaLayer = {
    .stem = "layers.",
    .query = "self_attn.q_proj",
    .key = "self_attn.k_proj",
    .value = "self_attn.v_proj",
    .attention_out = "self_attn.o_proj",
    .attention_norm = "input_layernorm",
    .up = "mlp.up_proj",
    .down = "mlp.down_proj",
    .mlp_norm = "post_attention_layernorm",
    .final_norm = "norm",
};

constexpr LayerNames kGemmaLayer = [] {
  LayerNames names = kLlamaLayer;
  names.mlp_norm = "pre_feedforward_layernorm";
  return names;
}();

constexpr ClassifierNames kPlainHead = {{}, Activation::kIdentity, "classifier"};
constexpr ClassifierNames kBertHead = {"pooler.dense", Activation::kTanh, "classifier"};
constexpr ClassifierNames kDistilBertHead = {"pre_classifier", Activation::kRelu, "classifier"};
constexpr ClassifierNames kRobertaHead = {"classifier.dense", Activation::kTanh,
                                          "classifier.out_proj"};

constexpr Architecture decoder_row(std::string_view model_type, Family family,
                                   const ConfigKeys& keys = kLlamaKeys,
                                   const LayerNames& layer = kLlamaLayer) {
  return {.model_type = model_type,
          .prefix = "model.",
          .keys = keys,
          .layer = layer,
          .classifier = {{}, Activation::kIdentity, "score"},
          .family = family};
}

using enum PositionRule;

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"bert", "bert.", kBertKeys, kBertLayer, kBertHead, kFromZero},
    {"distilbert", "distilbert.", kDistilBertKeys, kDistilBertLayer, kDistilBertHead, kFromZero},
    {"roberta", "roberta.", kBertKeys, kBertLayer, kRobertaHead, kAfterPadding},
    {"xlm-roberta", "roberta.", kBertKeys, kBertLayer, kRobertaHead, kAfterPadding},
    {"camembert", "roberta.", kBertKeys, kBertLayer, kRobertaHead, kAfterPadding},
    {"mpnet", "mpnet.", kMpnetKeys, kMpnetLayer, kRobertaHead, kAfterOne,
     "encoder.relative_attention_bias.weight"},
    {.model_type = "deberta-v2",
     .prefix = "deberta.",
     .keys = keys_like_bert("attention_head_size", 1e-7F),
     .layer = kDebertaLayer,
     .classifier = kBertHead,
     .family = Family::kDeberta},
    {.model_type = "modernbert",
     .prefix = "model.",
     .keys = kModernBertKeys,
     .layer = kModernBertLayer,
     .classifier = kPlainHead,
     .family = Family::kModernBert},
    {.model_type = "nomic_bert",
     .prefix = "nomic_bert.",
     .keys = kBertKeys,
     .layer = kNomicBertLayer,
     .classifier = kBertHead,
     .family = Family::kNomicBert},
    {.model_type = "vit",
     .prefix = "vit.",
     .keys = keys_like_bert("head_dim", 1e-12F),
     .layer = kVitLayer,
     .classifier = kPlainHead,
     .family = Family::kVit,
     .takes_images = true},
    {.model_type = "dinov2",
     .prefix = "dinov2.",
     .keys = keys_like_bert("head_dim", 1e-6F),
     .layer = kDinov2Layer,
     .classifier = kPlainHead,
     .family = Family::kDinov2,
     .takes_images = true},
    decoder_row("llama", Family::kLlama),
    decoder_row("mistral", Family::kMistral),
    decoder_row("qwen2", Family::kQwen2),
    decoder_row("qwen3", Family::kQwen3),
    decoder_row("gemma3_text", Family::kGemma3, kGemmaKeys, kGemmaLayer),
});

void refuse_variants(const Architecture& architecture, const JsonValue& config) {
  const bool is_nomic = architecture.family == Family::kNomicBert;
  if (is_nomic) refuse_nomic_variants(config);
  if (const JsonValue code = config["auto_map"];
      code.is_set() && !(is_nomic && names_nomic_code(code))) {
    code.refuse(
        "the model is defined by Python code of its own, which --engine torch "
        "--trust-remote-code would run");
  }
  if (const JsonValue quantization = config["quantization_config"]; quantization.is_set()) {
    quantization.refuse("use the model that this one was quantized from");
  }
  const auto refuse_any = [&](std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (config[key].is_set()) config[key].refuse("try --engine torch");
    }
  };
  if (architecture.is_decoder()) {
    refuse_any({"attn_logit_softcapping", "final_logit_softcapping"});
  } else {
    refuse_any({"is_decoder", "is_causal"});
  }
  refuse_any({"add_cross_attention", "pruned_heads", "per_layer_config", "transformers_weights",
              "configuration_files"});
}

/// transformers lets BERT's name for a size overrule the architecture's own.
void refuse_conflicting_sizes(const ConfigKeys& keys, const JsonValue& config) {
  for (const auto key : {&ConfigKeys::hidden_size, &ConfigKeys::layers, &ConfigKeys::heads}) {
    const JsonValue other = config[kBertKeys.*key];
    if (keys.*key != kBertKeys.*key && other && other.as_size() != config[keys.*key].as_size()) {
      other.fail("differs from " + std::string(keys.*key));
    }
  }
}

}  // namespace

const Architecture& find_architecture(const JsonValue& config) {
  const std::string model_type = config["model_type"].as_string();
  std::string supported;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.model_type == model_type) {
      refuse_variants(architecture, config);
      refuse_conflicting_sizes(architecture.keys, config);
      return architecture;
    }
    supported.append(supported.empty() ? "" : ", ").append(architecture.model_type);
  }
  config["model_type"].refuse("these are: " + supported + "; --engine torch runs any other");
}

}  // namespace stoker
