#include "stoker/backend/cuda/fused_gemm.h"

#include <algorithm>
#include <array>
#include <string>

#include <fmt/format.h>

#include "stoker/base/arithmetic.h"

namespace stoker::cuda {
namespace {

/// For 16-bit values. Dimensions run from the innermost; `strides` are those of the others, in
/// values. What a box has outside the tensor arrives as zeros.
template <size_t kRank>
TensorMap tensor_map(const Driver& driver, const void* data, std::array<int, kRank> sizes,
                     std::array<std::ptrdiff_t, kRank - 1> strides, std::array<int, kRank> box) {
  std::array<uint64_t, kRank> wide_sizes{}, stride_bytes{};
  std::array<uint32_t, kRank> box_sizes{}, steps{};
  std::ranges::copy(sizes, wide_sizes.begin());
  std::ranges::transform(strides, stride_bytes.begin(), [](auto stride) { return 2 * stride; });
  std::ranges::copy(box, box_sizes.begin());
  steps.fill(1);
  TensorMap map{};
  driver.encode_tensor_map(&map, Driver::kTensorOfUint16, kRank, const_cast<void*>(data),
                           wide_sizes.data(), stride_bytes.data(), box_sizes.data(), steps.data(),
                           0, Driver::kSwizzle128Bytes, Driver::kPromote256Bytes, 0);
  return map;
}

}  // namespace

template <class T>
FusedGemm<T>::FusedGemm(const Stream& stream) : stream_(stream) {
  if (sizeof(T) != 2 || !stream.context().gpu().is_hopper()) return;
  const auto add = [&](const char* name, Epilogue epilogue, const char* profile_suffix) {
    const std::string entry = fmt::format("gemm_{}_{}", name, kTypeName<T>);
    variants_.push_back(
        {epilogue, stream.context().kernel(entry, kGemmSharedBytes), profile_suffix});
  };
  using enum GemmKind;
  using enum Activation;
  add("bias", {kPlain, kIdentity}, "_bias");
  add("gelu", {kPlain, kGelu}, "_bias_gelu");
  add("gelu_tanh", {kPlain, kGeluTanh}, "_bias_gelu");
  add("gated_gelu", {kGated, kGelu}, "_gated");
  add("gated_gelu_tanh", {kGated, kGeluTanh}, "_gated");
  add("gated_silu", {kGated, kSilu}, "_gated");
  add("rope_64", {kRope64, kIdentity}, "_rope");
  add("rope_128", {kRope128, kIdentity}, "_rope");
}

// Every band of rows reads all the weights, so they must stay in the L2 cache, which keeps a copy
// in each of its halves. Where they are larger, the epilogue is a small part of a GEMM's time.
template <class T>
bool FusedGemm<T>::suits(int inputs, int outputs, int halves) const {
  const int64_t bytes = int64_t{2} * inputs * outputs * halves;
  return outputs % kPackValues == 0 && bytes <= stream_.context().gpu().l2_cache_bytes / 3;
}

template <class T>
bool FusedGemm<T>::launch(Epilogue epilogue, Rows<const T> x, Rows<const T> weight,
                          const float* bias, Rows<T> y, const RopeParams& rope) const {
  const Context& context = stream_.context();
  const auto variant = std::ranges::find(variants_, epilogue, &Variant::epilogue);
  const int halves = epilogue.kind == GemmKind::kGated ? 2 : 1;
  const int outputs = weight.count / halves;
  if (variant == variants_.end() || !suits(weight.width, outputs, halves)) return false;

  const int tile_outputs = gemm_outputs(epilogue.kind);
  GemmArguments arguments{
      tensor_map<2>(context.driver(), x.data, {weight.width, x.count}, {x.stride},
                    {kGemmDepth, kGemmRows}),
      tensor_map<4>(context.driver(), weight.data, {weight.width, 8, outputs / 8, halves},
                    {weight.stride, 8 * weight.stride, outputs * weight.stride},
                    {kGemmDepth, 2, tile_outputs / 8, halves}),
      bias,
      y.data,
      y.stride,
      x.count,
      weight.width,
      outputs,
      rope};
  Kernel kernel = variant->kernel;
  if (stream_.on_launch) {
    kernel.name = fmt::format("gemm_{}_{}x{}{}", kTypeName<T>, weight.width, weight.count,
                              variant->profile_suffix);
  }
  const int tiles = ceil_div(x.count, kGemmRows) * ceil_div(outputs, tile_outputs);
  stream_.launch(kernel, std::min(tiles, context.gpu().multiprocessors), kGemmThreads, &arguments);
  return true;
}

template class FusedGemm<Fp16>;
template class FusedGemm<Bf16>;
template class FusedGemm<float>;

}  // namespace stoker::cuda
