#include "stoker/runtime/metrics.h"

#include <algorithm>

namespace stoker {

std::string_view name_of(Stage stage) {
  static constexpr PerStage<std::string_view> kNames{
      {"read", "prepare", "pack", "model", "finish", "write"}};
  return kNames[stage];
}

Stage Metrics::limiting_stage() const {
  return std::ranges::max(kStages, {}, [&](Stage stage) { return stages[stage].limiting_seconds; });
}

}  // namespace stoker
