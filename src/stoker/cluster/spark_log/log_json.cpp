#include <algorithm>
#include <set>

#include "stoker/base/json_text.h"
#include "stoker/base/median.h"
#include "stoker/cluster/spark_log/log_diagnosis.h"
#include "stoker/cluster/spark_log/log_sentences.h"
#include "stoker/tuning/findings_json.h"

namespace stoker::cluster {
namespace {

/// Null if there are no values.
OrderedJson spread_json(const std::vector<int64_t>& values) {
  if (values.empty()) return {};
  const auto [least, most] = std::ranges::minmax(values);
  return {{"least", least}, {"median", lower_median(values)}, {"most", most}};
}

OrderedJson range_json(const ReplayRange& range, double whole = 1) {
  const double scale = whole > 0 ? 1 / whole : 0;
  return {{"least", range.least * scale}, {"most", range.most * scale}};
}

OrderedJson arrangement_json(const std::optional<Arrangement>& next) {
  if (!next) return {};
  return {{"count", next->count}, {"action", name_of(next->action)}, {"reason", next->reason}};
}

OrderedJson logged_stage_json(const LogDiagnosis& diagnosis, const StageVerdict& verdict) {
  const LoggedStage& stage = diagnosis.history.stages[verdict.stage];
  const StageUse& use = diagnosis.uses[verdict.stage];
  OrderedJson ids = OrderedJson::array();
  for (const size_t index : verdict.alike) ids.push_back(diagnosis.history.stages[index].id);
  const bool takes_gpus = use.gpus > 0 && stage.request.gpus > 0;
  const double per_gpu = takes_gpus ? static_cast<double>(use.slots) / use.gpus : 0;
  return {{"id", stage.id},
          {"name", stage.name},
          {"retry", stage.is_retry},
          {"seconds", stage.seconds()},
          {"runs_python", stage.runs_python},
          {"runs_stoker", stage.runs_stoker},
          {"executors", use.executors},
          {"cores", use.cores},
          {"gpus", use.gpus},
          {"slots", use.slots},
          {"tasks_per_gpu", takes_gpus ? OrderedJson(per_gpu) : OrderedJson()},
          {"partitions", stage.partitions},
          {"failed_tasks", use.failed_tasks},
          {"busy_share", use.busy_share},
          {"idle_tail_share", use.idle_tail_share},
          {"task_rows", spread_json(use.rows)},
          {"task_milliseconds", spread_json(use.milliseconds)},
          {"findings", tuning::notes_json(verdict.findings)},
          {"advised_partitions", arrangement_json(verdict.partitions)},
          {"ids", ids},
          {"held_hours", verdict.held_hours},
          {"total_seconds", verdict.seconds},
          {"advised_seconds", range_json(verdict.advised_seconds)}};
}

OrderedJson waste_json(const HeldHours& hours) {
  return {{"unit", hours.of_gpus ? "gpu_hours" : "core_hours"},
          {"held", hours.held},
          {"with_task", hours.with_task},
          {"without_python", hours.without_python},
          {"idle", hours.idle()},
          {"idle_share", hours.held > 0 ? hours.idle() / hours.held : 0},
          {"idle_in_stages", hours.idle_in_stages},
          {"idle_between_stages", hours.idle_between_stages},
          {"idle_outside_stages", hours.idle_outside_stages}};
}

OrderedJson predicted_gain_json(const LogDiagnosis& diagnosis) {
  if (!diagnosis.predicted_gain) return {};
  const PredictedGain& saved = *diagnosis.predicted_gain;
  return {{"hours", range_json(saved.hours)},
          {"share", range_json(saved.hours, diagnosis.hours.held)},
          {"seconds", saved.logged_seconds},
          {"advised_seconds", range_json(saved.seconds)},
          {"assumptions", predicted_gain_assumptions(diagnosis)}};
}

}  // namespace

std::string log_diagnosis_json(const LogDiagnosis& diagnosis) {
  const SparkHistory& history = diagnosis.history;
  const StageVerdict& costliest = diagnosis.verdicts.front();
  std::string summary = idle_sentence(diagnosis.hours) + ' ';
  if (diagnosis.predicted_gain) summary += predicted_gain_sentence(diagnosis) + ' ';
  OrderedJson json = {{"summary", summary + stage_sentence(diagnosis, costliest)},
                      {"application", history.application},
                      {"spark_version", history.spark_version},
                      {"ended", history.has_ended},
                      {"waste", waste_json(diagnosis.hours)},
                      {"win_back", predicted_gain_json(diagnosis)},
                      {"stage", logged_stage_json(diagnosis, costliest)},
                      {"stages", OrderedJson::array()},
                      {"findings", tuning::notes_json(diagnosis.memory_findings)},
                      {"remedies", OrderedJson::array()},
                      {"spark", OrderedJson::object()},
                      {"affects_other_jobs", OrderedJson::object()},
                      {"partitions", arrangement_json(costliest.partitions)},
                      {"notes", diagnosis.notes},
                      {"warnings", history.warnings}};
  for (const StageVerdict& verdict : diagnosis.verdicts) {
    json["stages"].push_back(logged_stage_json(diagnosis, verdict));
  }
  std::set<std::string_view> kinds;
  for (const size_t index : diagnosis.reported) {
    const StageVerdict& verdict = diagnosis.verdicts[index];
    for (const tuning::Note& finding : verdict.findings) {
      if (!kinds.insert(finding.kind).second) continue;
      json["findings"].push_back({{"kind", finding.kind},
                                  {"text", finding.text},
                                  {"stage", history.stages[verdict.stage].id}});
    }
  }
  for (const PlannedSetting& remedy : diagnosis.remedies) {
    json["remedies"].push_back({{"key", remedy.key},
                                {"value", remedy.value},
                                {"current", value_or_null(remedy.current)},
                                {"reason", remedy.reason}});
    json["spark"][remedy.key] = remedy.value;
    if (const std::optional<SideEffect>& side_effect = remedy.side_effect) {
      json["affects_other_jobs"][remedy.key] = {{"scope", name_of(side_effect->scope)},
                                                {"effect", side_effect->effect}};
    }
  }
  return indented_json(json);
}

}  // namespace stoker::cluster
