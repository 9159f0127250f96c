#include "stoker/backend/cuda/gpu.h"

#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "stoker/backend/cuda/budget.h"
#include "stoker/base/sizes.h"

namespace stoker::cuda {
namespace {

[[noreturn]] void refuse_weights(std::span<const Workload> workloads, const Context& context,
                                 int64_t allowed) {
  auto needed = static_cast<int64_t>(GemmRunner::workspace_bytes(context.gpu()));
  std::vector<std::string_view> precisions;
  for (const Workload& workload : workloads) {
    needed += static_cast<int64_t>(bytes_to_load(workload.transformer, workload.precision()));
    precisions.push_back(name_of(workload.precision()));
  }
  const int64_t free = context.free_bytes();
  throw OutOfMemory(
      "{} {} ({} bytes) in {}, and {} ({} bytes) is free{}",
      workloads.size() == 1 ? "the model needs" : "the models together need", format_size(needed),
      needed, fmt::join(precisions, " and "), format_size(free), free,
      free > needed ? fmt::format(", of which stoker may use {} (see --gpu-memory-fraction)",
                                  format_size(allowed))
                    : "");
}

}  // namespace

Gpu::Gpu(std::shared_ptr<const Machine> host, std::shared_ptr<const Cublas> library,
         const GpuInfo& info)
    : machine(std::move(host)), cublas(std::move(library)), context(*machine, info) {}

void Gpu::resize_scratch(size_t bytes) {
  if (bytes == scratch_size) return;
  compute->finish();
  scratch.reset();
  scratch_size = 0;
  if (bytes > 0) scratch = context.allocate(bytes);
  scratch_size = bytes;
}

Replica::Replica(std::shared_ptr<Gpu> device, Workload model, const Notify& notify)
    : gpu(std::move(device)),
      workload(std::move(model)),
      gemms(*gpu->cublas, *gpu->compute, gpu->workspace.get()),
      weights(load_transformer(
          workload.transformer, workload.precision(), *gpu->compute, gemms,
          [&](std::string_view notice) { notify(workload.prefix + std::string(notice)); })),
      optimizations(weights->applicable(gpu->machine->platform().optimizations)),
      fell_back(!weights->passed_self_check()) {}

DeviceTransformer& Replica::in_fp32(const Notify& notify) {
  if (!fp32_weights) {
    fp32_weights =
        load_transformer(workload.transformer, Precision::kFp32, *gpu->compute, gemms, notify);
    const GpuInfo& info = gpu->context.gpu();
    notify(fmt::format(
        "{}{}: some rows overflow fp16, and are done again in fp32; if many do, --precision {} is "
        "faster",
        workload.prefix, info.label(), info.has_bf16() ? "bf16" : "fp32"));
  }
  return *fp32_weights;
}

std::vector<std::shared_ptr<Replica>> load_replicas(const std::shared_ptr<Gpu>& gpu,
                                                    std::span<const Workload> workloads,
                                                    const RuntimeOptions& runtime,
                                                    const Notify& notify) {
  Context& context = gpu->context;
  const Context::Scope scope(context);
  const int64_t allowed = memory_allowance(runtime, context.gpu(), context.free_bytes());
  context.limit_memory(allowed);
  try {
    gpu->compute = std::make_unique<Stream>(context);
    gpu->workspace = context.allocate(GemmRunner::workspace_bytes(context.gpu()));
    std::vector<std::shared_ptr<Replica>> replicas;
    for (const Workload& workload : workloads) {
      replicas.push_back(std::make_shared<Replica>(gpu, workload, notify));
    }
    return replicas;
  } catch (const OutOfMemory&) {
    gpu->workspace.reset();
    refuse_weights(workloads, context, allowed);
  }
}

}  // namespace stoker::cuda
