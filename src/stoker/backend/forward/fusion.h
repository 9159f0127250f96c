#pragma once

// How the forward pass regroups a Transformer. Each norm is fused with the addition before it, so
// in a pre-norm transformer a step ends with the norm of the sublayer that comes next.

#include <cstddef>
#include <vector>

#include "stoker/backend/token_batch.h"
#include "stoker/model/transformer/transformer.h"

namespace stoker {

/// Throws ModelError, naming the feature, for a transformer that the back ends have no kernels
/// for. The other functions here are for one that has passed.
void refuse_unsupported(const Transformer& transformer);

const Norm& norm_after_embeddings(const Transformer& transformer);
const Norm& norm_after_attention(const Transformer& transformer, size_t layer);
const Norm& norm_after_mlp(const Transformer& transformer, size_t layer);

/// The index in the batch of the token that stands for a sequence: its last, if that is all of
/// `pooling`, and otherwise its CLS token.
int pooled_token(const std::vector<Pooling>& pooling, const TokenBatch& batch, int sequence);

/// Whether a layer needs a result for that token alone: it is the last, and no other is pooled.
bool computes_pooled_token_only(const Transformer& transformer, size_t layer);

/// Whether sequences that begin alike can share those tokens: it is a causal decoder with RoPE,
/// and only the last tokens are pooled.
bool shares_prefixes(const Transformer& transformer);

}  // namespace stoker
