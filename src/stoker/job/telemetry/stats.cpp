#include "stoker/job/telemetry/stats.h"

#include <algorithm>
#include <type_traits>

#include <nlohmann/json.hpp>

#include "stoker/options/option.h"

namespace stoker {
namespace {

using StatsJson = nlohmann::ordered_json;

template <class T>
StatsJson or_null(const std::optional<T>& value) {
  return value ? StatsJson(*value) : StatsJson();
}

StatsJson settings_json(const JobStats& stats) {
  const auto to_json = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return StatsJson();
    } else {
      return StatsJson(value);
    }
  };
  StatsJson json;
  for (const Option& option : all_options()) {
    json[std::string(option.name)] = std::visit(to_json, option.get(stats.settings));
  }
  json["device"] = stats.backend.device;
  json["instruction_set"] = stats.backend.instruction_set;
  return json;
}

StatsJson stages_json(const Metrics& metrics) {
  StatsJson json;
  for (const Stage stage : kStages) {
    const StageTimes& times = metrics.stages[stage];
    json[std::string(name_of(stage))] = {{"busy_seconds", times.busy_seconds},
                                         {"storage_seconds", times.storage_seconds},
                                         {"waiting_seconds", times.waiting_seconds},
                                         {"limiting_seconds", times.limiting_seconds}};
  }
  return json;
}

StatsJson agreement_json(const std::optional<Agreement>& agreement) {
  if (!agreement) return {};
  return {{"measure", agreement->measure},
          {"value", agreement->value},
          {"minimum", agreement->minimum},
          {"rows", agreement->rows},
          {"conclusive", agreement->conclusive}};
}

StatsJson passed_over_json(const std::vector<PassedOver>& passed_over) {
  StatsJson json = StatsJson::array();
  for (const auto& [reason, files, example] : passed_over) {
    json.push_back({{"reason", reason}, {"files", files}, {"example", example}});
  }
  return json;
}

StatsJson image_rate_json(const JobStats& stats) {
  if (!stats.takes_images() || stats.run_seconds <= 0) return {};
  return stats.images() / stats.run_seconds;
}

StatsJson devices_json(const JobStats& stats) {
  StatsJson json = StatsJson::array();
  for (const DeviceUse& use : stats.devices) {
    json.push_back({{"device", use.latest.device},
                    {"busy_share", use.busy_share(stats.run_seconds)},
                    {"mean_utilization_percent", or_null(use.utilization_percent.value())},
                    {"peak_memory_bytes", or_null(use.peak_memory_bytes)},
                    {"total_memory_bytes", or_null(use.latest.memory_total_bytes)},
                    {"mean_power_watts", or_null(use.power_watts.value())},
                    {"mean_clock_mhz", or_null(use.clock_mhz.value())}});
  }
  return json;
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

void settle_columns(JobOptions& settings, std::vector<std::string> names) {
  if (settings.columns) {
    settings.columns = std::move(names);
  } else {
    settings.column = names.front();
  }
}

std::string stats_json(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  const StatsJson json = {
      {"version", STOKER_VERSION},
      {"complete", stats.complete},
      {"rows", metrics.rows},
      {"resumed_rows", stats.resumed_rows},
      {"null_rows", metrics.null_rows},
      {"failed_rows", metrics.failed_rows},
      {"failure_reasons", metrics.failure_reasons},
      {"passed_over", passed_over_json(stats.passed_over)},
      {"truncated_rows", metrics.truncated_rows},
      {"reused_rows", metrics.reused_rows},
      {"agreement", agreement_json(stats.agreement)},
      {"max_length_source", stats.max_length_source},
      {"tokens", metrics.tokens},
      {"images", stats.images()},
      {"images_per_second", image_rate_json(stats)},
      {"model_batches", metrics.model_batches},
      {"load_seconds", stats.load_seconds},
      {"run_seconds", stats.run_seconds},
      {"completing_seconds", stats.completing_seconds},
      {"cpu_seconds", or_null(stats.cpu_seconds)},
      {"peak_queued_bytes", metrics.peak_queued_bytes},
      {"peak_open_partitions", metrics.peak_open_streams},
      {"limiting_stage", name_of(metrics.limiting_stage())},
      {"stages", stages_json(metrics)},
      {"processor", stats.backend.processor},
      {"gpus", devices_json(stats)},
      {"settings", settings_json(stats)},
  };
  // A path need not be UTF-8, but JSON must.
  return json.dump(2, ' ', false, StatsJson::error_handler_t::replace) + '\n';
}

}  // namespace stoker
