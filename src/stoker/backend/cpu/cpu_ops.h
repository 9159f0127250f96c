#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "stoker/backend/cpu/arena.h"
#include "stoker/backend/cpu/kernels.h"
#include "stoker/backend/cpu/matmul.h"
#include "stoker/backend/forward/forward.h"
#include "stoker/backend/token_batch.h"
#include "stoker/base/cancellation.h"

namespace stoker::cpu {

/// The MLP is computed this many of its inner columns at a time, so that they never
/// leave the second-level cache. Each slice has its own integer steps, so results depend on this
/// number, and it must not vary with the machine.
inline constexpr int kSliceColumns = 384;

/// The operations of forward.h on one core, with their scratch memory.
class Ops {
 public:
  using Value = float;
  using Linear = std::unique_ptr<const Matmul>;
  using Norm = NormWeights;
  using Norms = SublayerNorms<Norm>;

  struct Embeddings {
    /// Read from their file as they are needed: a job touches few of a large vocabulary's rows.
    stoker::Embeddings tables;
    Norm norm;
    Linear patches = {};  ///< Set for images, with their format.
    ImageFormat image = {};
  };

  struct Attention {
    AttentionParams params;
    std::optional<Rope> rope;
    Norm query_norm = {}, key_norm = {};  ///< Empty without QK norm.
  };

  struct Mlp {
    struct Slice {
      Linear up;         ///< Null without a gate.
      Linear activated;  ///< The gate or, without one, `up`.
      Linear down;
      int columns = 0;
    };
    std::vector<Slice> slices;
    Activation activation = Activation::kIdentity;
  };

  struct HeadLinear {
    Linear linear;
    Activation activation = Activation::kIdentity;
    std::optional<Norm> norm;
  };

  using LmHead = std::vector<Linear>;  ///< For kSliceColumns tokens of the vocabulary each.

  /// For batches of up to `max_tokens`, the cached ones included, multiplied `block_rows` at a
  /// time.
  Ops(const Kernels& kernels, const Transformer& transformer, int max_tokens, int block_rows,
      Arena& arena);

  /// All must stay alive for the calls that follow.
  void bind(const TokenBatch& batch, const BatchLayout& layout, const Cancellation& cancellation);

  void embed(const Embeddings& embeddings, Rows<float> hidden, Residual residual);
  void project(Rows<const float> x, const Linear& linear, Rows<float> y,
               Activation activation = Activation::kIdentity);
  void project_heads(Rows<const float> x, const Linear& linear, const Attention& attention,
                     Queries which, Rows<float> y, int query_columns);
  void attend(const Attention& attention, Rows<const float> queries, Rows<const float> keys,
              Rows<const float> values, Queries which, Rows<float> context);
  void project_add_norm(Rows<const float> x, const Linear& linear, const Norms& norms,
                        Rows<float> hidden, Residual residual);
  void mlp_add_norm(const Mlp& mlp, const Norms& norms, Rows<float> hidden, Residual residual);
  void convolve(Rows<const float> hidden, const Linear& linear, Activation activation,
                Rows<float> im2col, Rows<float> y);
  void add_norm(Rows<const float> x, const Norm& norm, Rows<float> hidden) const;
  void take_pooled(Rows<const float> hidden, Rows<float> pooled) const;
  void pool(Pooling mode, Rows<const float> hidden, Rows<float> pooled) const;
  static void copy(Rows<const float> x, Rows<float> y);
  static void widen(Rows<const float> x, Rows<float> y) { copy(x, y); }
  void project_head(Rows<const float> x, const HeadLinear& head, Rows<float> y);
  static void normalize(Rows<float> x);
  void score(Rows<const float> x, const LmHead& head, Rows<float> y);
  void checkpoint() const { cancellation_->throw_if_requested(); }

 private:
  /// Calls `work(first, count)` for blocks of near equal size that cover `rows` rows.
  template <class Work>
  void for_each_block(int rows, const Work& work) const;

  void embed_images(const Embeddings& embeddings, Rows<float> hidden, Rows<float> residual);

  /// Puts a segment's sequence in `gathered_`, keeping what the one before it left there.
  void gather(int segment, Rows<const float> keys, Rows<const float> values);

  /// What a sublayer's matmuls add to. An output that has a norm is summed in `hidden`, which this
  /// clears, so the sublayer must have loaded its input.
  static Rows<float> start_sum(const Norms& norms, Rows<float> hidden, Rows<float> residual);

  /// Then hidden = norm(residual), which may be the same rows.
  void finish_sum(const Norms& norms, Rows<float> hidden, Rows<float> residual) const;

  const Kernels& kernels_;
  int block_rows_;
  int vocabulary_size_;
  const TokenBatch* batch_ = nullptr;
  const BatchLayout* layout_ = nullptr;
  const Cancellation* cancellation_ = nullptr;

  Operand input_;
  Rows<float> slice_;    ///< [block rows, kSliceColumns]
  Rows<float> patches_;  ///< [block rows, values of a patch]
  Operand slice_input_;
  float* attention_scratch_;
  float* table_row_;  ///< For a row of the embeddings or of RoPE.

  /// The keys and values of one sequence whose tokens are in several segments, [its tokens, 2K],
  /// and the row that each came from.
  Rows<float> gathered_;
  std::vector<int32_t> gathered_rows_;
};

}  // namespace stoker::cpu
