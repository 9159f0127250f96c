#include "stoker/cluster/plan/model_needs.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/device_transformer.h"
#include "stoker/base/error.h"
#include "stoker/model/static_model.h"
#include "stoker/options/named_models.h"
#include "stoker/predictor/opened_model.h"

namespace stoker::cluster {
namespace {

/// Allowances for a process's CUDA context and the kernels that its libraries load.
constexpr int64_t kStokerProcessBytes = 768 * kMiB;
constexpr int64_t kTorchProcessBytes = kGiB;

/// The back end's batches grow with the multiprocessors, so a B200's need the most memory.
cuda::GpuInfo largest_gpu() {
  cuda::GpuInfo gpu;
  gpu.architecture = 100;
  gpu.multiprocessors = 148;
  return gpu;
}

/// The models take turns in the same buffers.
void size_for_stoker(std::vector<cuda::Workload> models, std::optional<int> lanes,
                     ModelNeeds& needs) {
  cuda::Budget budget(std::move(models), lanes, largest_gpu());
  const auto needed = [&] {
    return kStokerProcessBytes + static_cast<int64_t>(budget.memory_needed());
  };
  needs.gpu_bytes = needs.least_gpu_bytes = needed();
  while (budget.shrink()) needs.least_gpu_bytes = needed();
}

/// PyTorch on a batch padded to the longest sequence: what stoker's own pass holds for it, and the
/// attention scores, twice over for an allocator that keeps what it has freed.
int64_t udf_bytes(const cuda::Workload& model) {
  const ComputeOptions& options = model.options;
  constexpr int kUsualBatchRows = 64;
  const bool is_fp32 =
      options.precision == Precision::kAuto || options.precision == Precision::kFp32;
  const Precision precision = is_fp32 ? Precision::kFp32 : Precision::kFp16;
  const int64_t tokens = model.max_sequence_tokens;
  const int64_t score_bytes =
      model.transformer.attention().heads * tokens * tokens * (is_fp32 ? 4 : 2);
  const auto row_bytes =
      static_cast<int64_t>(score_bytes + cuda::scratch_bytes(model.transformer, precision,
                                                             {model.max_sequence_tokens, 1}));
  return static_cast<int64_t>(cuda::bytes_to_load(model.transformer, precision)) +
         2 * row_bytes * options.batch_size.value_or(kUsualBatchRows);
}

std::shared_ptr<const Model> read_model(const ModelOptions& options, const Hooks& hooks) {
  check_model_options(options, hooks);
  try {
    return load_model(find_model_folder(options, hooks), options, hooks.render_template);
  } catch (const ModelError& error) {
    throw ModelError("{}; a plan can do with --task-gpu-memory in the place of --model",
                     error.what());
  }
}

}  // namespace

std::optional<ModelNeeds> size_models(const PlanOptions& options, const JobContext& context) {
  if (const auto models = models_of(options); std::ranges::all_of(models, is_external)) {
    for (const ModelOptions& own : models)
      context.notify(fmt::format("the size of {} is unknown until it runs", own.model));
    return std::nullopt;
  }
  ModelNeeds needs;
  std::vector<cuda::Workload> workloads;
  std::vector<std::string> added;
  for (const ModelOptions& own : applicable_options(options)) {
    if (is_external(own)) {
      needs.result_bytes += kAssumedResultBytes;
      if (options.task_gpu_memory) continue;
      needs.notes.push_back(
          fmt::format("the size of model {} is unknown until it runs, so its memory is left out; "
                      "--task-gpu-memory gives that of a whole task",
                      own.name));
      continue;
    }
    const auto model = naming_model(own.name, [&] { return read_model(own, context.hooks); });
    const Transformer& transformer = model->transformer;
    const StaticEmbeddings* table = model->static_embeddings.get();
    const auto weights =
        table ? table->values() * int64_t{sizeof(float)}
              : static_cast<int64_t>(cuda::bytes_to_load(transformer, Precision::kFp32));
    const int64_t results = !table && transformer.per_token()
                                ? kAssumedResultBytes
                                : model->output_width * int64_t{sizeof(float)};
    needs.weight_bytes += weights;
    needs.result_bytes += results;
    if (model->task == TaskKind::kEmbed)
      needs.embedding_columns.push_back(own.name.empty() ? "embedding" : own.name + "_embedding");
    if (table) {
      needs.notes.push_back(model_prefix(own.name) +
                            "static embeddings run on the CPU, and use no GPU");
    } else {
      workloads.push_back({transformer, model->max_tokens, part_of<ComputeOptions>(own)});
    }
    added.push_back(fmt::format("{} ({} in fp32, and about {} of results a row)", own.name,
                                format_size(weights), format_size(results)));
  }
  if (!options.models.empty()) {
    needs.notes.insert(needs.notes.begin(),
                       fmt::format("a task holds every model, so these were added up: {}",
                                   fmt::join(added, "; ")));
  }

  if (workloads.empty()) return needs;
  if (options.runner == Runner::kStoker) {
    size_for_stoker(std::move(workloads), options.lanes, needs);
  } else {
    needs.gpu_bytes = kTorchProcessBytes;
    for (const cuda::Workload& model : workloads) needs.gpu_bytes += udf_bytes(model);
    needs.least_gpu_bytes = needs.gpu_bytes;
  }
  return needs;
}

}  // namespace stoker::cluster
