#include "stoker/cluster/spark_log/forecast.h"

#include <algorithm>
#include <span>

#include "stoker/cluster/spark_log/log_findings.h"
#include "stoker/cluster/spark_log/log_remedies.h"

namespace stoker::cluster {
namespace {

// What other partitions must gain, at the best, to be advised: of their stages' time, and of all
// stages' time. A stage without Python is more often Spark's or Delta's own than the user's.
constexpr double kLeastStageGain = 0.05;
constexpr double kLeastPythonJobGain = 0.01;
constexpr double kLeastOtherJobGain = 0.05;

}  // namespace

Forecaster::Forecaster(const SparkHistory& history, const std::vector<StageUse>& uses,
                       const Occupancy& occupancy, const std::vector<StageVerdict>& verdicts)
    : history_(history),
      uses_(uses),
      occupancy_(occupancy),
      verdicts_(verdicts),
      has_python_(std::ranges::any_of(
          history.stages,
          [](const LoggedStage& stage) { return stage.runs_python && !stage.is_probe; })),
      has_slot_finding_(uses.size()) {
  for (const BusyPeriod& period : occupancy.periods()) {
    seconds_ += static_cast<double>(period.end - period.start) / 1000;
    held_hours_ += occupancy.held_hours(period.start, period.end);
  }
  for (const StageVerdict& verdict : verdicts) {
    for (const size_t stage : verdict.alike) has_slot_finding_[stage] = verdict.has_slot_finding;
  }
  for (size_t assumption = 0; assumption < logged_.size(); ++assumption) {
    for (size_t stage = 0; stage < uses.size(); ++stage) {
      logged_[assumption].push_back(replay(stage, layout_of(stage, {}), {}, assumption));
    }
  }
}

LogForecast Forecaster::forecast(const SlotChanges& changes) const {
  LogForecast forecast;
  std::vector<std::optional<Arrangement>> by_stage(uses_.size());
  for (const StageVerdict& verdict : verdicts_) {
    const auto& partitions = forecast.partitions.emplace_back(partitions_for(verdict, changes));
    for (const size_t stage : verdict.alike) by_stage[stage] = partitions;
  }
  forecast.stage_seconds.resize(verdicts_.size());

  for (size_t assumption = 0; assumption < logged_.size(); ++assumption) {
    std::vector<ReplayedStage> replayed = logged_[assumption];
    for (size_t stage = 0; stage < uses_.size(); ++stage) {
      if (history_.stages[stage].is_probe) continue;
      if (!changes.empty() || by_stage[stage]) {
        replayed[stage] = replay(stage, layout_of(stage, changes), by_stage[stage], assumption);
      }
      if (!kReplayAssumptions.at(assumption).waits_for_jvm()) continue;
      const double left = 1 - legacy_lists_gain(history_.stages[stage], uses_[stage]);
      replayed[stage] = {left * replayed[stage].alone, left * replayed[stage].load};
    }
    for (size_t index = 0; index < verdicts_.size(); ++index) {
      double seconds = 0;
      for (const size_t stage : verdicts_[index].alike) {
        seconds += scaled_seconds(stage, replayed[stage], assumption);
      }
      ReplayRange& range = forecast.stage_seconds[index];
      range = {assumption == 0 ? seconds : std::min(range.least, seconds),
               std::max(range.most, seconds)};
    }
    for (const BusyPeriod& period : occupancy_.periods()) {
      const auto length = [&](std::span<const ReplayedStage> all) {
        return replay_period(std::span(history_.stages).subspan(period.first_stage, period.stages),
                             all.subspan(period.first_stage, period.stages));
      };
      double needed = 0;
      for (size_t stage = period.first_stage; stage < period.first_stage + period.stages; ++stage) {
        needed += needed_hours(stage, replayed[stage]);
      }
      const double ratio = share_left(length(logged_[assumption]), length(replayed), needed,
                                      period.start, period.end);
      forecast.seconds[assumption] += ratio * static_cast<double>(period.end - period.start) / 1000;
      forecast.saved_hours[assumption] +=
          (1 - ratio) * occupancy_.held_hours(period.start, period.end);
    }
  }
  return forecast;
}

SlotLayout Forecaster::layout_of(size_t stage, const SlotChanges& changes) const {
  SlotLayout layout = logged_layout(history_.stages[stage], uses_[stage]);
  const auto found = changes.find(uses_[stage].executor.profile);
  if (found == changes.end()) return layout;
  const auto& [before, after] = found->second;
  layout.executors = std::max<int64_t>(layout.executors * after.executors / before.executors, 1);
  layout.cores = after.cores;
  layout.gpus = after.gpus;
  if (layout.request.is_default || layout.request == before.request || has_slot_finding_[stage]) {
    layout.request = after.request;
  }
  return layout;
}

ReplayedStage Forecaster::replay(size_t stage, const SlotLayout& layout,
                                 const std::optional<Arrangement>& partitions,
                                 size_t assumption) const {
  const LoggedStage& logged = history_.stages[stage];
  const ReplayAssumption& assumed = kReplayAssumptions.at(assumption);
  // Without Python the time may all be in the reading, which other partitions leave as it is.
  const bool divides = logged.runs_python || assumed.is_optimistic;
  // Where no stage runs Python, it may be the JVM that runs the model.
  return replay_stage(logged, uses_[stage], layout, divides ? partitions : std::nullopt, assumed,
                      logged.runs_python || !has_python_);
}

double Forecaster::needed_hours(size_t stage, const ReplayedStage& replayed) const {
  const StageUse& use = uses_[stage];
  const int64_t at_peak =
      occupancy_.is_of_gpus() ? use.gpus + use.executors * use.executor.unclaimed_gpus : use.cores;
  return replayed.load * static_cast<double>(at_peak) / kMillisecondsInHour;
}

double Forecaster::share_left(double before, double after, double needed, int64_t start,
                              int64_t end) const {
  if (before <= 0) return 1;
  // A replay misses delays that the log has, so its ratio to the replay as logged is what counts.
  const double ratio = after / before;
  const double held = occupancy_.held_hours(start, end);
  if (held <= 0) return ratio;
  // It runs on the most executors that were up at once, but the work must fit in what was held. A
  // replay of a stage that has not ended has more work than the log.
  const double in_log = std::min(static_cast<double>(end - start) / before, 1.0);
  return std::max(ratio, std::min(needed * in_log / held, 1.0));
}

double Forecaster::scaled_seconds(size_t stage, const ReplayedStage& replayed,
                                  size_t assumption) const {
  const LoggedStage& logged = history_.stages[stage];
  return share_left(logged_[assumption][stage].alone, replayed.alone, needed_hours(stage, replayed),
                    logged.start, logged.end) *
         static_cast<double>(logged.milliseconds()) / 1000;
}

std::optional<Arrangement> Forecaster::partitions_for(const StageVerdict& verdict,
                                                      const SlotChanges& changes) const {
  const LoggedStage& stage = history_.stages[verdict.stage];
  const StageUse& use = uses_[verdict.stage];
  const int64_t slots = layout_of(verdict.stage, changes).slots();
  const bool has_other_slots = slots != layout_of(verdict.stage, {}).slots();
  const bool outgrows =
      has_other_slots && use.others_share < 1 - kEvenBusyShare && !fills_slots(stage, use, slots);
  if (!verdict.has_partition_finding && !outgrows) return std::nullopt;
  std::optional<Arrangement> partitions = partition_remedy(stage, use, slots);
  if (!partitions) return std::nullopt;
  if (has_other_slots) partitions->reason += ". That is for the slots that the settings give";

  const double needed =
      std::max(kLeastStageGain * verdict.seconds,
               (stage.runs_python ? kLeastPythonJobGain : kLeastOtherJobGain) * seconds_);
  for (size_t assumption = 0; assumption < logged_.size(); ++assumption) {
    double gain = 0;
    for (const size_t index : verdict.alike) {
      const SlotLayout layout = layout_of(index, changes);
      gain += scaled_seconds(index, replay(index, layout, {}, assumption), assumption) -
              scaled_seconds(index, replay(index, layout, partitions, assumption), assumption);
    }
    if (gain > needed) return partitions;
  }
  return std::nullopt;
}

}  // namespace stoker::cluster
