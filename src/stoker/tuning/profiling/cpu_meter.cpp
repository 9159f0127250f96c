#include "stoker/tuning/profiling/cpu_meter.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <sstream>

#include <sched.h>
#include <unistd.h>

#include "stoker/base/cores.h"

namespace stoker::tuning {
namespace {

/// The longest that this process's cgroup, or one above it, has been throttled for.
double throttled_seconds(const std::filesystem::path& root) {
  double longest = 0;
  for (const std::filesystem::path& group : cpu_cgroups(root)) {
    std::ifstream stat(group / "cpu.stat");
    std::string key;
    for (double value = 0; stat >> key >> value;) {
      if (key == "throttled_usec") longest = std::max(longest, value / 1e6);
      if (key == "throttled_time") longest = std::max(longest, value / 1e9);
    }
  }
  return longest;
}

}  // namespace

CpuMeter::Counters CpuMeter::read() const {
  Counters counters;
  counters.own = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  counters.throttled = throttled_seconds(root_);

  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(0, sizeof(mask), mask.data());
  const auto ticks = static_cast<double>(sysconf(_SC_CLK_TCK));
  std::ifstream stat(root_ / "proc/stat");
  std::string line;
  std::getline(stat, line);  // The sum over all processors.
  while (std::getline(stat, line) && line.starts_with("cpu")) {
    size_t cpu = 0;
    double user = 0, nice = 0, system = 0, idle = 0, iowait = 0, irq = 0, softirq = 0, steal = 0;
    std::istringstream(line.substr(3)) >> cpu >> user >> nice >> system >> idle >> iowait >> irq >>
        softirq >> steal;
    if (!CPU_ISSET_S(cpu, sizeof(mask), mask.data())) continue;
    counters.busy += (user + nice + system) / ticks;
    counters.stolen += steal / ticks;
  }

  std::error_code absent;
  for (const auto& task : std::filesystem::directory_iterator(root_ / "proc/self/task", absent)) {
    double ran_ns = 0;
    double waited_ns = 0;
    std::ifstream(task.path() / "schedstat") >> ran_ns >> waited_ns;
    counters.waited[task.path().filename()] = waited_ns / 1e9;
  }
  return counters;
}

CpuUse CpuMeter::use() const {
  const double elapsed = watch_.seconds();
  const Counters now = read();
  CpuUse use{.elapsed = elapsed,
             .own = now.own - start_.own,
             .throttled = now.throttled - start_.throttled};
  use.others = std::max(now.busy - start_.busy - use.own, 0.0);
  // Time is stolen from whichever process is running.
  if (use.own > 0) use.stolen = (now.stolen - start_.stolen) * use.own / (use.own + use.others);
  for (const auto& [thread, waited] : now.waited) {
    const auto before = start_.waited.find(thread);
    use.waited += std::max(waited - (before == start_.waited.end() ? 0 : before->second), 0.0);
  }
  return use;
}

}  // namespace stoker::tuning
