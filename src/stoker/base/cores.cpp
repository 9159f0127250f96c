#include "stoker/base/cores.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <string>

#include <sched.h>

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// The quota set on one group. With none, version 2 says "max" and version 1 says -1.
std::optional<double> quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) return quota / period;
  return std::nullopt;
}

}  // namespace

std::vector<fs::path> cpu_cgroups(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "id:controllers:path"; version 2 has no controllers.
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool version_1 = !controllers.empty();
    if (version_1 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (version_1 ? "cpu" : "");

    // A container may be told the host's path yet see its own group at the mount, which the walk up
    // reaches last.
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      folders.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

std::optional<double> cgroup_cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  for (const fs::path& group : cpu_cgroups(root)) {
    const std::optional<double> quota = quota_of(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

int available_cores() {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1,024 processors; Linux allows 8,192.
  sched_getaffinity(0, sizeof(mask), mask.data());
  const double cores = std::max(CPU_COUNT_S(sizeof(mask), mask.data()), 1);
  return static_cast<int>(std::min(cores, std::ceil(cgroup_cpu_quota().value_or(cores))));
}

}  // namespace stoker
