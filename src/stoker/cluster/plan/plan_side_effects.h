#pragma once

// What a plan's Spark settings do to the jobs that they were not made for.

#include <optional>
#include <string>
#include <string_view>

#include "stoker/cluster/plan/plan_request.h"

namespace stoker::cluster {

/// Whose jobs a setting reaches, from the most to the fewest.
enum class SettingScope { kCluster, kApplication, kSession };

std::string_view name_of(SettingScope scope);

struct SideEffect {
  SettingScope scope = SettingScope::kCluster;
  std::string effect;  ///< One line.
};

/// Nothing if other jobs would not notice the Spark setting `key`.
std::optional<SideEffect> side_effect_of(std::string_view key, ClusterManager manager);

}  // namespace stoker::cluster
