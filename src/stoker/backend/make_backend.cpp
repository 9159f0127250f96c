#include "stoker/backend/make_backend.h"

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/backend/cuda/cuda_backend.h"
#include "stoker/backend/quant/calibration_batch.h"
#include "stoker/backend/trivial_backend.h"

namespace stoker {
namespace {

std::shared_ptr<const Backend> make_backend(const Model& model, const BackendOptions& options,
                                            const Notify& notify) {
  if (options.trivial) {
    return make_trivial_backend(model.transformer.output_width(), model.transformer.per_token(),
                                options);
  }
  if (options.device.kind != DeviceChoice::Kind::kCpu) {
    auto gpus = cuda::make_backend(model.transformer, model.max_tokens, options, notify,
                                   [&] { return calibration_batch(model); });
    if (gpus) return gpus;
  }
  return cpu::make_backend(
      model.transformer, model.max_tokens, options, notify,
      options.precision == Precision::kInt8 ? calibration_batch(model) : TokenBatch());
}

}  // namespace

std::vector<std::shared_ptr<const Backend>> make_backends(std::span<const BackendRequest> requests,
                                                          const RuntimeOptions& runtime,
                                                          const Notify& notify) {
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const auto& [model, options] : requests) {
    backends.push_back(make_backend(model, {options, runtime}, notify));
  }
  return backends;
}

std::vector<std::shared_ptr<const Backend>> rearrange_backends(
    std::span<const RearrangeRequest> requests, const RuntimeOptions& runtime) {
  std::vector<std::shared_ptr<const Backend>> backends;
  for (const auto& [backend, options] : requests) {
    backends.push_back(backend.rearranged({options, runtime}));
  }
  return backends;
}

}  // namespace stoker
