#include "stoker/job/telemetry/stats.h"

#include <algorithm>
#include <type_traits>

#include "stoker/base/json_text.h"
#include "stoker/options/option.h"
#include "stoker/table/columns/template_inputs.h"

namespace stoker {
namespace {

OrderedJson settings_json(const JobOptions& options, const BackendInfo& backend, bool of_model) {
  const auto to_json = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return OrderedJson();
    } else {
      return OrderedJson(value);
    }
  };
  OrderedJson json;
  for (const Option& option : all_options()) {
    if (of_model && !option.differs_by_model()) continue;
    json[std::string(option.name)] = std::visit(to_json, option.get(options));
  }
  json["device"] = backend.device;
  json["instruction_set"] = backend.instruction_set;
  return json;
}

OrderedJson stages_json(const Metrics& metrics) {
  OrderedJson json;
  for (const Stage stage : kStages) {
    const StageTimes& times = metrics.stages[stage];
    json[std::string(name_of(stage))] = {{"busy_seconds", times.busy_seconds},
                                         {"storage_seconds", times.storage_seconds},
                                         {"waiting_seconds", times.waiting_seconds},
                                         {"limiting_seconds", times.limiting_seconds}};
  }
  return json;
}

OrderedJson agreement_json(const JobStats& stats, size_t model) {
  if (model >= stats.agreements.size() || !stats.agreements[model]) return {};
  const std::optional<Agreement>& agreement = stats.agreements[model];
  return {{"measure", agreement->measure},
          {"value", agreement->value},
          {"minimum", agreement->minimum},
          {"rows", agreement->rows},
          {"conclusive", agreement->conclusive}};
}

OrderedJson passed_over_json(const std::vector<PassedOver>& passed_over) {
  OrderedJson json = OrderedJson::array();
  for (const auto& [reason, files, example] : passed_over) {
    json.push_back({{"reason", reason}, {"files", files}, {"example", example}});
  }
  return json;
}

OrderedJson image_rate_json(const JobStats& stats) {
  if (!stats.takes_images() || stats.run_seconds <= 0) return {};
  return stats.images() / stats.run_seconds;
}

OrderedJson devices_json(const JobStats& stats) {
  OrderedJson json = OrderedJson::array();
  for (const DeviceUse& use : stats.devices) {
    json.push_back({{"device", use.latest.device},
                    {"busy_share", use.busy_share(stats.run_seconds)},
                    {"mean_utilization_percent", value_or_null(use.utilization_percent.value())},
                    {"peak_memory_bytes", value_or_null(use.peak_memory_bytes)},
                    {"total_memory_bytes", value_or_null(use.latest.memory_total_bytes)},
                    {"mean_power_watts", value_or_null(use.power_watts.value())},
                    {"mean_clock_mhz", value_or_null(use.clock_mhz.value())}});
  }
  return json;
}

OrderedJson models_json(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  OrderedJson json = OrderedJson::array();
  for (size_t index = 0; index < metrics.models.size(); ++index) {
    const ModelSettings& model = stats.settings.models[index];
    const ModelMetrics& counts = metrics.models[index];
    json.push_back(
        {{"name", model.options.name.empty() ? OrderedJson() : OrderedJson(model.options.name)},
         {"model", model.options.model},
         {"model_seconds", counts.model_seconds},
         {"share", metrics.share_of(index)},
         {"tokens", counts.tokens},
         {"images", stats.images(index)},
         {"model_batches", counts.model_batches},
         {"failed_rows", counts.failed_rows},
         {"null_rows", counts.null_rows},
         {"truncated_rows", counts.truncated_rows},
         {"reused_rows", counts.reused_rows},
         {"agreement", agreement_json(stats, index)},
         {"max_length_source", model.max_length_source},
         {"settings",
          settings_json(options_in_force(stats, index), model.backend, /*of_model=*/true)}});
  }
  return json;
}

OrderedJson input_files_json(const std::optional<InputChanges>& changes) {
  if (!changes) return nullptr;
  const int64_t gone = changes->missing.files + changes->kept.files;
  return {
      {"unchanged", changes->unchanged.files},     {"added", changes->added.files},
      {"changed", changes->changed.files},         {"retried", changes->retried.files},
      {"kept", changes->drops_missing ? 0 : gone}, {"dropped", changes->drops_missing ? gone : 0}};
}

/// Of the options that the models share.
JobOptions shared_options_in_force(const JobStats& stats, const BackendInfo& backend) {
  const PipelineLimits& limits = stats.settings.limits;
  JobOptions options = stats.options;
  if (stats.settings.lists_images) options.input_format = InputFormat::kImage;
  if (stats.partitions) options.partitions = stats.partitions;
  options.lanes = backend.lanes / (1 + static_cast<int>(std::ranges::count(backend.device, ',')));
  options.threads = limits.threads;
  options.workers = limits.workers;
  options.prefetch = limits.prefetch;
  options.max_records_per_batch = limits.max_records_per_batch;
  options.memory_limit = limits.memory_limit;
  return options;
}

}  // namespace

void DeviceUse::add(const DeviceReading& reading) {
  latest = reading;
  utilization_percent.add(reading.utilization_percent);
  power_watts.add(reading.power_watts);
  clock_mhz.add(reading.clock_mhz);
  peak_memory_bytes = std::max(peak_memory_bytes, reading.memory_used_bytes);
}

double DeviceUse::busy_share(double seconds) const {
  return seconds > 0 ? (latest.busy_seconds - first.busy_seconds) / seconds : 0;
}

const BackendInfo& JobStats::main_backend() const {
  const auto on_gpu = std::ranges::find_if(settings.models, [](const ModelSettings& model) {
    return model.backend.cores_per_lane == 0;
  });
  return (on_gpu == settings.models.end() ? settings.models.front() : *on_gpu).backend;
}

bool JobStats::takes_images() const {
  return std::ranges::all_of(settings.models, &ModelSettings::takes_images);
}

int64_t JobStats::images(size_t model) const {
  if (!settings.models[model].takes_images()) return 0;
  const RowCounts& counts = model < metrics.models.size()
                                ? static_cast<const RowCounts&>(metrics.models[model])
                                : metrics;
  return metrics.rows - counts.null_rows - counts.failed_rows;
}

int64_t JobStats::images() const {
  int64_t most = 0;
  for (size_t model = 0; model < settings.models.size(); ++model)
    most = std::max(most, images(model));
  return most;
}

JobOptions options_in_force(const JobStats& stats, size_t model) {
  const ModelSettings& own = stats.settings.models[model];
  JobOptions options = shared_options_in_force(stats, own.backend);
  options.models.clear();
  static_cast<ModelOptions&>(options) = own.options;
  if (options.columns && !own.columns.empty()) options.columns = own.columns;
  if (!options.columns && !own.columns.empty() && template_inputs(options).empty())
    options.column = own.columns.front();
  if (!uses_column_flag(options)) options.column.reset();
  options.task = own.task;
  options.max_length = own.max_length;
  options.window_overlap = own.window_overlap;
  if (own.max_length)
    options.long_texts = own.window_overlap ? LongTexts::kWindow : LongTexts::kTruncate;
  options.max_pixels = own.max_pixels;
  options.reuse = own.reuse;
  options.precision = own.backend.precision;
  options.batch_tokens = own.backend.batch_tokens;
  options.batch_size = own.backend.batch_size;
  return options;
}

JobOptions options_in_force(const JobStats& stats) {
  return stats.has_named_models() ? shared_options_in_force(stats, stats.main_backend())
                                  : options_in_force(stats, 0);
}

std::string stats_json(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  const OrderedJson json = {
      {"version", STOKER_VERSION},
      {"complete", stats.complete},
      {"rows", metrics.rows},
      {"resumed_rows", stats.resumed_rows},
      {"null_rows", metrics.null_rows},
      {"failed_rows", metrics.failed_rows},
      {"failure_reasons", metrics.failure_reasons},
      {"passed_over", passed_over_json(stats.passed_over)},
      {"input_files", input_files_json(stats.input_changes)},
      {"truncated_rows", metrics.truncated_rows},
      {"reused_rows", metrics.reused_rows},
      {"agreement", stats.has_named_models() ? OrderedJson() : agreement_json(stats, 0)},
      {"max_length_source",
       stats.has_named_models() ? "" : stats.settings.models[0].max_length_source},
      {"tokens", metrics.tokens},
      {"images", stats.images()},
      {"images_per_second", image_rate_json(stats)},
      {"model_batches", metrics.model_batches},
      {"load_seconds", stats.load_seconds},
      {"run_seconds", stats.run_seconds},
      {"completing_seconds", stats.completing_seconds},
      {"cpu_seconds", value_or_null(stats.cpu_seconds)},
      {"peak_queued_bytes", metrics.peak_queued_bytes},
      {"peak_open_partitions", metrics.peak_open_streams},
      {"limiting_stage", name_of(metrics.limiting_stage())},
      {"stages", stages_json(metrics)},
      {"processor", stats.main_backend().processor},
      {"gpus", devices_json(stats)},
      {"models", models_json(stats)},
      {"settings",
       settings_json(options_in_force(stats), stats.main_backend(), /*of_model=*/false)},
  };
  // A path need not be UTF-8, but JSON must.
  return indented_json(json);
}

}  // namespace stoker
