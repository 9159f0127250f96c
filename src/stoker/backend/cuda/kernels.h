#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <variant>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/device_batch.h"
#include "stoker/backend/cuda/kernels/arguments.h"
#include "stoker/base/arithmetic.h"
#include "stoker/base/notify.h"

namespace stoker::cuda {

/// What it is about a model that decides which kernels can serve it.
struct KernelShape {
  int hidden = 0;
  int heads = 0;
  int head_dim = 0;
  int intermediate = 0;
  Activation activation = Activation::kGelu;
  bool pre_norm = false;
  bool gated = false;
  bool rope = false;
  bool distances = false;
  bool causal = false;
  int group = 1;
  bool windowed = false;  ///< In some layer.
  bool qk_norm = false;
  bool output_norms = false;
  NormKind norm = NormKind::kLayer;
  bool shares_prefixes = false;

  static KernelShape of(const Transformer& transformer) {
    const Attention& attention = transformer.attention();
    const Mlp& mlp = transformer.mlp();
    const auto any_layer = [&](auto has) { return std::ranges::any_of(transformer.layers, has); };
    return {transformer.hidden_size(),
            attention.heads,
            attention.head_dim,
            mlp.intermediate_size(),
            mlp.activation,
            transformer.norm_placement == NormPlacement::kPre,
            mlp.gate.has_value(),
            std::holds_alternative<Rope>(attention.positions),
            std::holds_alternative<RelativeEmbeddings>(attention.positions),
            attention.mask.causal,
            attention.heads / attention.kv_heads,
            any_layer([](const auto& layer) { return layer.attention.mask.window < kNoWindow; }),
            attention.qk_norm.has_value(),
            any_layer([](const auto& layer) {
              return layer.attention_output_norm || layer.mlp_output_norm;
            }),
            transformer.layers.front().mlp_norm.kind,
            stoker::shares_prefixes(transformer)};
  }
};

/// Which operations use their fast kernel, and not its plain version.
struct FastKernels {
  bool embed_norm = false;
  bool add_norm = false;
  bool gelu = false;
  bool attention = false;
  bool residual_norm = false;
  bool gate = false;
  bool rope = false;
  bool distance_attention = false;
  bool wgmma = true;  ///< Whether `attention` uses it on sm_90.

  /// All that can serve a 16-bit model of this shape.
  static FastKernels for_shape(const KernelShape& shape) {
    const bool norm =
        shape.hidden % kPackValues == 0 && shape.hidden <= kMaxNormWarps * kWarpNormWidth;
    const bool inner = shape.intermediate % kPackValues == 0;
    const int head_dim = shape.head_dim;
    return {
        .embed_norm = norm,
        .add_norm = norm && !shape.pre_norm,
        .gelu = inner && !shape.gated && shape.activation == Activation::kGelu,
        .attention = !shape.distances &&
                     (head_dim == 32 || head_dim == 64 || head_dim == 128 || head_dim == 256),
        .residual_norm = norm && shape.pre_norm,
        .gate = inner && shape.gated,
        .rope = shape.rope && head_dim % (2 * kPackValues) == 0 &&
                head_dim <= 2 * kPackValues * kWarpThreads,
        .distance_attention = shape.distances && head_dim == 64,
    };
  }

  bool operator==(const FastKernels&) const = default;
};

/// Queues the kernels of kernels/module.cu for values of type T on one stream.
template <class T>
class Kernels {
 public:
  /// `head_dim` matters only for fast attention.
  explicit Kernels(const Stream& stream, FastKernels fast = {}, int head_dim = 0)
      : stream_(stream),
        fast_(fast),
        embed_norm_(find_norm("embed_norm", fast.embed_norm)),
        add_norm_(find_norm("add_norm", fast.add_norm)),
        residual_norm_(find_norm("residual_norm", fast.residual_norm)),
        gate_(find(fast.gate ? "gate" : "gate_plain")),
        rope_(find(fast.rope ? "rope" : "rope_plain")),
        gelu_(fast.gelu ? find("gelu") : Kernel()),
        attend_{find_attention(FlashKind::kShort, head_dim, false),
                find_attention(FlashKind::kLong, head_dim, false)},
        attend_tree_{find_attention(FlashKind::kShort, head_dim, true),
                     find_attention(FlashKind::kLong, head_dim, true)} {}

  void embed_norm(EmbedNormArguments<T> arguments) const {
    launch_norm(embed_norm_, arguments.hidden, &arguments);
  }

  void add_norm(AddNormArguments<T> arguments) const {
    launch_norm(add_norm_, arguments.hidden, &arguments);
  }

  void residual_norm(ResidualNormArguments<T> arguments) const {
    launch_norm(residual_norm_, arguments.hidden, &arguments);
  }

  void norm(NormArguments arguments) const {
    launch_rows(norm_, arguments.hidden.count, &arguments);
  }

  void patchify(PatchifyArguments<T> arguments) const {
    launch_rows(patchify_, arguments.patches.count, &arguments);
  }

  void im2col(Im2colArguments<T> arguments) const {
    launch_rows(im2col_, arguments.hidden.count, &arguments);
  }

  void rope(RopeArguments<T> arguments) const {
    launch_rows(rope_, 2 * arguments.values.count, &arguments);
  }

  void gate(GateArguments<T> arguments) const {
    launch_rows(gate_, arguments.values.count, &arguments);
  }

  /// The fast GELU also changes what lies between the rows.
  void activate(ActivateArguments<T> arguments) const {
    const Rows<T>& values = arguments.values;
    if (!fast_.gelu || arguments.activation != Activation::kGelu || arguments.bias != nullptr) {
      return launch_rows(activate_, values.count, &arguments);
    }
    GeluArguments<T> flat{values.data, values.count * values.stride / kPackValues};
    stream_.launch(gelu_, ceil_div(flat.packs, int64_t{kBlockThreads} * kGeluPacks), kBlockThreads,
                   &flat);
  }

  /// A fast kernel takes parameters with terms by distance only if it is `distance_attention`.
  void attend(const AttentionTiles& tiles, const AttentionParams<T>& params, Rows<const T> queries,
              Rows<const T> keys, Rows<const T> values, Rows<T> context) const {
    const auto launch = [&](const AttentionKernel& one, std::span<const AttentionTile> list) {
      if (list.empty()) return;
      AttentionArguments<T> arguments{list.data(), queries, keys,          values,
                                      context,     params,  tiles.segments};
      stream_.launch(one.kernel, list.size() * params.heads * one.parts, one.threads, &arguments);
    };
    const AttentionKernels& kernels = tiles.segments == nullptr ? attend_ : attend_tree_;
    launch(kernels.of_long, tiles.long_tiles);
    launch(kernels.of_short, tiles.short_tiles);
  }

  void narrow(CopyArguments<float, T> arguments) const {
    launch_rows(narrow_, arguments.to.count, &arguments);
  }

  void widen(CopyArguments<T, float> arguments) const {
    launch_rows(widen_, arguments.to.count, &arguments);
  }

  void gather(CopyArguments<T, T> arguments) const {
    launch_rows(gather_, arguments.to.count, &arguments);
  }

  void pool(PoolArguments<T> arguments) const {
    const Rows<float>& pooled = arguments.pooled;
    stream_.launch(pool_, pooled.count * ceil_div(pooled.width, kBlockThreads), kBlockThreads,
                   &arguments);
  }

  void normalize(NormalizeArguments arguments) const {
    launch_rows(normalize_, arguments.values.count, &arguments);
  }

  void add_logits(AddLogitsArguments arguments) const {
    launch_rows(add_logits_, arguments.logits.count, &arguments);
  }

  void sum_scores(SumScoresArguments arguments) const {
    stream_.launch(sum_scores_, ceil_div(arguments.scores.count, kBlockThreads), kBlockThreads,
                   &arguments);
  }

 private:
  struct AttentionKernel {
    Kernel kernel;
    int threads = kBlockThreads;
    int parts = 1;  ///< The blocks for one head of a tile.
  };

  struct AttentionKernels {
    AttentionKernel of_short, of_long;
  };

  Kernel find(const std::string& name, int shared_bytes = 0) const {
    return stream_.context().kernel(name + "_" + kTypeName<T>, shared_bytes);
  }

  AttentionKernel find_attention(FlashKind kind, int head_dim, bool of_tree) const {
    const bool distances = fast_.distance_attention;
    const std::string variant = of_tree ? "_tree" : "";
    if (distances ? of_tree : !fast_.attention) return {find("attend_plain" + variant)};
    std::string name = kind == FlashKind::kShort ? "attend_short_" : "attend_long_";
    if (kind == FlashKind::kLong && !distances && fast_.wgmma &&
        stream_.context().gpu().is_hopper()) {
      kind = FlashKind::kLongByWgmma;
      name = "attend_wgmma_";
    }
    const FlashShape shape = flash_shape(kind, head_dim, distances);
    name += distances ? "distances" : std::to_string(head_dim);
    return {find(name + variant, shape.shared_bytes()), shape.threads(), shape.parts()};
  }

  struct NormKernels {
    Kernel by_warp;
    std::optional<Kernel> by_block = {};  ///< For wide rows, if `by_warp` is the fast one.
    std::optional<Kernel> by_half_warp = {};
  };

  NormKernels find_norm(const std::string& name, bool fast) const {
    if (!fast) return {find(name + "_plain")};
    return {find(name), find(name + "_wide", kWideNormSharedBytes),
            name == "add_norm" ? std::optional(find("add_norm_narrow")) : std::nullopt};
  }

  void launch_rows(const Kernel& kernel, int rows, void* arguments) const {
    stream_.launch(kernel, ceil_div(rows, kBlockWarps), kBlockThreads, arguments);
  }

  void launch_norm(const NormKernels& kernels, Rows<T> rows, void* arguments) const {
    if (kernels.by_half_warp && rows.width <= kWarpNormWidth / 2) {
      return launch_rows(*kernels.by_half_warp, ceil_div(rows.count, 2), arguments);
    }
    const int warps = ceil_div(rows.width, kWarpNormWidth);
    if (warps == 1 || !kernels.by_block) return launch_rows(kernels.by_warp, rows.count, arguments);
    stream_.launch(*kernels.by_block, rows.count, warps * kWarpThreads, arguments);
  }

  const Stream& stream_;
  FastKernels fast_;
  NormKernels embed_norm_, add_norm_, residual_norm_;
  Kernel gate_, rope_, gelu_;
  AttentionKernels attend_, attend_tree_;
  Kernel narrow_ = find("narrow");
  Kernel widen_ = find("widen");
  Kernel gather_ = find("gather");
  Kernel pool_ = find("pool");
  Kernel activate_ = find("activate_plain");
  Kernel im2col_ = find("im2col");
  Kernel patchify_ = find("patchify");
  Kernel norm_ = stream_.context().kernel("norm_plain_fp32");
  Kernel normalize_ = stream_.context().kernel("normalize_fp32");
  Kernel add_logits_ = stream_.context().kernel("add_logits_fp32");
  Kernel sum_scores_ = stream_.context().kernel("sum_scores_fp32");
};

/// Runs each fast kernel that could serve the shape beside its plain version, on a few random rows.
/// Gives those that agree, and tells the user of any that does not. T is Fp16 or Bf16.
template <class T>
FastKernels check_fast_kernels(const Stream& stream, const KernelShape& shape,
                               const Notify& notify);

}  // namespace stoker::cuda
