#include "stoker/cluster/plan/model_needs.h"

#include "stoker/backend/cuda/budget.h"
#include "stoker/backend/cuda/device_transformer.h"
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

void size_for_stoker(const Model& model, const JobOptions& options, ModelNeeds& needs) {
  cuda::Budget budget({{model.transformer, model.max_tokens, options}}, options.lanes,
                      largest_gpu());
  const auto needed = [&] {
    return kStokerProcessBytes + static_cast<int64_t>(budget.memory_needed());
  };
  needs.gpu_bytes = needs.least_gpu_bytes = needed();
  while (budget.shrink()) needs.least_gpu_bytes = needed();
}

/// PyTorch on a batch padded to the longest sequence: what stoker's own pass holds for it, and the
/// attention scores, twice over for an allocator that keeps what it has freed.
void size_for_udf(const Model& model, const JobOptions& options, ModelNeeds& needs) {
  constexpr int kUsualBatchRows = 64;
  const bool is_fp32 =
      options.precision == Precision::kAuto || options.precision == Precision::kFp32;
  const Precision precision = is_fp32 ? Precision::kFp32 : Precision::kFp16;
  const int64_t tokens = model.max_tokens;
  const int64_t score_bytes =
      model.transformer.attention().heads * tokens * tokens * (is_fp32 ? 4 : 2);
  const auto row_bytes = static_cast<int64_t>(
      score_bytes + cuda::scratch_bytes(model.transformer, precision, {model.max_tokens, 1}));
  needs.gpu_bytes = needs.least_gpu_bytes =
      kTorchProcessBytes + static_cast<int64_t>(cuda::bytes_to_load(model.transformer, precision)) +
      2 * row_bytes * options.batch_size.value_or(kUsualBatchRows);
}

}  // namespace

std::optional<ModelNeeds> size_model(const JobOptions& options, Runner runner, const Hooks& hooks,
                                     const Notify& notify) {
  if (is_external(options)) {
    notify(fmt::format("the size of {} is unknown until it runs", options.model));
    return std::nullopt;
  }
  applicable_options(options);
  check_model_options(options, hooks);
  std::shared_ptr<const Model> model;
  try {
    model = load_model(find_model_folder(options, hooks), options);
  } catch (const ModelError& error) {
    throw ModelError("{}; a plan can do with --task-gpu-memory in the place of --model",
                     error.what());
  }

  ModelNeeds needs;
  needs.weight_bytes =
      static_cast<int64_t>(cuda::bytes_to_load(model->transformer, Precision::kFp32));
  needs.result_bytes = model->output_width * int64_t{sizeof(float)};
  if (model->transformer.per_token()) needs.result_bytes = 0;
  needs.embeds = model->task == TaskKind::kEmbed;
  (runner == Runner::kStoker ? size_for_stoker : size_for_udf)(*model, options, needs);
  return needs;
}

}  // namespace stoker::cluster
