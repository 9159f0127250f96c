#include "stoker/backend/forward/fusion.h"

#include <optional>
#include <string_view>
#include <tuple>
#include <variant>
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

/// The only kind that the kernels apply to heads, or to a sublayer's output.
bool is_plain_rms(const Norm& norm) { return norm.kind == NormKind::kRms && !norm.bias; }

bool pools_only(Pooling mode, const std::vector<Pooling>& pooling) {
  return pooling.size() == 1 && pooling.front() == mode;
}

/// What the activations are sized by, and the kernels chosen by, once for all layers.
auto shape_of(const TransformerLayer& layer) {
  const Attention& attention = layer.attention;
  const Mlp& mlp = layer.mlp;
  return std::tuple(attention.heads, attention.kv_heads, attention.head_dim, attention.mask.causal,
                    attention.positions.index(), attention.qk_norm.has_value(),
                    mlp.intermediate_size(), mlp.gate.has_value(), mlp.activation);
}

/// Whether there is exactly one norm after each addition, where the fused kernels apply it. The
/// embeddings' norm counts as that of a pre-norm transformer's first layer.
bool has_fusable_norms(const Transformer& transformer) {
  const bool is_pre = is_pre_norm(transformer);
  const bool norms_embeddings = transformer.embeddings.norm.has_value();
  for (size_t layer = 0; layer < transformer.layers.size(); ++layer) {
    const bool needs_norm = layer > 0 || !is_pre || !norms_embeddings;
    if (transformer.layers[layer].attention_norm.has_value() != needs_norm) return false;
  }
  return transformer.final_norm.has_value() == is_pre &&
         (norms_embeddings ? !transformer.image : is_pre);
}

}  // namespace

void refuse_unsupported(const Transformer& transformer) {
  for (const TransformerLayer& layer : transformer.layers) {
    const Attention& attention = layer.attention;
    refuse_if(shape_of(layer) != shape_of(transformer.layers.front()), "layers of several shapes");
    refuse_if(attention.kv_heads != attention.heads &&
                  (std::holds_alternative<RelativeEmbeddings>(attention.positions) ||
                   std::holds_alternative<RelativeBias>(attention.positions)),
              "grouped-query attention and relative embeddings");
    if (const auto& norms = attention.qk_norm) {
      refuse_if(!std::holds_alternative<Rope>(attention.positions), "QK norm but no RoPE");
      refuse_if(!is_plain_rms(norms->query) || !is_plain_rms(norms->key),
                "a QK norm other than RMSNorm");
    }
    for (const auto& norm : {layer.attention_output_norm, layer.mlp_output_norm}) {
      refuse_if(norm && !is_plain_rms(*norm), "an output norm other than RMSNorm");
      refuse_if(norm && !is_pre_norm(transformer), "post-norm layers and output norms");
    }
  }
  refuse_if(transformer.convolution && is_pre_norm(transformer),
            "pre-norm layers and a convolution");
  refuse_if(transformer.scores_tokens() && !shares_prefixes(transformer),
            "a language-model head on anything but a causal decoder");
  refuse_if(!has_fusable_norms(transformer),
            "norms placed unlike BERT's, ModernBERT's, ViT's or Llama's");
}

const Norm& norm_after_embeddings(const Transformer& transformer) {
  const std::optional<Norm>& own = transformer.embeddings.norm;
  return *(own ? own : transformer.layers.front().attention_norm);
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

int pooled_token(const std::vector<Pooling>& pooling, const TokenBatch& batch, int sequence) {
  return pools_only(Pooling::kLast, pooling) ? batch.offsets[sequence + 1] - 1
                                             : batch.cls_token(sequence);
}

bool computes_pooled_token_only(const Transformer& transformer, size_t layer) {
  const bool convolution_follows = transformer.convolution && layer == 0;
  return layer + 1 == transformer.layers.size() && !convolution_follows &&
         (pools_only(Pooling::kCls, transformer.pooling) ||
          pools_only(Pooling::kLast, transformer.pooling));
}

bool shares_prefixes(const Transformer& transformer) {
  return transformer.attention().mask.causal && pools_only(Pooling::kLast, transformer.pooling) &&
         std::holds_alternative<Rope>(transformer.attention().positions) &&
         !transformer.embeddings.positions && !transformer.embeddings.types &&
         !transformer.convolution;
}

}  // namespace stoker
