#include "stoker/backend/make_backend.h"

#include <string_view>
#include <utility>

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/backend/cuda/cuda_backend.h"
#include "stoker/backend/cuda/load.h"
#include "stoker/backend/quant/calibration_batch.h"
#include "stoker/backend/static_backend.h"
#include "stoker/backend/trivial_backend.h"
#include "stoker/base/error.h"

namespace stoker {
namespace {

std::shared_ptr<const Backend> make_on_cpu(const BackendRequest& request,
                                           const RuntimeOptions& runtime, const Notify& notify) {
  const Model& model = request.model;
  const BackendOptions options{request.options, runtime};
  if (options.trivial) {
    const bool per_token = !model.static_embeddings && model.transformer.per_token();
    return make_trivial_backend(model.output_width, per_token, options);
  }
  return naming_model(request.name, [&] {
    if (model.static_embeddings) return make_static_backend(model, options);
    return cpu::make_backend(
        model.transformer, model.max_tokens, options,
        [&](std::string_view notice) { notify(model_prefix(request.name).append(notice)); },
        options.precision == Precision::kInt8 ? calibration_batch(model) : TokenBatch());
  });
}

}  // namespace

std::vector<std::shared_ptr<const Backend>> make_backends(std::span<const BackendRequest> requests,
                                                          const RuntimeOptions& runtime,
                                                          const Notify& notify) {
  std::vector<size_t> places;
  std::vector<cuda::Workload> workloads;
  for (size_t place = 0; place < requests.size(); ++place) {
    const BackendRequest& request = requests[place];
    if (request.options.trivial || runtime.device.kind == DeviceChoice::Kind::kCpu) continue;
    if (request.model.static_embeddings) {
      if (runtime.device.kind == DeviceChoice::Kind::kAuto) continue;
      notify(model_prefix(request.name) + "static embeddings run on the CPU, and use no GPU");
      continue;
    }
    places.push_back(place);
    workloads.push_back({request.model.transformer, request.model.max_tokens, request.options,
                         model_prefix(request.name)});
  }
  std::vector<std::shared_ptr<const Backend>> backends(requests.size());
  if (!workloads.empty()) {
    const auto on_gpus = cuda::make_backends(std::move(workloads), runtime, notify, [&](size_t i) {
      return calibration_batch(requests[places[i]].model);
    });
    for (size_t i = 0; i < places.size(); ++i) backends[places[i]] = on_gpus[i];
  }
  for (size_t place = 0; place < requests.size(); ++place) {
    if (!backends[place]) backends[place] = make_on_cpu(requests[place], runtime, notify);
  }
  return backends;
}

std::vector<std::shared_ptr<const Backend>> rearrange_backends(
    std::span<const RearrangeRequest> requests, const RuntimeOptions& runtime) {
  auto backends = cuda::rearrange_backends(requests, runtime);
  for (size_t place = 0; place < requests.size(); ++place) {
    const auto& [backend, options] = requests[place];
    if (!backends[place]) backends[place] = backend.rearranged({options, runtime});
  }
  return backends;
}

}  // namespace stoker
