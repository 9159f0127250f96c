#include "stoker/backend/forward/fusion.h"

#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "stoker/base/error.h"

namespace stoker {
namespace {

bool is_pre_norm(const Transformer& transformer) {
  return transformer.norm_placement == NormPlacement::kPre;
}

void refuse_if(bool is_present, std::string_view feature) {
  if (is_present) throw ModelError("a model with {} is not supported; try --engine torch", feature);
}

void refuse_rms_norm(const std::optional<Norm>& norm) {
  refuse_if(norm && norm->kind == NormKind::kRms, "RMSNorm");
}

/// What the activations are sized by, and the kernels chosen by, once for all layers.
auto shape_of(const TransformerLayer& layer) {
  const Attention& attention = layer.attention;
  const Mlp& mlp = layer.mlp;
  return std::tuple(attention.heads, attention.head_dim, attention.positions.index(),
                    mlp.intermediate_size(), mlp.gate.has_value(), mlp.activation);
}

/// Whether there is exactly one norm after each addition, where the fused kernels apply it. The
/// residual stream of text starts after the embeddings' norm, and that of images before any.
bool has_fusable_norms(const Transformer& transformer) {
  const bool is_pre = is_pre_norm(transformer);
  const bool is_text = !transformer.image;
  for (size_t layer = 0; layer < transformer.layers.size(); ++layer) {
    const bool needs_norm = layer > 0 || !is_pre || !is_text;
    if (transformer.layers[layer].attention_norm.has_value() != needs_norm) return false;
  }
  return transformer.embeddings.norm.has_value() == is_text &&
         transformer.final_norm.has_value() == is_pre && (is_text || is_pre);
}

}  // namespace

void refuse_unsupported(const Transformer& transformer) {
  for (const TransformerLayer& layer : transformer.layers) {
    const Attention& attention = layer.attention;
    refuse_if(attention.kv_heads != attention.heads, "grouped-query attention");
    refuse_if(attention.mask.causal, "causal attention");
    refuse_if(attention.qk_norm.has_value(), "QK norm");
    refuse_if(shape_of(layer) != shape_of(transformer.layers.front()), "layers of several shapes");
    refuse_rms_norm(layer.attention_norm);
    refuse_rms_norm(layer.mlp_norm);
  }
  refuse_rms_norm(transformer.embeddings.norm);
  refuse_rms_norm(transformer.final_norm);
  for (const HeadStep& step : transformer.head) refuse_rms_norm(step.norm);
  if (transformer.convolution) {
    refuse_rms_norm(transformer.convolution->norm);
    refuse_if(is_pre_norm(transformer), "pre-norm layers and a convolution");
  }
  refuse_if(!has_fusable_norms(transformer), "norms placed unlike BERT's, ModernBERT's or ViT's");
}

const Norm& norm_after_embeddings(const Transformer& transformer) {
  return *(transformer.image ? transformer.layers.front().attention_norm
                             : transformer.embeddings.norm);
}

const Norm& norm_after_attention(const Transformer& transformer, size_t layer) {
  const TransformerLayer& own = transformer.layers[layer];
  return is_pre_norm(transformer) ? own.mlp_norm : *own.attention_norm;
}

const Norm& norm_after_mlp(const Transformer& transformer, size_t layer) {
  if (!is_pre_norm(transformer)) return transformer.layers[layer].mlp_norm;
  return *(layer + 1 < transformer.layers.size() ? transformer.layers[layer + 1].attention_norm
                                                 : transformer.final_norm);
}

bool computes_cls_only(const Transformer& transformer, size_t layer) {
  const bool convolution_follows = transformer.convolution && layer == 0;
  return layer + 1 == transformer.layers.size() && !convolution_follows &&
         transformer.pooling == std::vector{Pooling::kCls};
}

}  // namespace stoker
