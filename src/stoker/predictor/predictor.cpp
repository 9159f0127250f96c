#include "stoker/predictor/predictor.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <tuple>
#include <utility>

#include <arrow/array/array_base.h>

#include "stoker/backend/make_backend.h"
#include "stoker/pipeline/join.h"
#include "stoker/pipeline/preparer_pool.h"
#include "stoker/predictor/external_model.h"
#include "stoker/predictor/image_input.h"
#include "stoker/runtime/scheduler.h"
#include "stoker/task/agreement.h"
#include "stoker/task/make_task.h"

namespace stoker {
namespace {

constexpr int64_t kSampleRows = 4;
constexpr int64_t kMostSampledRows = 4096;

Backends load_backends(const OpenedModels& models, const RuntimeOptions& runtime,
                       const Notify& notify) {
  std::vector<BackendRequest> requests;
  for (const auto& model : models) {
    if (!model->external())
      requests.push_back(
          {model->model(), part_of<ComputeOptions>(model->options()), model->options().name});
  }
  const Backends native = make_backends(requests, runtime, notify);
  auto next = native.begin();
  Backends backends;
  for (const auto& model : models)
    backends.push_back(model->external() ? model->external()->backend() : *next++);
  return backends;
}

}  // namespace

/// The tasks that were used last, with their preparers.
class Predictor::TaskCache {
 public:
  std::shared_ptr<PreparerPool> find(const OpenedModels& models, const Settings& settings) {
    std::vector<Key> keys;
    for (size_t index = 0; index < models.size(); ++index) {
      const ModelSettings& own = settings.models[index];
      keys.emplace_back(own.options, own.options.columns ? own.columns : std::vector<std::string>(),
                        settings.lists_images,
                        models[index]->external() && blames_rows(settings.max_errors),
                        models[index]->needs_sample());
    }
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(entries_, keys, &Entry::first);
    if (found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
    } else {
      std::vector<Branch> branches;
      branches.reserve(models.size());
      for (size_t index = 0; index < models.size(); ++index)
        branches.push_back({models[index]->make_task(settings.models[index], settings)});
      entries_.emplace_front(std::move(keys), std::make_shared<PreparerPool>(branches));
      if (entries_.size() > kEntries) entries_.pop_back();
    }
    return entries_.front().second;
  }

 private:
  /// Each holds a tokenizer cache for every worker.
  static constexpr size_t kEntries = 4;

  /// All that one model's task is made from.
  using Key = std::tuple<TaskOptions, std::vector<std::string>, bool, bool, bool>;
  using Entry = std::pair<std::vector<Key>, std::shared_ptr<PreparerPool>>;

  std::mutex mutex_;
  std::deque<Entry> entries_;  ///< The latest first.
};

Predictor::Predictor(const PredictorOptions& options, const Hooks& hooks, const Notify& notify,
                     OpenedModels opened)
    : models_(std::move(opened)), tasks_(std::make_shared<TaskCache>()) {
  const std::vector<ModelOptions> asked = applicable_options(options);
  models_.resize(asked.size());
  for (size_t index = 0; index < asked.size(); ++index) {
    if (!models_[index])
      models_[index] = std::make_shared<OpenedModel>(asked[index], options, hooks);
  }
  applicable_options(options, models_);  // Refuses what it can before the weights are loaded.

  start(options, load_backends(models_, options, notify));
  const Settings settings = resolve(options, /*max_errors=*/std::nullopt);
  for (int index = 0; index < std::ssize(models_); ++index) {
    const OpenedModel& opened_model = *models_[index];
    const std::shared_ptr<const Backend>& backend = backends()[index];
    const bool is_int8 = backend->info().precision == Precision::kInt8;
    agreements_.push_back(
        is_int8 ? std::make_shared<AgreementCheck>(backend, asked[index].min_agreement) : nullptr);

    // What a model gives for text or images can be learned without the user's rows.
    const Model& model = opened_model.model();
    if (!model.tokenizer && !model.image) continue;
    if (opened_model.needs_sample()) {
      run_sample(index, settings, {model.image ? sample_images() : ExternalModel::sample_texts()},
                 /*blames_rows=*/false);
    }
    if (opened_model.external())
      naming_model(asked[index].name, [&] { opened_model.external()->settle_width(); });
    if (!opened_model.needs_sample())
      opened_model.make_task(settings.models[index], settings);  // Refuses bad values.
  }
  throw_if_thread_cancelled();
}

Predictor::Predictor(const Predictor& other, const RuntimeOptions& runtime, Backends backends)
    : models_(other.models_),
      agreements_(other.agreements_),
      pools_agreement_(true),
      tasks_(other.tasks_) {
  for (size_t index = 0; index < backends.size(); ++index) {
    if (agreements_[index] && !backends[index]->open_reference_lane()) agreements_[index].reset();
  }
  start(runtime, std::move(backends));
}

Predictor::~Predictor() = default;

void Predictor::start(const RuntimeOptions& runtime, Backends backends) {
  std::vector<ModelLoad> loads;
  for (size_t index = 0; index < backends.size(); ++index) {
    const Model& model = models_[index]->model();
    ModelLoad& load = loads.emplace_back(ModelLoad{backends[index]->info(), std::nullopt});
    if (model.image)
      load.image = {model.max_tokens, static_cast<int64_t>(model.image->format.bytes())};
  }
  limits_ = derive_limits(runtime, loads);
  scheduler_ = std::make_unique<Scheduler>(std::move(backends), limits_.threads);
}

const Backends& Predictor::backends() const { return scheduler_->backends(); }

std::vector<DeviceReading> Predictor::read_devices() const {
  for (const auto& backend : backends()) {
    // Each model on a GPU gives the readings of them all.
    if (std::vector<DeviceReading> readings = backend->read_devices(); !readings.empty())
      return readings;
  }
  return {};
}

Settings Predictor::resolve(const PredictorOptions& options,
                            std::optional<ErrorBudget> max_errors) const {
  Settings settings{.models = {}, .limits = limits_, .max_errors = max_errors};
  for (ModelOptions& own : applicable_options(options, models_)) {
    const size_t index = settings.models.size();
    settings.models.push_back(models_.at(index)->resolve(std::move(own)));
    settings.models.back().backend = backends()[index]->info();
  }
  return settings;
}

bool Predictor::needs_sample() const {
  return std::ranges::any_of(models_, &OpenedModel::needs_sample);
}

bool Predictor::learn_from(const InputRows& rows, const Settings& settings) const {
  const int64_t count = std::min(rows.inputs.front().columns.front()->length(), kMostSampledRows);
  for (int index = 0; index < std::ssize(models_); ++index) {
    for (int64_t first = 0; first < count && models_[index]->needs_sample(); first += kSampleRows) {
      arrow::ArrayVector sample = rows.inputs[index].columns;
      for (auto& column : sample) column = column->Slice(first, kSampleRows);
      run_sample(index, settings, std::move(sample), blames_rows(settings.max_errors));
    }
  }
  return !needs_sample() || count == kMostSampledRows;
}

RunOptions Predictor::plan_run(const Settings& settings, const arrow::Schema& carried,
                               const std::string& prefix) const {
  RunOptions run;
  run.preparers = tasks_->find(models_, settings);
  run.max_errors = settings.max_errors;
  const int64_t reusing = std::ranges::count(settings.models, true, &ModelSettings::reuse);
  for (int index = 0; index < std::ssize(models_); ++index) {
    const ModelSettings& own = settings.models[index];
    naming_model(own.options.name,
                 [&] { require_flags_of_task(models_[index]->model(), own.options); });
    const std::shared_ptr<AgreementCheck>& agreement = agreements_[index];
    run.branches.push_back(
        {.task = run.preparers->tasks()[index],
         .model = index,
         .name = own.options.name,
         .reuse_bytes = own.reuse ? limits_.reuse_bytes / reusing : 0,
         .agreement = agreement && !pools_agreement_ ? agreement->afresh() : agreement});
  }
  run.output_schema = make_output_schema(carried, run.branches, prefix);
  return run;
}

Metrics Predictor::run(Streams& streams, const RunOptions& options,
                       const Cancellation& cancellation) const {
  return run_pipeline(*scheduler_, limits_, streams, options, cancellation);
}

}  // namespace stoker
