#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "stoker/backend/backend.h"

namespace stoker {

/// Lanes that take a batch from whichever of some models has one ready. The models that stoker runs
/// on one device are a group. A user's own model is a group alone, since its framework keeps
/// threads and settings for each lane.
struct LaneGroup {
  BackendInfo backend;  ///< The first model's. The others have the same device, lanes and cores.
  std::vector<int> models;
};

inline std::vector<LaneGroup> group_lanes(std::span<const BackendInfo> models) {
  std::vector<LaneGroup> groups;
  for (int index = 0; index < std::ssize(models); ++index) {
    const BackendInfo& model = models[index];
    auto group = std::ranges::find_if(groups, [&](const LaneGroup& other) {
      return !model.is_external() && !other.backend.is_external() &&
             model.device == other.backend.device && model.lanes == other.backend.lanes;
    });
    if (group == groups.end()) group = groups.insert(group, {model, {}});
    group->models.push_back(index);
  }
  return groups;
}

}  // namespace stoker
