#include "stoker/backend/cuda/cuda_backend.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "stoker/base/transformed.h"

namespace stoker::cuda {
namespace {

/// Passes run in turn, so further lanes would only wait.
constexpr int kMostUsefulLanes = 6;

class GpuLane : public Lane {
 public:
  GpuLane(GpuLanes& gpu, size_t model, int index) : gpu_(gpu), model_(model), index_(index) {}

  void run(const ModelBatch& input, const ResultSpan& output,
           const Cancellation& cancellation) override {
    const auto& batch = std::get<TokenBatch>(input);
    const auto results = std::get<std::span<float>>(output);
    gpu_.run(model_, index_, batch, results, cancellation);
  }

 private:
  GpuLanes& gpu_;
  size_t model_;
  int index_;
};

/// Adds `item` to a list in prose, unless it is there.
void list_once(std::string& list, const std::string& item) {
  if ((", " + list + ", ").find(", " + item + ", ") != std::string::npos) return;
  list += list.empty() ? item : ", " + item;
}

class CudaBackend : public Backend {
 public:
  CudaBackend(Gpus gpus, size_t model) : gpus_(std::move(gpus)), model_(model) {
    const Replica& first = *replica(0);
    info_.precision = first.workload.precision();
    info_.widened = !first.workload.widened_because.empty();
    if (first.gpu->machine->platform().optimizations.whole_tail_batches) {
      info_.concurrent_batches = std::ssize(gpus_);
    }
    info_.floats = {first.workload.transformer.output_width(),
                    first.workload.transformer.per_token()};
    info_.shares_prefixes = shares_prefixes(first.workload.transformer);
    info_.cores_per_lane = 0;
    info_.most_lanes = kMostUsefulLanes;
    int most_lanes = 0;
    for (const auto& gpu : gpus_) {
      info_.device +=
          fmt::format("{}{}", info_.device.empty() ? "cuda:" : ",", gpu->info().ordinal);
      list_once(info_.processor, gpu->info().name);
      list_once(info_.instruction_set,
                fmt::format("sm_{}{}", gpu->info().architecture,
                            gpu->replica(model)->fell_back || info_.widened ? " (fallback)" : ""));
      const Budget& budget = gpu->budget();
      info_.batch_tokens = std::max(info_.batch_tokens, budget.batch_tokens(model));
      info_.batch_size = std::max(info_.batch_size, budget.capacity(model).sequences);
      most_lanes = std::max(most_lanes, budget.lanes());
    }
    // Dealt out in turn, so that the first few batches go to different GPUs.
    for (int lane = 0; lane < most_lanes; ++lane) {
      for (const auto& gpu : gpus_) {
        if (lane < gpu->budget().lanes()) lanes_.emplace_back(*gpu, model, lane);
      }
    }
    info_.lanes = static_cast<int>(lanes_.size());
  }

  size_t gpu_count() const { return gpus_.size(); }
  const std::shared_ptr<Replica>& replica(size_t gpu) const { return gpus_[gpu]->replica(model_); }

  std::unique_ptr<Lane> open_lane(int index) const override {
    return std::make_unique<GpuLane>(lanes_.at(index));
  }

  std::vector<DeviceReading> read_devices() const override {
    return transformed(gpus_, &GpuLanes::read);
  }

  std::shared_ptr<const Backend> rearranged(const BackendOptions& options) const override {
    const RearrangeRequest request{*this, part_of<ComputeOptions>(options)};
    return cuda::rearrange_backends({&request, 1}, options).front();
  }

  std::optional<double> measure_peak() const override {
    double sum = 0;
    for (const auto& gpu : gpus_) {
      const std::optional<double> peak = gpu->measure_peak(model_);
      if (!peak) return std::nullopt;
      sum += *peak;
    }
    return sum;
  }

 private:
  Gpus gpus_;
  size_t model_;
  std::vector<GpuLane> lanes_;
};

/// New lanes on one of the GPUs of `models`.
std::shared_ptr<GpuLanes> new_lanes(std::span<const CudaBackend* const> models, size_t index,
                                    const std::vector<Workload>& workloads,
                                    std::optional<int> lanes) {
  const Gpu& gpu = *models.front()->replica(index)->gpu;
  std::vector<std::shared_ptr<Replica>> replicas;
  for (const CudaBackend* model : models) {
    replicas.push_back(model->replica(index));
    if (replicas.back()->gpu.get() != &gpu) {
      throw std::invalid_argument("back ends that were made apart cannot share lanes");
    }
  }
  auto result = std::make_shared<GpuLanes>(
      std::move(replicas),
      Budget(workloads, lanes, gpu.context.gpu(), gpu.machine->platform().optimizations),
      [](std::string_view) {});  // `info` tells what memory allowed.
  for (size_t model = 0; model < models.size(); ++model) result->check(model);
  return result;
}

}  // namespace

std::shared_ptr<const Backend> make_backend(const Gpus& gpus, size_t model) {
  return std::make_shared<CudaBackend>(gpus, model);
}

std::vector<std::shared_ptr<const Backend>> rearrange_backends(
    std::span<const RearrangeRequest> requests, const RuntimeOptions& runtime) {
  std::vector<size_t> places;
  std::vector<const CudaBackend*> models;
  std::vector<Workload> workloads;
  for (size_t place = 0; place < requests.size(); ++place) {
    const auto* model = dynamic_cast<const CudaBackend*>(&requests[place].backend);
    if (model == nullptr) continue;
    places.push_back(place);
    models.push_back(model);
    ComputeOptions& options = workloads.emplace_back(model->replica(0)->workload).options;
    options.batch_tokens = requests[place].options.batch_tokens;
    options.batch_size = requests[place].options.batch_size;
  }
  Gpus gpus;
  while (!models.empty() && gpus.size() < models.front()->gpu_count()) {
    gpus.push_back(new_lanes(models, gpus.size(), workloads, runtime.lanes));
  }
  std::vector<std::shared_ptr<const Backend>> backends(requests.size());
  for (size_t model = 0; model < models.size(); ++model) {
    backends[places[model]] = make_backend(gpus, model);
  }
  return backends;
}

}  // namespace stoker::cuda
