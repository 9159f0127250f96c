#pragma once

#include <algorithm>
#include <optional>
#include <type_traits>

#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/fused_gemm.h"
#include "stoker/backend/cuda/gemm.h"
#include "stoker/backend/cuda/kernels.h"
#include "stoker/backend/cuda/optimizations.h"
#include "stoker/backend/forward/forward.h"

namespace stoker::cuda {

/// The operations of forward.h, queued on a stream for one batch. Token vectors and the weights
/// that they are multiplied by are of type T; the residual, norms, pooling and heads are in fp32.
///
/// A GEMM runs past the last row of its matrices, up to `gemm_rows`, so they must have that
/// room. No other operation looks at those rows.
template <class T>
struct Ops {
  using Value = T;
  using Norm = NormWeights;
  using Norms = SublayerNorms<Norm>;

  /// cuBLASLt adds a bias of type T as it multiplies; our kernels add one in fp32 afterwards.
  /// Both are null for a layer that has none.
  struct Linear {
    Rows<const T> weight;
    const T* bias = nullptr;
    const float* wide_bias = nullptr;
  };

  struct Embeddings {
    Rows<const T> words = {}, positions = {}, types = {};
    Norm norm;
    float word_scale = 1;
    bool is_own_norm = true;  ///< If not, it is the first layer's, which the residual passes by.

    /// For images, in place of the tables above.
    ImageFormat image = {};
    int patch_size = 0;
    Linear patches = {};
    Rows<const float> patch_positions = {};
  };

  struct Attention {
    AttentionParams<T> params;
    std::optional<Rows<const float>> rope;
    Norm query_norm = {}, key_norm = {};  ///< Empty without QK norm.
  };

  struct Mlp {
    Linear up;  ///< With the gate's outputs before its own, if `gated`.
    bool gated = false;
    Activation activation = Activation::kIdentity;
    Linear down;
  };

  struct HeadLinear {
    Rows<const float> weight;
    const float* bias = nullptr;  ///< May be null.
    Activation activation = Activation::kIdentity;
    std::optional<Norm> norm;
  };

  struct LmHead {
    Rows<const T> weight;
    const float* bias = nullptr;  ///< May be null.
  };

  const Kernels<T>& kernels;
  const Kernels<float>& head_kernels;
  GemmRunner& gemms;
  const FusedGemm<T>* fused;  ///< Null if it is switched off.
  const Optimizations& optimizations;
  double& autotuning_seconds;  ///< As PassOptions has it.
  const DeviceBatch& batch;
  Rows<T> gemm_out;  ///< [most tokens, H]: a GEMM's output, until it is added to the residual.
  Rows<T> inner;     ///< [most tokens, F], or 2F if gated
  Rows<T> patches;   ///< [most tokens, values of a patch]

  /// For a language model: one block of the logits, whose sides are multiples of 16 or reach the
  /// matrix's end, and room for a ScoreState.
  Rows<float> logits, target_logits, normalizers;

  void embed(const Embeddings& tables, Rows<T> hidden, Residual residual) const {
    if (tables.patch_size > 0 && residual) return embed_images(tables, hidden, *residual);
    kernels.embed_norm({batch.ids, batch.positions, batch.types, tables.words, tables.positions,
                        tables.types, tables.norm, hidden, tables.word_scale,
                        residual && !tables.is_own_norm ? *residual : Rows<float>{}});
    if (residual && tables.is_own_norm) kernels.widen({hidden, *residual});
  }

  void project(Rows<const T> x, const Linear& linear, Rows<T> y) const {
    if (fused && fused->project(x, linear.weight, linear.wide_bias, Activation::kIdentity, y))
      return;
    if (linear.bias == nullptr) return multiply<T>(x, linear.weight, y);
    if (optimizations.bias_epilogue)
      return multiply<T>(x, linear.weight, y, Epilogue::kBias, linear.bias);
    multiply<T>(x, linear.weight, y);
    kernels.activate({y, linear.wide_bias, Activation::kIdentity});
  }

  void project_heads(Rows<const T> x, const Linear& linear, const Attention& attention,
                     Queries which, Rows<T> y, int query_columns) const {
    if (!attention.rope) return project(x, linear, y);
    const RopeParams rope{query_columns,
                          (y.width - query_columns) / 2,
                          *attention.rope,
                          batch.positions,
                          which == Queries::kPooledToken ? batch.pooled_tokens : nullptr,
                          attention.query_norm,
                          attention.key_norm};
    if (fused && fused->project_heads(x, linear.weight, linear.wide_bias, rope, y)) return;
    project(x, linear, y);
    kernels.rope({y, rope});
  }

  void attend(const Attention& attention, Rows<const T> queries, Rows<const T> keys,
              Rows<const T> values, Queries which, Rows<T> context) const {
    kernels.attend(which == Queries::kEveryToken ? batch.every_token : batch.pooled_token,
                   attention.params, queries, keys, values, context);
  }

  void project_add_norm(Rows<const T> x, const Linear& linear, const Norms& norms, Rows<T> hidden,
                        Residual residual) const {
    if (!residual && optimizations.beta_residual) {
      multiply<T>(x, linear.weight, hidden, Epilogue::kResidual);
      return kernels.add_norm({{}, linear.wide_bias, norms.sum, hidden});
    }
    multiply<T>(x, linear.weight, gemm_out);
    if (residual)
      return kernels.residual_norm({gemm_out, linear.wide_bias, norms.sum, hidden, *residual,
                                    norms.output.value_or(Norm{})});
    kernels.add_norm({gemm_out, linear.wide_bias, norms.sum, hidden});
  }

  void mlp_add_norm(const Mlp& mlp, const Norms& norms, Rows<T> hidden, Residual residual) const {
    const Rows<T> rows = inner.slice(0, hidden.count);
    const Rows<T> values = rows.columns(0, mlp.down.weight.width);
    const Linear& up = mlp.up;
    if (fused && fused->project(hidden, up.weight, up.wide_bias, mlp.activation, values)) {
      return project_add_norm(values, mlp.down, norms, hidden, residual);
    }
    if (optimizations.gelu_epilogue && up.bias != nullptr) {
      multiply<T>(hidden, up.weight, rows, Epilogue::kBiasGelu, up.bias);
    } else if (mlp.gated) {
      project(hidden, up, rows);
      kernels.gate({values, rows.columns(values.width, values.width), mlp.activation});
    } else {
      project(hidden, up, rows);
      kernels.activate({values, nullptr, mlp.activation});
    }
    project_add_norm(values, mlp.down, norms, hidden, residual);
  }

  void convolve(Rows<const T> hidden, const Linear& linear, Activation activation, Rows<T> im2col,
                Rows<T> y) const {
    kernels.im2col({batch.positions, hidden, im2col});
    multiply<T>(im2col, linear.weight, y);
    kernels.activate({y, linear.wide_bias, activation});
  }

  void add_norm(Rows<const T> x, const Norm& norm, Rows<T> hidden) const {
    kernels.add_norm({x, nullptr, norm, hidden});
  }

  template <class U>
  void take_pooled(Rows<U> x, Rows<U> pooled) const {
    if constexpr (std::is_same_v<U, T>) {
      kernels.gather({x, pooled, batch.pooled_tokens});
    } else {
      head_kernels.gather({x, pooled, batch.pooled_tokens});
    }
  }

  void pool(Pooling mode, Rows<const T> hidden, Rows<float> pooled) const {
    if (mode == Pooling::kCls) return kernels.widen({hidden, pooled, batch.pooled_tokens});
    kernels.pool({mode, batch.offsets, batch.unpooled_tokens, hidden, pooled});
  }

  void widen(Rows<const T> x, Rows<float> y) const { kernels.widen({x, y}); }

  void project_head(Rows<const float> x, const HeadLinear& head, Rows<float> y) const {
    multiply<float>(x, head.weight, y);
    head_kernels.activate({y, head.bias, head.activation});
    if (head.norm) head_kernels.norm({*head.norm, y});
  }

  void copy(Rows<const T> x, Rows<T> y) const { kernels.gather({x, y}); }

  void score(Rows<const T> x, const LmHead& head, Rows<float> y) const {
    const ScoreState state{batch.targets.data(),
                           target_logits.slice(0, static_cast<int>(batch.targets.size())),
                           normalizers};
    for (int id = 0; id < head.weight.count; id += logits.width) {
      const Rows<const T> weight =
          head.weight.slice(id, std::min(logits.width, head.weight.count - id));
      for (int first = 0; first < x.count; first += logits.count) {
        const Rows<const T> rows = x.slice(first, std::min(logits.count, x.count - first));
        const Rows<float> block = logits.slice(0, rows.count).columns(0, weight.count);
        gemms.run(Gemm::of<T>(std::min(logits.count, gemm_out.count - first), rows, weight, block));
        kernels.add_logits({block, first, id, head.bias, state});
      }
    }
    kernels.sum_scores({state, batch.target_offsets, y});
  }

  void normalize(Rows<float> x) const { head_kernels.normalize({x}); }

  /// A pass is queued in well under a millisecond, and cannot be called back from the GPU.
  void checkpoint() const {}

 private:
  void embed_images(const Embeddings& tables, Rows<T> hidden, Rows<float> residual) const {
    const Rows<T> rows = patches.slice(0, hidden.count);
    kernels.patchify(
        {batch.pixels, tables.image.height, tables.image.width, tables.patch_size, rows});
    head_kernels.gather({tables.patch_positions, residual, batch.positions});
    project_add_norm(rows, tables.patches, {tables.norm}, hidden, residual);
  }

  template <class U>
  void multiply(Rows<const U> x, Rows<const U> weight, Rows<U> y,
                Epilogue epilogue = Epilogue::kNone, const U* bias = nullptr) const {
    const Gemm gemm = Gemm::of<U>(gemm_out.count, x, weight, y, epilogue, bias);
    // What runs once a sequence costs little, and its rows differ from batch to batch.
    if (autotuning_seconds > 0 && x.count == batch.shape.tokens)
      gemms.autotune(gemm, autotuning_seconds);
    gemms.run(gemm);
  }
};

}  // namespace stoker::cuda
