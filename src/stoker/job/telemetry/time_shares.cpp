#include "stoker/job/telemetry/time_shares.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/base/transformed.h"

namespace stoker {

std::vector<TimeShare> time_shares(const Metrics& metrics) {
  const PerStage<double> exact = metrics.limiting_shares();
  std::vector<TimeShare> shares = transformed(kStages, [&](Stage stage) {
    return TimeShare{stage, static_cast<int>(std::lround(100 * exact[stage]))};
  });
  std::ranges::stable_sort(shares, std::greater(),
                           [&](TimeShare share) { return exact[share.stage]; });
  return shares;
}

std::vector<TimeShare> limiting_stages(const Metrics& metrics) {
  std::vector<TimeShare> shares = time_shares(metrics);
  int total = 0;
  int smallest = 0;
  for (const TimeShare& share : shares) {
    smallest = share.percent;
    total += smallest;
    if (total > 50) break;
  }
  std::erase_if(shares, [&](const TimeShare& share) { return 5 * share.percent < 4 * smallest; });
  return shares;
}

std::string shares_text(const std::vector<TimeShare>& shares) {
  std::vector<std::string> texts;
  for (const auto& [stage, percent] : shares) {
    if (percent > 0) texts.push_back(fmt::format("{} {}%", name_of(stage), percent));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::string and_list(const std::vector<std::string>& items) {
  if (items.size() < 2) return items.empty() ? "" : items.front();
  return fmt::format("{} and {}", fmt::join(std::span(items).first(items.size() - 1), ", "),
                     items.back());
}

std::vector<double> busy_seconds_by_model(const Metrics& metrics, std::span<const int> lanes) {
  // A model's own time arrives a batch at a time, so until then they are taken to be equal.
  std::vector<double> seconds(lanes.size(), 1e-9);
  for (size_t model = 0; model < metrics.models.size(); ++model)
    seconds[model] += metrics.models[model].model_seconds * lanes[model];
  const double all = std::reduce(seconds.begin(), seconds.end());
  for (double& own : seconds) own = own / all * metrics.stages[Stage::kModel].busy_seconds;
  return seconds;
}

std::vector<int> usable_lanes(const Settings& settings) {
  return transformed(settings.models, [&](const ModelSettings& model) {
    return model.backend.usable_lanes(settings.limits.threads);
  });
}

std::optional<std::string> cpu_shortfall(const JobStats& stats) {
  constexpr double kLeastBusySeconds = 1;
  constexpr double kShortShare = 0.75;
  double busy = 0;
  for (const Stage stage : kStages) {
    if (stage != Stage::kModel) busy += stats.metrics.stages[stage].busy_seconds;
  }
  const std::vector<double> by_model =
      busy_seconds_by_model(stats.metrics, usable_lanes(stats.settings));
  bool model_may_wait = false;
  for (size_t model = 0; model < by_model.size(); ++model) {
    const BackendInfo& backend = stats.settings.models[model].backend;
    if (backend.cores_per_lane == 0) continue;
    busy += by_model[model];
    model_may_wait = model_may_wait || backend.is_external();
  }
  if (!stats.cpu_seconds || busy < kLeastBusySeconds || *stats.cpu_seconds > kShortShare * busy) {
    return std::nullopt;
  }
  return fmt::format(
      "the threads were busy for {} in all, but used only {} of CPU time ({}): {}other programs "
      "were using the cores, or there are more threads than cores",
      fine_duration_text(busy), fine_duration_text(*stats.cpu_seconds),
      percent_text(*stats.cpu_seconds / busy),
      model_may_wait ? "your model was waiting for something, " : "");
}

}  // namespace stoker
