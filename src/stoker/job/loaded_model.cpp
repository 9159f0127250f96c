#include "stoker/job/loaded_model.h"

#include <algorithm>
#include <ctime>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>

#include "stoker/backend/make_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/sizes.h"
#include "stoker/job/images.h"
#include "stoker/job/own_model.h"
#include "stoker/job/sample_run.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/options/option.h"
#include "stoker/pipeline/batch_work.h"
#include "stoker/task/make_task.h"
#include "stoker/task/windows.h"

namespace stoker {
namespace {

/// Each holds a tokenizer cache for every worker.
constexpr size_t kWarmTasks = 4;

/// About 40,000 embeddings of 384 floats.
constexpr int64_t kReuseBytes = 64 * kMiB;

constexpr int64_t kSampleRows = 4;
constexpr int64_t kMostSampledRows = 4096;

bool model_is_folder(const JobOptions& settings) {
  std::error_code ignored;
  return std::filesystem::is_directory(settings.model, ignored);
}

std::vector<OptionValue> task_options(const JobOptions& settings) {
  std::vector<OptionValue> values;
  for (const Option& option : all_options()) {
    if (option.scope == Option::Scope::kTask) values.push_back(option.get(settings));
  }
  return values;
}

/// Null unless the settings ask for something that needs it.
std::shared_ptr<Recording> start_recording(const JobStats& stats,
                                           const std::vector<DeviceReading>& readings) {
  const JobOptions& settings = stats.settings;
  if (!settings.report && !settings.trace) return nullptr;
  auto recording = std::make_shared<Recording>(
      Recording{.timeline = Timeline(stats.backend, *settings.threads, readings)});
  if (settings.trace) recording->spans.emplace(Recording::kSpansAtEachEnd);
  return recording;
}

}  // namespace

void check_model_options(const JobOptions& settings, const Hooks& hooks) {
  OwnModel::check_settings(settings);
  if (settings.min_agreement && settings.precision != Precision::kInt8) {
    throw UsageError("--min-agreement is for --precision int8");
  }
  if (OwnModel::is_meant(settings)) {
    if (hooks.load_function) return;
    throw ModelError("--model {} needs Python; use the stoker command of the Python package",
                     settings.model);
  }
  if (model_is_folder(settings)) {
    if (!settings.revision) return;
    throw UsageError("--revision is for a model on the Hub, but {} is a folder", settings.model);
  }
  if (hooks.resolve_model) return;
  throw ModelError(
      "--model {} is not a folder; only the stoker command of the Python package downloads models",
      settings.model);
}

std::filesystem::path find_model_folder(const JobOptions& settings, const Hooks& hooks) {
  return model_is_folder(settings) ? std::filesystem::path(settings.model)
                                   : hooks.resolve_model(settings.model, settings.revision);
}

struct LoadedModel::WarmTask {
  std::vector<OptionValue> options;
  std::shared_ptr<const Task> task;
  PreparerPool preparers{*task};
};

LoadedModel::LoadedModel(JobOptions settings, const Hooks& hooks, const Notify& notify,
                         const std::function<void(const Task&)>& check_task)
    : settings_(std::move(settings)) {
  check_model_options(settings_, hooks);
  if (OwnModel::is_meant(settings_)) {
    load_own(hooks);
  } else {
    load_native(hooks, notify, check_task);
  }
  throw_if_thread_cancelled();
}

LoadedModel::LoadedModel(LoadedModel& other, JobOptions settings,
                         std::shared_ptr<const Backend> backend)
    : settings_(std::move(settings)),
      own_(other.own_),
      folder_(other.folder_),
      model_(other.model_),
      version_(other.version_),
      backend_(std::move(backend)),
      agreement_(other.agreement_ && backend_->open_wider_lane() ? other.agreement_ : nullptr),
      pools_agreement_(true),
      limits_(derive_limits(settings_, backend_->info(), image_cost(*model_))),
      tasks_({other.warm_task(settings_)}),
      pipeline_(std::make_unique<Pipeline>(tasks_.front()->task, backend_, limits_)) {}

void LoadedModel::load_native(const Hooks& hooks, const Notify& notify,
                              const std::function<void(const Task&)>& check_task) {
  folder_ = find_model_folder(settings_, hooks);
  model_ = load_model(folder_, settings_);
  version_ = ModelVersion(*model_);
  const std::shared_ptr<const Task> first_task = warm_task(settings_)->task;
  if (check_task) check_task(*task(settings_));
  throw_if_thread_cancelled();

  const BackendRequest request{*model_, settings_};
  backend_ = make_backends({&request, 1}, settings_, notify).front();
  if (backend_->info().precision == Precision::kInt8) {
    agreement_ = std::make_shared<AgreementCheck>(backend_, settings_.min_agreement);
  }
  limits_ = derive_limits(settings_, backend_->info(), image_cost(*model_));
  pipeline_ = std::make_unique<Pipeline>(first_task, backend_, limits_);
}

void LoadedModel::load_own(const Hooks& hooks) {
  own_ = std::make_shared<OwnModel>(settings_, hooks);
  folder_ = own_->folder();
  model_ = own_->model();
  version_ = ModelVersion(*model_);
  backend_ = own_->backend();
  limits_ = derive_limits(settings_, backend_->info(), image_cost(*model_));
  // Every run brings its own task.
  const std::shared_ptr<const Task> sampling = sampler(JobOptions());
  pipeline_ = std::make_unique<Pipeline>(sampling, backend_, limits_);
  if (!model_->tokenizer && !takes_images()) return;

  const auto sample = takes_images() ? sample_images() : OwnModel::sample_texts();
  if (needs_sample()) run_sample(*pipeline_, *sampling, {sample}, false);
  own_->settle_width();
  if (!needs_sample()) warm_task(for_reading(settings_));  // Refuses flags that it does not take.
}

std::shared_ptr<const Task> LoadedModel::sampler(const JobOptions& settings) const {
  return reading_images(own_->make_task(settings, /*drops_results=*/true), *model_, settings);
}

JobOptions LoadedModel::for_reading(const JobOptions& settings) const {
  OwnModel::check_settings(settings);
  return own_ ? own_->with_columns(settings) : settings;
}

bool LoadedModel::needs_sample() const { return own_ && !own_->knows_results(); }

bool LoadedModel::learn_from(const arrow::ArrayVector& inputs, const JobOptions& settings) {
  const std::shared_ptr<const Task> sampling = sampler(settings);
  const int64_t rows = std::min(inputs.front()->length(), kMostSampledRows);
  for (int64_t first = 0; first < rows && needs_sample(); first += kSampleRows) {
    arrow::ArrayVector sample = inputs;
    for (auto& column : sample) column = column->Slice(first, kSampleRows);
    run_sample(*pipeline_, *sampling, std::move(sample), blames_rows(settings.max_errors));
  }
  return !needs_sample() || rows == kMostSampledRows;
}

std::shared_ptr<const Task> LoadedModel::task(const JobOptions& settings) {
  refuse_flags_of_other_tasks(*model_, settings);
  require_flags_of_task(*model_, settings);
  return warm_task(settings)->task;
}

std::shared_ptr<LoadedModel::WarmTask> LoadedModel::warm_task(const JobOptions& settings) {
  std::vector<OptionValue> options = task_options(settings);
  options.emplace_back(settings.input_format == InputFormat::kImage);
  if (own_) {
    options.emplace_back(settings.columns.value_or(std::vector<std::string>()));
    options.emplace_back(blames_rows(settings.max_errors));
    options.emplace_back(needs_sample());
  }
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(tasks_, options, &WarmTask::options);
  if (found != tasks_.end()) {
    std::rotate(tasks_.begin(), found, found + 1);
  } else {
    auto task =
        own_ ? own_->make_task(settings, /*drops_results=*/false) : make_task(model_, settings);
    task = reading_images(std::move(task), *model_, settings);
    tasks_.emplace_front(new WarmTask{std::move(options), std::move(task)});
    if (tasks_.size() > kWarmTasks) tasks_.pop_back();
  }
  return tasks_.front();
}

JobStats LoadedModel::initial_stats(const JobOptions& settings) const {
  JobStats stats;
  stats.max_length_source = model_->max_tokens_source;
  const BackendInfo& info = stats.backend = backend_->info();
  const int devices = 1 + static_cast<int>(std::ranges::count(info.device, ','));

  JobOptions& in_force = stats.settings = settings;
  in_force.task = model_->task;
  if (model_->tokenizer) in_force.max_length = model_->max_tokens;
  in_force.window_overlap = choose_window_overlap(*model_, settings);
  if (model_->tokenizer)
    in_force.long_texts = in_force.window_overlap ? LongTexts::kWindow : LongTexts::kTruncate;
  if (takes_images()) in_force.max_pixels = settings.max_pixels.value_or(kDefaultMaxPixels);
  in_force.precision = info.precision;
  in_force.lanes = info.lanes / devices;
  in_force.batch_tokens = info.batch_tokens;
  in_force.batch_size = info.batch_size;
  // A user's function may be random, or have effects.
  in_force.reuse = settings.reuse.value_or(!names_function(settings));
  in_force.threads = limits_.threads;
  in_force.workers = limits_.workers;
  in_force.prefetch = limits_.prefetch;
  in_force.max_records_per_batch = limits_.max_records_per_batch;
  in_force.memory_limit = limits_.memory_limit;
  return stats;
}

int64_t LoadedModel::reuse_bytes() const {
  return settings_.memory_limit.value_or(std::max(kReuseBytes, limits_.memory_limit));
}

void LoadedModel::run(Streams& streams, std::shared_ptr<arrow::Schema> output_schema,
                      const Cancellation& cancellation,
                      const std::function<void(const JobStats&)>& on_progress, JobStats& stats) {
  const Stopwatch running;
  const std::clock_t first_cpu_time = std::clock();
  const std::shared_ptr<WarmTask> warm = warm_task(stats.settings);
  const std::vector<DeviceReading> first_readings = backend_->read_devices();
  for (const DeviceReading& reading : first_readings) {
    stats.devices.push_back({.first = reading, .latest = reading});
  }
  const std::shared_ptr<Recording> recording = start_recording(stats, first_readings);
  const auto agreement = agreement_ && !pools_agreement_ ? agreement_->afresh() : agreement_;
  const auto update = [&](const Metrics& metrics) {
    stats.metrics = metrics;
    if (agreement) stats.agreement = agreement->so_far();
    const std::vector<DeviceReading> readings = backend_->read_devices();
    for (size_t i = 0; i < readings.size(); ++i) stats.devices.at(i).add(readings[i]);
    if (recording) recording->timeline.add(metrics, readings);
    stats.run_seconds = running.seconds();
    stats.cpu_seconds = static_cast<double>(std::clock() - first_cpu_time) / CLOCKS_PER_SEC;
  };
  const RunOptions options{.output_schema = std::move(output_schema),
                           .preparers = &warm->preparers,
                           .max_errors = stats.settings.max_errors,
                           .reuse_bytes = *stats.settings.reuse ? reuse_bytes() : 0,
                           .agreement = agreement.get(),
                           .expected_bytes = stats.pending_bytes,
                           .row_lengths = recording ? &recording->row_lengths : nullptr,
                           .spans = recording && recording->spans ? &*recording->spans : nullptr,
                           .on_progress = [&](const Metrics& metrics) {
                             update(metrics);
                             on_progress(stats);
                           }};
  update(pipeline_->run(streams, options, cancellation));
  stats.recording = recording;
}

}  // namespace stoker
