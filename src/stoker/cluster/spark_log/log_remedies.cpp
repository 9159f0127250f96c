#include "stoker/cluster/spark_log/log_remedies.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/sizes.h"
#include "stoker/cluster/spark_log/log_findings.h"

namespace stoker::cluster {
namespace {

constexpr std::string_view kHeapKey = "spark.executor.memory";
constexpr std::string_view kOverheadKey = "spark.executor.memoryOverhead";
constexpr std::string_view kArrowRowsKey = "spark.sql.execution.arrow.maxRecordsPerBatch";

/// Long enough to outlast a task's start many times over.
constexpr double kWantedTaskMilliseconds = 60'000;

constexpr int kMostLoggedNodes = 65'536;

/// An executor's memory setting, in which a bare number is MiB.
std::optional<int64_t> conf_mebibytes(const SparkConf& conf, std::string_view key) {
  std::string text(conf_text(conf, key));
  if (text.ends_with('b') || text.ends_with('B')) text.pop_back();
  if (text.find_first_not_of("0123456789") == std::string::npos) text += 'm';
  const std::optional<int64_t> bytes = parse_size(text);
  return bytes ? std::optional(*bytes / kMiB) : std::nullopt;
}

bool has_lost(const SparkHistory& history, MemoryKind memory) {
  return history.lost_to(memory).tasks > 0;
}

bool is_short_on_host(const SparkHistory& history) {
  return has_lost(history, MemoryKind::kHost) || has_lost(history, MemoryKind::kUnknown);
}

ClusterManager manager_in(const StageContext& context) {
  if (context.history.is_databricks) return ClusterManager::kDatabricks;
  const std::string_view master = conf_text(*context.stage.conf, "spark.master");
  if (master == "yarn") return ClusterManager::kYarn;
  return master.starts_with("k8s:") ? ClusterManager::kKubernetes : ClusterManager::kStandalone;
}

/// The log shows only what the executors held, so that is what gets shared out anew. Each executor
/// stands for a node, except on a standalone cluster, whose workers are told apart by their hosts.
Cluster cluster_in(const StageContext& context) {
  const StageUse& use = context.use;
  Cluster cluster{.manager = manager_in(context)};
  int64_t nodes = use.executors;
  if (cluster.manager == ClusterManager::kStandalone) {
    std::set<std::string_view> hosts = {use.executor.host};
    for (const LoggedExecutor& executor : context.history.executors) {
      const bool is_up = executor.added <= use.peak && use.peak < executor.removed;
      if (is_up && executor.profile == use.executor.profile) hosts.insert(executor.host);
    }
    nodes = std::min(nodes, std::ssize(hosts));
  }
  const int64_t on_a_node = use.executors / nodes;
  const int gpus = use.executor.gpus + use.executor.unclaimed_gpus;
  cluster.nodes = static_cast<int>(std::min<int64_t>(nodes, kMostLoggedNodes));
  cluster.cores =
      static_cast<int>(std::min<int64_t>(on_a_node * use.executor.cores, kMostExecutorCores));
  cluster.gpus = static_cast<int>(std::min<int64_t>(on_a_node * gpus, cluster.cores));
  return cluster;
}

class RemedyBuilder {
 public:
  explicit RemedyBuilder(const StageContext& context)
      : history_(context.history),
        stage_(context.stage),
        conf_(*stage_.conf),
        executor_(context.use.executor),
        logged_(logged_layout(stage_, context.use)),
        request_{.cluster = cluster_in(context),
                 .runner = stage_.runs_stoker ? Runner::kStoker : Runner::kUdf} {
    request_.current[std::string(kTaskCpusKey)] = fmt::format("{:g}", stage_.request.cpus);
  }

  LogRemedies reallocate_slots() && {
    plan_ = make_plan(request_);
    const ExecutorLayout& planned = plan_.layout;
    take("spark.executor.instances", std::to_string(logged_.executors));
    take(kExecutorCoresKey, std::to_string(executor_.cores));
    take(kExecutorGpusKey, std::to_string(executor_.gpus));
    if (executor_.unclaimed_gpus > 0) {
      set(kExecutorGpusKey, std::to_string(planned.gpus),
          "a Databricks worker has one executor, which should hold all of its GPUs",
          std::to_string(executor_.gpus));
    }
    take_task_request({planned.executors, planned.cores, planned.gpus, stage_.request});
    if (planned.gpus < executor_.gpus && !history_.is_databricks) {
      set(kHeapKey, fmt::format("{}m", std::max<int64_t>(heap_mebibytes() / executor_.gpus, 512)),
          fmt::format("an executor becomes {}, which must fit where it did", executor_.gpus));
    }
    if (planned_overhead_mebibytes() > overhead_mebibytes()) take(kOverheadKey);
    if (!stage_.runs_python) {
      remedies_.notes.push_back(
          fmt::format("stage {} runs no Python; the settings assume it runs a model", stage_.id));
    }
    if (planned.gpus > 0 && planned.tasks > tasks_per_gpu()) {
      remedies_.notes.push_back(fmt::format(
          "{} copies of the model must fit on a GPU; `stoker plan` can check that", planned.tasks));
    }
    return std::move(remedies_);
  }

  LogRemedies relieve_memory() && {
    const Cluster& cluster = request_.cluster;
    const bool reduces_tasks = cluster.gpus > 0 && is_short_beside_heap(history_);
    if (reduces_tasks) {
      const int most = std::min(cluster.cores / cluster.gpus, kMostTasksPerGpu);
      request_.tasks_per_gpu = std::clamp(tasks_per_gpu() / 2, 1, most);
    }
    plan_ = make_plan(request_);
    if (reduces_tasks && tasks_per_gpu() > 1) {
      // The planner's amounts hold on the executors as they are.
      take_task_request(logged_);
      for (PlannedSetting& setting : remedies_.settings) {
        if (setting.key != kTaskGpusKey) continue;
        setting.reason = fmt::format("{} at a time on a GPU, since each holds a copy of the model",
                                     plan_.layout.tasks);
      }
    }
    add_memory();
    if (has_lost(history_, MemoryKind::kGpu)) {
      remedies_.notes.emplace_back("a smaller batch for the model saves GPU memory too");
    }
    if (stage_.runs_python) {
      constexpr int64_t kSparksRows = 10'000;
      auto rows = number_in<int64_t>(conf_text(conf_, kArrowRowsKey), 0);
      if (rows <= 0) rows = kSparksRows;
      set(kArrowRowsKey, std::to_string(std::clamp<int64_t>(rows / 4, 1, kSparksRows)),
          "a task holds whole batches, and their results, in the JVM and in Python");
    }
    return std::move(remedies_);
  }

  LogRemedies stop_coalescing() && {
    request_.runner = Runner::kUdf;  // stoker's own calls repartition, unless they are told not to.
    plan_ = make_plan(request_);
    take("spark.sql.adaptive.coalescePartitions.enabled");
    take("spark.databricks.optimizer.adaptive.enabled");
    return std::move(remedies_);
  }

  LogRemedies write_embeddings_faster(const std::vector<std::string>& columns) && {
    for (const PlannedSetting& setting : embedding_write_settings(columns)) {
      set(setting.key, setting.value, setting.reason);
    }
    return std::move(remedies_);
  }

 private:
  int tasks_per_gpu() const { return logged_.executor_slots() / std::max(executor_.gpus, 1); }

  int64_t heap_mebibytes() const { return conf_mebibytes(conf_, kHeapKey).value_or(1024); }
  int64_t overhead_mebibytes() const {
    return conf_mebibytes(conf_, kOverheadKey)
        .value_or(std::max<int64_t>(heap_mebibytes() / 10, 384));
  }
  int64_t planned_overhead_mebibytes() const {
    const PlannedSetting* overhead = planned_setting(kOverheadKey);
    return overhead ? parse_size(overhead->value).value_or(0) / kMiB : 0;
  }

  const PlannedSetting* planned_setting(std::string_view key) const {
    const auto found = std::ranges::find(plan_.spark, key, &PlannedSetting::key);
    return found == plan_.spark.end() ? nullptr : &*found;
  }

  /// Unless it is so already. `current` is for a value that need not be in the configuration.
  void set(std::string_view key, std::string value, std::string reason, std::string current = {}) {
    if (current.empty()) current = conf_text(conf_, key);
    if (current == value) return;
    remedies_.settings.push_back({std::string(key), std::move(value), std::move(reason),
                                  current.empty() ? std::nullopt : std::optional(current),
                                  side_effect_of(key, request_.cluster.manager)});
  }

  void take(std::string_view key, std::string current = {}) {
    if (const PlannedSetting* setting = planned_setting(key)) {
      set(key, setting->value, setting->reason, std::move(current));
    }
  }

  void take_task_request(SlotLayout layout) {
    for (const auto& [key, amount] : {std::pair(kTaskGpusKey, &layout.request.gpus),
                                      std::pair(kTaskCpusKey, &layout.request.cpus)}) {
      take(key, fmt::format("{:g}", *amount));
      if (const PlannedSetting* setting = planned_setting(key)) {
        *amount = number_in(setting->value, *amount);
      }
    }
    remedies_.layout = layout;
    if (stage_.request.is_default) return;
    remedies_.notes.push_back(fmt::format(
        "stage {} has a resource profile, which overrides Spark's settings: have it ask for {:g} "
        "of the cores and {:g} of the GPUs for each task",
        stage_.id, layout.request.cpus, layout.request.gpus));
  }

  void add_memory() {
    const bool lacks_heap = has_lost(history_, MemoryKind::kHeap);
    if (history_.is_databricks) {
      if (!lacks_heap && !is_short_on_host(history_)) return;
      remedies_.notes.emplace_back(
          "Databricks sizes an executor to its worker, so more memory takes a larger worker type");
      return;
    }
    if (lacks_heap) {
      set(kHeapKey, fmt::format("{}m", 2 * heap_mebibytes()), "twice the heap that ran out");
    }
    if (is_short_on_host(history_) && planned_setting(kOverheadKey)) {
      set(kOverheadKey,
          fmt::format("{}m", std::max(2 * overhead_mebibytes(), planned_overhead_mebibytes())),
          planned_setting(kOverheadKey)->reason);
    }
  }

  const SparkHistory& history_;
  const LoggedStage& stage_;
  const SparkConf& conf_;
  const LoggedExecutor& executor_;
  SlotLayout logged_;
  PlanRequest request_;
  Plan plan_;
  LogRemedies remedies_;
};

int advisable_slots(int64_t slots) {
  return static_cast<int>(std::min<int64_t>(slots, kMostPartitions));
}

}  // namespace

void LogRemedies::add(const LogRemedies& more) {
  for (const PlannedSetting& setting : more.settings) {
    if (std::ranges::count(settings, setting.key, &PlannedSetting::key) == 0) {
      settings.push_back(setting);
    }
  }
  for (const std::string& note : more.notes) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
}

LogRemedies slot_remedies(const StageContext& context) {
  return RemedyBuilder(context).reallocate_slots();
}

bool is_short_beside_heap(const SparkHistory& history) {
  return has_lost(history, MemoryKind::kGpu) || is_short_on_host(history);
}

LogRemedies memory_remedies(const StageContext& context) {
  return RemedyBuilder(context).relieve_memory();
}

LogRemedies coalescing_remedies(const StageContext& context) {
  return RemedyBuilder(context).stop_coalescing();
}

LogRemedies write_remedies(const StageContext& context) {
  LogRemedies remedies;
  if (legacy_lists_gain(context.stage, context.use) > 0) {
    remedies = RemedyBuilder(context).write_embeddings_faster(context.stage.written_embeddings);
  }
  if (is_bound_by_writing(context.stage, context.use)) {
    remedies.notes.emplace_back(
        "for a job from files to files, stoker.spark.run writes embeddings without the JVM; what "
        "that would save is not counted above");
  }
  return remedies;
}

bool fills_slots(const LoggedStage& stage, const StageUse& use, int64_t slots) {
  return std::ssize(use.done) < stage.partitions
             ? stage.partitions >= slots
             : busy_share(use.milliseconds, advisable_slots(slots)) >= kEvenBusyShare;
}

std::optional<Arrangement> partition_remedy(const LoggedStage& stage, const StageUse& use,
                                            int64_t all_slots) {
  if (use.done.empty() || stage.is_retry) return std::nullopt;
  const int slots = advisable_slots(all_slots);
  const double done = std::accumulate(use.milliseconds.begin(), use.milliseconds.end(), 0.0);
  const double work = done * stage.partitions / static_cast<double>(use.done.size());
  const auto wanted = static_cast<int64_t>(
      std::clamp<double>(work / kWantedTaskMilliseconds, slots, kMostPartitions));
  const auto shuffled = [&](std::string reason) {
    return Arrangement{Arrangement::Action::kRepartition, static_cast<int>(wanted / slots * slots),
                       std::move(reason)};
  };
  if (stage.runs_shards)
    return shuffled("a multiple of the slots, for the keyword `shards` of stoker.spark.run");
  if (stage.groups_rows) {
    // No count of partitions divides a group.
    if (stage.partitions >= slots && !stage.reads_coalesced_shuffle) return std::nullopt;
    return shuffled("the function is called for each group, so pass the grouping columns too");
  }
  if (std::ssize(use.done) < stage.partitions) {
    return shuffled("a multiple of the slots, judged from the tasks that succeeded");
  }
  const bool goes_by_rows = std::ranges::max(use.rows) > 0 && !is_skewed_in_time_alone(use);
  std::vector<int64_t> sizes = goes_by_rows ? use.rows : use.milliseconds;
  // So that the sum of any number of them fits.
  const int64_t unit = std::ranges::max(sizes) / (int64_t{1} << 30) + 1;
  for (int64_t& size : sizes) size /= unit;
  Arrangement chosen = arrange_partitions(sizes, slots, wanted);
  if (chosen.action == Arrangement::Action::kKeep) return std::nullopt;
  return chosen;
}

}  // namespace stoker::cluster
