#include <cstddef>

#include "stoker/backend/cuda/arena.h"
#include "stoker/backend/cuda/gemm.h"

namespace stoker::cuda {
namespace {

/// Several waves of tiles on any GPU: 6,400 on an H100.
int peak_side(const GpuInfo& gpu) { return round_up(48 * gpu.multiprocessors, 128); }

constexpr int kPeakGemms = 8;

template <class T>
double gemm_peak(const Stream& stream, GemmRunner& gemms) {
  const Context& context = stream.context();
  const int side = peak_side(context.gpu());
  DeviceArena arena(context);
  const Rows<T> x = arena.rows<T>(side, side);
  const Rows<T> y = arena.rows<T>(side, side);

  // Small numbers in every format. With zeros a GPU draws less power, and so clocks higher.
  const size_t bytes = DeviceArena::bytes_for<T>(side, side);
  const Memory values = context.allocate_pinned(bytes);
  for (size_t i = 0; i < bytes; ++i) {
    values.get()[i] = static_cast<std::byte>((i * 2654435761U >> 13) & (i % 2 == 0 ? 0xFF : 0xB7));
  }

  const Gemm gemm = Gemm::of<T>(side, x, x, y);
  const Event start(context, Event::Use::kTiming);
  const Event end(context, Event::Use::kTiming);
  try {
    stream.upload(values.get(), x.data, bytes);
    gemms.run(gemm);  // Loads the kernel.
    stream.record(start);
    for (int i = 0; i < kPeakGemms; ++i) gemms.run(gemm);
    stream.record(end);
    stream.finish();
  } catch (...) {
    stream.drain();
    throw;
  }
  return double{kPeakGemms} * side * side * side / end.seconds_since(start);
}

}  // namespace

std::optional<double> measure_peak(const Stream& stream, GemmRunner& gemms, Precision precision) {
  try {
    if (precision == Precision::kFp16) return gemm_peak<Fp16>(stream, gemms);
    if (precision == Precision::kBf16) return gemm_peak<Bf16>(stream, gemms);
    return gemm_peak<float>(stream, gemms);
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
}

}  // namespace stoker::cuda
