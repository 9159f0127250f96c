#include "stoker/cluster/spark_log/replay.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <utility>
#include <vector>

#include "stoker/base/arithmetic.h"
#include "stoker/base/median.h"
#include "stoker/base/transformed.h"

namespace stoker::cluster {
namespace {

template <class T>
using EarliestFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

/// On each executor, every `sharing` slots in a row share a GPU, on which their tasks take turns.
struct ReplaySlots {
  int64_t executors = 1;
  int each = 1;
  int sharing = 1;
  int spread_over = 0;  ///< If not 0, the slots are dealt out to so many GPUs in turn instead.

  int64_t servers_each() const {
    return spread_over > 0 ? std::min(spread_over, each) : ceil_div(each, sharing);
  }
  int64_t server_of(int64_t slot) const {
    return spread_over > 0 ? slot % spread_over : slot / sharing;
  }
};

/// Tasks start in order. Spark deals the first ones out to the executors in turn.
double makespan(std::span<const double> works, const ReplaySlots& slots) {
  const int64_t at_once = std::min(std::ssize(works), slots.executors * slots.each);
  const int64_t executors = std::min(slots.executors, at_once);

  // For each GPU or lone slot: how much a task there must have been served in all, to end.
  std::vector<EarliestFirst<double>> servers;
  for (int64_t slot = 0; slot < at_once; ++slot) {
    const size_t server = slots.server_of(slot / executors) * executors + slot % executors;
    servers.resize(std::max(servers.size(), server + 1));
    servers[server].push(works[slot]);
  }
  EarliestFirst<std::pair<double, size_t>> ends;
  for (size_t server = 0; server < servers.size(); ++server) {
    ends.emplace(servers[server].top() * static_cast<double>(servers[server].size()), server);
  }
  double now = 0;
  for (int64_t next = at_once; !ends.empty();) {
    const size_t index = ends.top().second;
    now = ends.top().first;
    ends.pop();
    EarliestFirst<double>& server = servers[index];
    const double served = server.top();
    server.pop();
    if (next < std::ssize(works)) server.push(served + works[next++]);
    if (server.empty()) continue;
    ends.emplace(now + (server.top() - served) * static_cast<double>(server.size()), index);
  }
  return now;
}

/// For `count` equal tasks, in a time that does not grow with their number.
double equal_makespan(double work, int64_t count, const ReplaySlots& slots) {
  const int64_t on_one = ceil_div(count, slots.executors);
  if (slots.spread_over > 0) {
    return work * static_cast<double>(ceil_div(on_one, slots.servers_each()));
  }
  const int sharing = std::min(slots.sharing, slots.each);
  const int64_t turns =
      on_one / slots.each * sharing + std::min<int64_t>(on_one % slots.each, sharing);
  return work * static_cast<double>(turns);
}

/// The times of a stage's partitions, taken apart.
struct TaskCosts {
  double start_up = 0;  ///< Of a slot's first task: starting Python, loading the model.
  double fixed = 0;     ///< The part of each work that does not depend on its rows.
  std::vector<double> works = {};
};

/// Where the line through the works meets no rows, if the rows differ enough to draw it.
double work_without_rows(const std::vector<int64_t>& rows, const std::vector<double>& works) {
  const auto [fewest, most] = std::ranges::minmax(rows);
  if (most <= 2 * fewest) return 0;
  const auto count = static_cast<double>(rows.size());
  const double mean_rows = std::accumulate(rows.begin(), rows.end(), 0.0) / count;
  const double mean_work = std::accumulate(works.begin(), works.end(), 0.0) / count;
  double spread = 0;
  double together = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const double distance = static_cast<double>(rows[index]) - mean_rows;
    spread += distance * distance;
    together += distance * (works[index] - mean_work);
  }
  return mean_work - together / spread * mean_rows;
}

TaskCosts task_costs(const StageUse& use, bool time_slices_gpu) {
  const int64_t overhead = std::ranges::min(use.done, {}, &LoggedTask::overhead).overhead;
  const auto is_first = [&](const LoggedTask& task) { return task.launched <= use.first_wave_end; };
  const auto rows_of = [](const LoggedTask& task) { return std::max<double>(task.rows, 1); };
  const auto logged_start = [&](const LoggedTask& task) {
    return is_first(task) ? task.overhead - overhead + task.python_start : 0;
  };

  TaskCosts costs;
  std::vector<double> starts;
  std::vector<double> later_paces;
  for (const LoggedTask& task : use.done) {
    const auto time = static_cast<double>(task.milliseconds() - logged_start(task));
    costs.works.push_back(time_slices_gpu ? time * task.gpu_share : time);
    if (is_first(task)) {
      starts.push_back(static_cast<double>(logged_start(task)));
    } else {
      later_paces.push_back(costs.works.back() / rows_of(task));
    }
  }

  // A model's loading shows as what the first tasks took beyond the pace of the later ones.
  double loading = 0;
  if (!later_paces.empty()) {
    const double pace = lower_median(std::move(later_paces));
    std::vector<double> beyond;
    for (size_t index = 0; index < use.done.size(); ++index) {
      const LoggedTask& task = use.done[index];
      if (is_first(task)) beyond.push_back(costs.works[index] - pace * rows_of(task));
    }
    loading = std::max(lower_median(std::move(beyond)), 0.0);
  }
  std::vector<double> shares;
  for (size_t index = 0; index < use.done.size(); ++index) {
    if (!is_first(use.done[index])) continue;
    costs.works[index] = std::max(costs.works[index] - loading, 0.0);
    shares.push_back(time_slices_gpu ? std::max<double>(use.done[index].gpu_share, 1e-4) : 1);
  }
  costs.start_up = lower_median(std::move(starts)) + loading / lower_median(std::move(shares));
  costs.fixed = std::min(std::max<double>(work_without_rows(use.rows, costs.works), overhead),
                         std::ranges::min(costs.works));
  return costs;
}

/// stoker's tasks on GPUs share out the cores that no task holds.
double usable_cores(const LoggedStage& stage, const SlotLayout& layout) {
  if (layout.gpus == 0) return layout.request.cpus;
  if (!stage.runs_stoker) return 1;
  return std::max(layout.request.cpus, 1.0 * layout.cores / layout.executor_slots());
}

/// Of the tasks that ask for no GPU, stoker's spread over them, and others all take the first.
ReplaySlots replay_slots(const LoggedStage& stage, const SlotLayout& layout, bool time_slices_gpu) {
  ReplaySlots slots{layout.executors, layout.executor_slots()};
  if (!time_slices_gpu) return slots;
  if (const double gpus = layout.request.gpus; gpus > 0) {
    slots.sharing = std::max(static_cast<int>(1 / gpus), 1);
  } else if (stage.runs_stoker) {
    slots.spread_over = layout.gpus;
  } else if (stage.runs_python && layout.gpus > 0) {
    slots.sharing = slots.each;
  }
  return slots;
}

/// The stage that `repartition` adds: it reads the partitions as they are, and writes them out.
double shuffle_milliseconds(const StageUse& use, const SlotLayout& layout) {
  const int64_t overhead = std::ranges::min(use.done, {}, &LoggedTask::overhead).overhead;
  const auto works = transformed(use.done, [&](const LoggedTask& task) {
    return static_cast<double>(overhead) +
           static_cast<double>(task.bytes) / kShuffledBytesPerMillisecond;
  });
  return kShuffleStageMilliseconds + makespan(works, {layout.executors, layout.executor_slots()});
}

}  // namespace

int SlotLayout::executor_slots() const {
  return task_slots({.cores = cores, .gpus = gpus}, request);
}

SlotLayout logged_layout(const LoggedStage& stage, const StageUse& use) {
  return {use.executors, use.executor.cores, use.executor.gpus, stage.request};
}

ReplayedStage replay_stage(const LoggedStage& stage, const StageUse& use, const SlotLayout& layout,
                           const std::optional<Arrangement>& partitions,
                           ReplayAssumption assumption, bool time_slices_gpu) {
  if (use.done.empty()) {
    const auto time = static_cast<double>(stage.milliseconds());
    return {time, time * use.busy_share};
  }
  time_slices_gpu &= assumption.limit == TaskLimit::kGpu;
  const ReplaySlots slots = replay_slots(stage, layout, time_slices_gpu);
  TaskCosts costs = task_costs(use, time_slices_gpu);
  std::vector<double>& works = costs.works;
  const int64_t done = std::ssize(works);
  const int64_t before = std::max<int64_t>(stage.partitions, done);
  int64_t after = partitions ? partitions->count : before;
  if (assumption.is_optimistic && after < before) {
    costs.fixed =
        std::max(costs.fixed, std::min(std::ranges::min(works), kMostHiddenTaskMilliseconds));
  }

  // From here on, works are without their fixed part.
  const double slowdown =
      assumption.limit == TaskLimit::kCores
          ? usable_cores(stage, logged_layout(stage, use)) / usable_cores(stage, layout)
          : 1;
  for (double& work : works) work = (work - costs.fixed) * slowdown;
  // The partitions that did not end in the log are taken to be like those that did.
  const double total = std::accumulate(works.begin(), works.end(), 0.0) *
                       static_cast<double>(before) / static_cast<double>(done);

  const bool is_shuffled = partitions && partitions->action == Arrangement::Action::kRepartition;
  double running = 0;
  if (is_shuffled || done < before) {
    const double rows = std::accumulate(use.rows.begin(), use.rows.end(), 0.0);
    if (done == before && rows > 0 && rows < static_cast<double>(after)) after = std::llround(rows);
    running = equal_makespan(costs.fixed + total / static_cast<double>(after), after, slots);
  } else {
    after = std::min(after, done);
    std::vector<double> joined(after, costs.fixed);
    for (int64_t group = 0; group < after; ++group) {
      joined[group] += std::accumulate(works.begin() + group * done / after,
                                       works.begin() + (group + 1) * done / after, 0.0);
    }
    running = makespan(joined, slots);
  }

  double added = costs.start_up;
  if (is_shuffled && !assumption.is_optimistic && !stage.runs_shards) {
    added += shuffle_milliseconds(use, layout);
  }
  const double all_work = total + costs.fixed * static_cast<double>(after);
  const double used =
      std::min(static_cast<double>(after) / static_cast<double>(layout.slots()), 1.0);
  return {added + running,
          added * used + all_work / static_cast<double>(slots.executors * slots.servers_each())};
}

double replay_period(std::span<const LoggedStage> stages, std::span<const ReplayedStage> replayed) {
  EarliestFirst<std::pair<int64_t, double>> running;  // Their ends, as logged and as replayed.
  std::map<int64_t, double> loads;                    // By the executors' profile.
  double ready = 0;
  double length = 0;
  for (size_t index = 0; index < stages.size(); ++index) {
    const LoggedStage& stage = stages[index];
    for (; !running.empty() && running.top().first <= stage.start; running.pop()) {
      ready = std::max(ready, running.top().second);
    }
    running.emplace(stage.end, ready + replayed[index].alone);
    const double load = loads[stage.request.executor_profile] += replayed[index].load;
    length = std::max({length, ready + replayed[index].alone, load});
  }
  return length;
}

}  // namespace stoker::cluster
