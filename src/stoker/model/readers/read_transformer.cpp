#include <array>
#include <string>

#include "stoker/model/readers/checkpoint.h"
#include "stoker/model/readers/nomic_bert.h"

namespace stoker {
namespace {

/// A tensor that a model is saved with only if a setting is on, which by default it is not.
struct OptionalTensor {
  Family family;
  const char* setting;
  const char* tensor;
};

constexpr auto kOptionalTensors = std::to_array<OptionalTensor>({
    {Family::kBert, "position_embedding_type",
     "encoder.layer.0.attention.self.distance_embedding.weight"},
    {Family::kDeberta, "relative_attention", "encoder.rel_embeddings.weight"},
    {Family::kDeberta, "pos_att_type", "encoder.rel_embeddings.weight"},
    {Family::kDeberta, "norm_rel_ebd", "encoder.LayerNorm.weight"},
    {Family::kDeberta, "conv_kernel_size", "encoder.conv.conv.weight"},
    {Family::kDeberta, "type_vocab_size", "embeddings.token_type_embeddings.weight"},
    {Family::kModernBert, "attention_bias", "layers.0.attn.Wqkv.bias"},
    {Family::kModernBert, "mlp_bias", "layers.0.mlp.Wi.bias"},
    {Family::kModernBert, "norm_bias", "embeddings.norm.bias"},
    {Family::kModernBert, "classifier_bias", "head.dense.bias"},
    {Family::kLlama, "attention_bias", "layers.0.self_attn.q_proj.bias"},
    {Family::kLlama, "mlp_bias", "layers.0.mlp.up_proj.bias"},
    {Family::kQwen3, "attention_bias", "layers.0.self_attn.q_proj.bias"},
    {Family::kGemma3, "attention_bias", "layers.0.self_attn.q_proj.bias"},
});

void refuse_defaults_that_weights_contradict(const Checkpoint& checkpoint) {
  for (const auto& [family, setting, tensor] : kOptionalTensors) {
    if (family == checkpoint.architecture.family && !checkpoint.config[setting].is_stated() &&
        checkpoint.weights.has(tensor)) {
      checkpoint.config[setting].fail(
          std::string("is missing, and its default would leave out the saved tensor ") + tensor);
    }
  }
}

}  // namespace

Transformer read_transformer(const Checkpoint& checkpoint, int longest, const ImageFormat& image) {
  refuse_defaults_that_weights_contradict(checkpoint);
  switch (checkpoint.architecture.family) {
    case Family::kDeberta:
      return read_deberta(checkpoint);
    case Family::kModernBert:
      return read_modernbert(checkpoint);
    case Family::kNomicBert:
      return read_nomic_bert(checkpoint);
    case Family::kVit:
      return read_vit(checkpoint, image);
    case Family::kDinov2:
      return read_dinov2(checkpoint, image);
    case Family::kLlama:
    case Family::kMistral:
    case Family::kQwen2:
    case Family::kQwen3:
    case Family::kGemma3:
      return read_decoder(checkpoint, longest);
    case Family::kBert:
      break;
  }
  return read_bert(checkpoint);
}

}  // namespace stoker
