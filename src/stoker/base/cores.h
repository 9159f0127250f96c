#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace stoker {

/// The cores that this process can keep busy: those of its affinity mask, or its cgroup's CPU
/// quota, rounded up, if that is less.
int available_cores();

/// The folders of this process's cgroup (v1 or v2) for the CPU, and of its ancestors. `root` is
/// where /proc and /sys are.
std::vector<std::filesystem::path> cpu_cgroups(const std::filesystem::path& root);

/// The tightest CPU quota among those, in cores.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace stoker
