#include "stoker/cluster/spark_log/log_findings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <tuple>

#include <fmt/core.h>

#include "stoker/base/median.h"
#include "stoker/base/number_text.h"
#include "stoker/cluster/plan/arrangement.h"

namespace stoker::cluster {
namespace {

constexpr double kNotableIdleShare = 1 - kEvenBusyShare;
constexpr int kTimesMedianForSkew = 2;

/// Under either, starting and ending a task is a large part of it.
constexpr int64_t kTinyTaskMilliseconds = 1000;
constexpr int64_t kTinyTaskRows = 32;
constexpr int kWavesForTinyTasks = 4;

std::string task_time_text(int64_t milliseconds) {
  return milliseconds < 1000 ? fmt::format("{} ms", milliseconds)
                             : duration_text(static_cast<double>(milliseconds) / 1000);
}

int64_t largest_of(const std::vector<int64_t>& values) {
  return values.empty() ? 0 : std::ranges::max(values);
}

/// Whether the largest is far above `usual`, and that would leave slots idle.
bool has_outlier(const std::vector<int64_t>& sizes, int64_t usual, int64_t slots) {
  const int filled = static_cast<int>(std::min(slots, std::ssize(sizes)));
  return largest_of(sizes) > kTimesMedianForSkew * usual &&
         busy_share(sizes, filled) < kEvenBusyShare;
}

/// That other stages did not fill.
bool has_idle_tail(const StageUse& use) {
  return use.idle_tail_share - use.others_share >= kNotableIdleShare;
}

/// Uneven counts do no harm if the times are even, as when some files have shorter rows.
bool is_skewed_in_rows(const StageUse& use) {
  return has_idle_tail(use) && has_outlier(use.rows, lower_median(use.rows), use.slots);
}

std::optional<tuning::Note> gpu_slot_finding(const LoggedStage& stage, const StageUse& use) {
  const TaskRequest& request = stage.request;
  const LoggedExecutor& executor = use.executor;
  if (executor.gpus == 0) return std::nullopt;
  if (executor.unclaimed_gpus > 0) {
    return tuning::Note{"unused_gpus",
                        fmt::format("a worker's only executor holds {} of its {}", executor.gpus,
                                    count_of(executor.gpus + executor.unclaimed_gpus, "GPU"))};
  }
  const int slots = task_slots(executor, request);
  if (request.gpus == 0) {
    if (!stage.runs_python) return std::nullopt;
    if (stage.runs_stoker) {
      return tuning::Note{
          "gpus_not_requested",
          fmt::format("tasks ask for no GPU, so only the cores limit them. stoker spreads "
                      "an executor's {} over its {}, and each loads a copy of the model",
                      count_of(slots, "task"), count_of(executor.gpus, "GPU"))};
    }
    return tuning::Note{"gpus_not_requested",
                        fmt::format("tasks ask for no GPU, so Spark assigns none of the {}, and an "
                                    "executor's {} may all take the same one",
                                    use.gpus, count_of(slots, "task"))};
  }
  const double sharing = std::max(std::floor(1 / request.gpus), 1.0);
  // Spark fills one GPU before it begins the next.
  const double filled = std::ceil(slots / sharing) * std::ceil(request.gpus);
  if (filled < executor.gpus) {
    if (!executor.has_known_cores) return std::nullopt;
    return tuning::Note{
        "unused_gpus",
        fmt::format("an executor's {} allow {} at once, which Spark puts on {} of its {}",
                    count_of(executor.cores, "core"), count_of(slots, "task"), filled,
                    count_of(executor.gpus, "GPU"))};
  }
  if (slots > executor.gpus || request.gpus > 1) return std::nullopt;
  if (sharing > 1 && !executor.has_known_cores) return std::nullopt;
  return tuning::Note{
      "one_task_per_gpu",
      fmt::format("a GPU has one task at a time, because {}; {}",
                  sharing > 1 ? "the executor's cores allow no more"
                              : fmt::format("a task asks for {:g}", request.gpus),
                  stage.runs_python ? "no other uses it while that task starts or waits for rows"
                                    : "the stage runs no Python, so it may not need a GPU at all")};
}

std::string idle_tail_text(const StageUse& use) {
  if (use.others_share >= 0.01) {
    return fmt::format("it kept slots busy for {} of its time, and other stages did for {}",
                       percent_text(use.busy_share), percent_text(use.others_share));
  }
  std::string slots = fmt::format("after their last tasks, slots stood idle for {} of the stage",
                                  percent_text(use.idle_tail_share));
  if (use.idle_gpu_tail_share < 0.01) return slots;
  return fmt::format("{}, and GPUs for at least {}", slots, percent_text(use.idle_gpu_tail_share));
}

std::optional<tuning::Note> skew_finding(const StageUse& use) {
  if (is_skewed_in_rows(use)) {
    return tuning::Note{"skew",
                        fmt::format("the largest partition has {}, and the median one {}; {}",
                                    count_of(largest_of(use.rows), "row"),
                                    with_commas(lower_median(use.rows)), idle_tail_text(use))};
  }
  if (!is_skewed_in_time_alone(use)) return std::nullopt;
  return tuning::Note{
      "skew", fmt::format("the longest task took {}, and the median one {}, which no "
                          "count of rows explains; {}",
                          task_time_text(largest_of(use.milliseconds)),
                          task_time_text(lower_median(use.milliseconds)), idle_tail_text(use))};
}

std::optional<tuning::Note> tiny_partitions_finding(const StageUse& use) {
  const int64_t count = std::ssize(use.rows);
  // Some sources report no rows at all.
  const bool has_rows = largest_of(use.rows) > 0;
  const int64_t empty = has_rows ? std::ranges::count(use.rows, 0) : 0;
  if (empty > 0 && 4 * empty >= count) {
    return tuning::Note{
        "empty_partitions",
        fmt::format("{} of the {} had no row, as when Parquet files are cut finer than "
                    "their row groups, or a shuffle has few keys",
                    with_commas(empty), count_of(count, "partition"))};
  }
  const int64_t rows = lower_median(use.rows);
  const int64_t milliseconds = lower_median(use.milliseconds);
  const bool is_brief = milliseconds < kTinyTaskMilliseconds;
  const bool is_small = has_rows && rows < kTinyTaskRows && milliseconds < 30'000;
  if (count <= kWavesForTinyTasks * use.slots || !(is_brief || is_small)) return std::nullopt;
  return tuning::Note{"tiny_partitions",
                      fmt::format("the median of {} took {}{}, and each pays for its own start",
                                  count_of(count, "task"), task_time_text(milliseconds),
                                  has_rows ? " for " + count_of(rows, "row") : "")};
}

/// Cores and GPUs that the stage's task slots could not have filled.
void add_slot_findings(const LoggedStage& stage, const StageUse& use,
                       std::vector<tuning::Note>& notes) {
  if (const auto note = gpu_slot_finding(stage, use)) notes.push_back(*note);
  const double held = static_cast<double>(use.slots) * stage.request.cpus;
  // stoker's tasks on GPUs share out the cores that no task holds.
  const bool takes_idle_cores = stage.runs_stoker && use.gpus > 0;
  if (held <= 0.75 * static_cast<double>(use.cores) && !takes_idle_cores &&
      use.executor.has_known_cores) {
    notes.push_back({"idle_cores", fmt::format("tasks can hold only {:g} of the executors' {}",
                                               held, count_of(use.cores, "core"))});
  }
}

/// Slots that the stage's partitions did not fill.
void add_partition_findings(const LoggedStage& stage, const StageUse& use,
                            std::vector<tuning::Note>& notes) {
  const bool is_one_row = stage.partitions == 1 && largest_of(use.rows) == 1;
  if (stage.partitions == 0 || stage.is_retry || is_one_row) return;
  const std::string slots = count_of(use.slots, "task slot");
  const bool has_too_few = stage.partitions < use.slots;
  const bool leaves_idle = has_idle_tail(use) && std::ssize(use.rows) >= stage.partitions;
  if (stage.reads_coalesced_shuffle && (has_too_few || leaves_idle)) {
    notes.push_back({"merged_by_aqe",
                     fmt::format("adaptive execution merged a shuffle into {} for {}, going by "
                                 "bytes and not by work",
                                 count_of(stage.partitions, "partition"), slots)});
  }
  if (has_too_few && use.others_share < kNotableIdleShare) {
    notes.push_back({"too_few_partitions",
                     fmt::format("{} cannot fill {}; {}", count_of(stage.partitions, "partition"),
                                 slots, idle_tail_text(use))});
  }
  const std::optional<tuning::Note> skew = skew_finding(use);
  if (skew) notes.push_back(*skew);
  if (leaves_idle && !has_too_few && !is_skewed_in_rows(use)) {
    if (const int64_t last = stage.partitions % use.slots; last > 0) {
      notes.push_back({"last_wave", fmt::format("{} on {} leave {} for the last wave; {}",
                                                count_of(stage.partitions, "partition"), slots,
                                                last, idle_tail_text(use))});
    } else if (!skew) {
      notes.push_back({"last_wave", "the last tasks ended far apart; " + idle_tail_text(use)});
    }
  }
  if (const auto tiny = tiny_partitions_finding(use)) notes.push_back(*tiny);
}

}  // namespace

std::vector<tuning::Note> memory_findings(const SparkHistory& history) {
  constexpr auto kWordings = std::to_array<std::tuple<MemoryKind, const char*, const char*>>({
      {MemoryKind::kGpu, "gpu_memory", "ran out of GPU memory"},
      {MemoryKind::kHeap, "heap_memory", "ran out of the JVM's memory"},
      {MemoryKind::kHost, "host_memory", "ran out of the machine's or container's memory"},
      {MemoryKind::kUnknown, "killed_process",
       "lost a process without an error, most often from a lack of memory"},
  });
  std::vector<tuning::Note> notes;
  for (const auto& [memory, kind, cause] : kWordings) {
    const MemoryLosses& lost = history.lost_to(memory);
    if (lost.tasks == 0) continue;
    notes.push_back({kind, fmt::format("{} {}, first in stage {}: {}", count_of(lost.tasks, "task"),
                                       cause, lost.first_stage, lost.first_message)});
  }
  return notes;
}

StageVerdict verdict_on(const LoggedStage& stage, const StageUse& use) {
  StageVerdict verdict;
  if (stage.is_probe) return verdict;
  std::vector<tuning::Note>& findings = verdict.findings;
  add_slot_findings(stage, use, findings);
  const size_t of_slots = findings.size();
  add_partition_findings(stage, use, findings);
  verdict.has_slot_finding = of_slots > 0;
  verdict.has_partition_finding = findings.size() > of_slots;
  if (legacy_lists_gain(stage, use) > 0 || is_bound_by_writing(stage, use)) {
    findings.push_back(
        {"embedding_writes",
         fmt::format("the JVM, which writes embeddings one value at a time, worked for {} of "
                     "the tasks' time",
                     percent_text(use.jvm_share))});
  }
  return verdict;
}

double legacy_lists_gain(const LoggedStage& stage, const StageUse& use) {
  constexpr double kSavedJvmShare = 1.0 / 3;  // docs/performance.md has the measurement.
  constexpr double kLeastGain = 0.05;
  const std::string_view setting = conf_text(*stage.conf, kLegacyListsKey);
  const bool is_set = setting.starts_with('t') || setting.starts_with('T');
  const bool applies = !stage.written_embeddings.empty() && stage.writes_plain_parquet && !is_set;
  const double gain = applies ? kSavedJvmShare * use.jvm_share : 0;
  return gain >= kLeastGain ? gain : 0;
}

bool is_bound_by_writing(const LoggedStage& stage, const StageUse& use) {
  return !stage.written_embeddings.empty() && use.jvm_share >= 0.5;
}

bool is_skewed_in_time_alone(const StageUse& use) {
  const int64_t usual = std::max(lower_median(use.milliseconds), use.first_wave_milliseconds);
  return !is_skewed_in_rows(use) && has_idle_tail(use) &&
         has_outlier(use.milliseconds, std::max(usual, kTinyTaskMilliseconds), use.slots);
}

}  // namespace stoker::cluster
