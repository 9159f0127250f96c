#include "stoker/runtime/metrics.h"

#include <algorithm>

namespace stoker {

std::string_view name_of(Stage stage) {
  static constexpr PerStage<std::string_view> kNames{
      {"read", "prepare", "pack", "model", "finish", "write"}};
  return kNames[stage];
}

void RowCounts::add(const RowCounts& more) {
  null_rows += more.null_rows;
  failed_rows += more.failed_rows;
  truncated_rows += more.truncated_rows;
  reused_rows += more.reused_rows;
  tokens += more.tokens;
}

void Metrics::add_counts(const Metrics& more) {
  add(more);
  rows += more.rows;
  model_batches += more.model_batches;
  if (failure_reasons.empty()) failure_reasons = more.failure_reasons;
  for (size_t model = 0; model < more.models.size(); ++model) {
    models.at(model).add(more.models[model]);
    models[model].model_batches += more.models[model].model_batches;
  }
}

double Metrics::share_of(size_t model) const {
  double all = 0;
  for (const ModelMetrics& each : models) all += each.model_seconds;
  return all > 0 ? models[model].model_seconds / all : 0;
}

PerStage<double> Metrics::limiting_shares() const {
  PerStage<double> shares;
  for (const Stage stage : kStages)
    shares[stage] = seconds > 0 ? stages[stage].limiting_seconds / seconds : 0;
  return shares;
}

Stage Metrics::limiting_stage() const {
  return std::ranges::max(kStages, {}, [&](Stage stage) { return stages[stage].limiting_seconds; });
}

}  // namespace stoker
