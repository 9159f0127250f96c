#include "stoker/cluster/spark_log/log_diagnosis.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "stoker/cluster/spark_log/forecast.h"
#include "stoker/cluster/spark_log/log_findings.h"
#include "stoker/cluster/spark_log/log_remedies.h"
#include "stoker/cluster/spark_log/read_log.h"

namespace stoker::cluster {
namespace {

/// Of what was held during stages: what other slots must gain, at the best, to be advised.
constexpr double kLeastSlotGain = 0.02;

/// Of the same: what a stage must have held for its slots to be reported, or to decide the
/// settings.
constexpr double kLeastReportedShare = 0.01;

/// Each costs a replay of the whole log.
constexpr size_t kMostChangedProfiles = 4;

/// Chooses the advice, and keeps only what the replay shows a gain for.
class LogAdviser {
 public:
  LogAdviser(LogDiagnosis& diagnosis, const Occupancy& occupancy)
      : diagnosis_(diagnosis),
        history_(diagnosis.history),
        forecaster_(history_, diagnosis.uses, occupancy, diagnosis.verdicts) {}

  void advise() && {
    relieve_memory();
    forecast_ = forecaster_.forecast(changes_);
    if (!is_short_beside_heap(history_)) change_slots();
    record_advice();
    add_notes();
    diagnosis_.remedies = std::move(remedies_.settings);
    diagnosis_.notes = std::move(remedies_.notes);
  }

 private:
  StageContext context(size_t stage) const {
    return {history_, history_.stages[stage], diagnosis_.uses[stage]};
  }

  bool matters(const StageVerdict& verdict) const {
    return verdict.held_hours >= kLeastReportedShare * forecaster_.held_hours();
  }

  /// For the stage that was the first to lose a task.
  void relieve_memory() {
    size_t stage = diagnosis_.verdicts.front().stage;
    const auto lost = std::ranges::find_if(history_.losses, &MemoryLosses::tasks);
    if (lost == history_.losses.end()) return;
    const auto found = std::ranges::find(history_.stages, lost->first_stage, &LoggedStage::id);
    if (found != history_.stages.end()) stage = found - history_.stages.begin();

    const StageContext short_of_memory = context(stage);
    const LogRemedies remedies = memory_remedies(short_of_memory);
    remedies_.add(remedies);
    if (!remedies.layout) return;
    changes_[short_of_memory.use.executor.profile] = {
        logged_layout(short_of_memory.stage, short_of_memory.use), *remedies.layout};
  }

  /// Spark settings hold for all stages, so on each kind of executor one stage decides: the
  /// costliest with a finding, unless the settings suit a costlier one that runs Python. One
  /// without Python decides only if no model could come to harm by it.
  std::vector<const StageVerdict*> deciding_verdicts() const {
    const std::vector<StageVerdict>& verdicts = diagnosis_.verdicts;
    const bool has_python_on_gpus = std::ranges::any_of(verdicts, [&](const StageVerdict& verdict) {
      const StageContext each = context(verdict.stage);
      return each.stage.runs_python && each.use.gpus > 0 && matters(verdict);
    });
    std::vector<const StageVerdict*> deciding;
    std::set<int64_t> profiles;
    for (const StageVerdict& verdict : verdicts) {
      const StageContext each = context(verdict.stage);
      if (each.stage.runs_python && each.stage.request.is_default && !verdict.has_slot_finding) {
        profiles.insert(each.use.executor.profile);
      }
      const bool can_decide = verdict.has_slot_finding && matters(verdict) &&
                              each.use.executor.has_known_cores && each.stage.request.gpus <= 1 &&
                              (each.stage.runs_python || !has_python_on_gpus);
      if (can_decide && profiles.insert(each.use.executor.profile).second) {
        deciding.push_back(&verdict);
      }
    }
    deciding.resize(std::min(deciding.size(), kMostChangedProfiles));
    return deciding;
  }

  void change_slots() {
    for (const StageVerdict* verdict : deciding_verdicts()) {
      const StageContext deciding = context(verdict->stage);
      LogRemedies remedies = slot_remedies(deciding);
      SlotChanges changes = changes_;
      changes[deciding.use.executor.profile] = {logged_layout(deciding.stage, deciding.use),
                                                remedies.layout.value()};
      LogForecast forecast = forecaster_.forecast(changes);
      double gain = 0;
      for (size_t index = 0; index < forecast.saved_hours.size(); ++index) {
        gain = std::max(gain, forecast.saved_hours[index] - forecast_.saved_hours[index]);
      }
      if (gain <= kLeastSlotGain * forecaster_.held_hours()) continue;
      // Spark's settings can serve only one kind of executor. The notes tell of the profiles.
      if (!changes_.empty() && !deciding.stage.request.is_default) remedies.settings.clear();
      remedies_.add(remedies);
      changes_ = std::move(changes);
      forecast_ = std::move(forecast);
    }
  }

  void record_advice() {
    bool has_gain = !changes_.empty();
    bool stops_coalescing = false;
    for (size_t index = 0; index < diagnosis_.verdicts.size(); ++index) {
      StageVerdict& verdict = diagnosis_.verdicts[index];
      verdict.partitions = forecast_.partitions[index];
      verdict.advised_seconds = forecast_.stage_seconds[index];
      has_gain |= verdict.partitions.has_value();
      if (verdict.partitions && verdict.has_finding("merged_by_aqe") &&
          !std::exchange(stops_coalescing, true)) {
        remedies_.add(coalescing_remedies(context(verdict.stage)));
      }
      const bool gets_writes = verdict.has_finding("embedding_writes") && matters(verdict);
      if (gets_writes) {
        const StageContext writing = context(verdict.stage);
        remedies_.add(write_remedies(writing));
        has_gain |= legacy_lists_gain(writing.stage, writing.use) > 0;
      }
      const bool gets_slots = verdict.has_slot_finding && matters(verdict) &&
                              changes_.contains(diagnosis_.uses[verdict.stage].executor.profile);
      if (index == 0 || verdict.partitions || gets_slots || gets_writes)
        diagnosis_.reported.push_back(index);
    }
    if (!has_gain) return;

    const auto& saved = forecast_.saved_hours;
    const auto least = std::ranges::min_element(saved);
    const auto most = std::ranges::max_element(saved);
    const auto [quickest, slowest] = std::ranges::minmax(forecast_.seconds);
    const ReplayAssumption worst = kReplayAssumptions.at(least - saved.begin());
    const ReplayAssumption best = kReplayAssumptions.at(most - saved.begin());
    const auto between =
        std::ranges::find(kReplayAssumptions, ReplayAssumption{worst.limit, best.is_optimistic});
    const double by_limit = *most - saved.at(between - kReplayAssumptions.begin());
    diagnosis_.predicted_gain = {.hours = {*least, *most},
                                 .for_least = worst,
                                 .for_most = best,
                                 .depends_on_limit = 2 * by_limit > *most - *least,
                                 .logged_seconds = forecaster_.seconds(),
                                 .seconds = {quickest, slowest}};
  }

  void add_notes() {
    const StageContext costliest = context(diagnosis_.verdicts.front().stage);
    const LoggedExecutor& executor = costliest.use.executor;
    std::vector<std::string>& notes = remedies_.notes;
    if (diagnosis_.predicted_gain &&
        std::ranges::any_of(history_.stages, &LoggedStage::is_streaming)) {
      notes.emplace_back(
          "a stream keeps its cluster, so what it wins back is room for more rows or fewer nodes");
    }
    if (!diagnosis_.hours.of_gpus && costliest.stage.runs_python) {
      notes.emplace_back(
          "the executors have no GPUs that Spark knows of; if the nodes do, see `stoker plan`");
    }
    // Most workers with one GPU have no more cores.
    constexpr int kMostCoresBesideOneGpu = 16;
    const bool may_hide_gpus = executor.cores > kMostCoresBesideOneGpu ||
                               costliest.stage.conf->contains(kExecutorCoresKey);
    if (history_.is_databricks && executor.gpus == 1 && executor.unclaimed_gpus == 0 &&
        may_hide_gpus) {
      notes.push_back(fmt::format(
          "each executor held one GPU. If a worker has more, the log does not show them: remove "
          "{} and {} from the cluster's configuration",
          kExecutorGpusKey, kExecutorCoresKey));
    }
  }

  LogDiagnosis& diagnosis_;
  const SparkHistory& history_;
  Forecaster forecaster_;

  // The advice so far.
  LogRemedies remedies_;
  SlotChanges changes_;
  LogForecast forecast_;
};

}  // namespace

LogDiagnosis diagnose_log(const std::string& path, const Cancellation& cancellation) {
  LogDiagnosis diagnosis;
  diagnosis.history = read_spark_log(path, cancellation);
  const Occupancy occupancy(diagnosis.history);
  diagnosis.hours = occupancy.hours();
  diagnosis.uses = measure_uses(diagnosis.history, occupancy);
  diagnosis.memory_findings = memory_findings(diagnosis.history);
  diagnosis.verdicts = analyze_stages(diagnosis.history, diagnosis.uses);
  LogAdviser(diagnosis, occupancy).advise();
  return diagnosis;
}

}  // namespace stoker::cluster
