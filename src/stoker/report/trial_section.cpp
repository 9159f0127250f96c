#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/core.h>

#include "stoker/report/sections.h"
#include "stoker/tuning/analysis/gain.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::report {
namespace {

/// The trials of one kind with the same settings.
struct TrialGroup {
  tuning::TrialKind kind;
  tuning::Changes changes;
  std::vector<double> rates = {};
  std::string remark = {};

  double median() const { return rates.empty() ? 0 : tuning::median_of(rates); }
};

/// The settings as given come first, and then the changed ones from the fastest down.
std::vector<TrialGroup> group_trials(const std::vector<tuning::Trial>& trials) {
  std::vector<TrialGroup> groups;
  for (const tuning::Trial& trial : trials) {
    auto group = std::ranges::find_if(groups, [&](const TrialGroup& other) {
      return other.kind == trial.kind && other.changes == trial.changes;
    });
    if (group == groups.end()) group = groups.insert(group, {trial.kind, trial.changes});
    if (!trial.failure.empty()) {
      group->remark = "failed: " + trial.failure;
      continue;
    }
    group->rates.push_back(trial.rows_per_second);
    if (trial.cut_short) group->remark = "cut short, so the rate is a lower bound";
  }
  std::ranges::stable_sort(groups, {}, [](const TrialGroup& group) {
    return std::tuple(!group.changes.empty(), group.kind, -group.median());
  });
  return groups;
}

Html label_of(const TrialGroup& group, bool is_chosen) {
  constexpr std::array kKinds = {"The job as given", "The job without the model",
                                 "The model alone"};
  Html label = group.changes.empty()
                   ? Html::of("{}", kKinds.at(static_cast<size_t>(group.kind)))
                   : Html::of("<code>{}</code>", tuning::flags_text(group.changes));
  if (is_chosen) label += Html::of(R"( <span class="tag">recommended</span>)");
  if (!group.remark.empty()) label += Html::of("<small>{}</small>", group.remark);
  return label;
}

/// A bar to the median, and a dot for each trial.
Html rate_strip(const TrialGroup& group, double scale, std::string_view unit) {
  if (group.rates.empty()) return {};
  Html dots;
  for (const double rate : group.rates) {
    dots += Html::of(R"(<circle cx="{:.2f}%" cy="50%" r="3"/>)", 100 * rate / scale);
  }
  const auto [least, most] = std::ranges::minmax(group.rates);
  return Html::of(R"(<svg class="strip" role="img" aria-label="From {} to {} {}s/s">)"
                  R"(<rect width="{:.2f}%" height="100%" rx="2"/>{}</svg>)",
                  tuning::precise_rate(least), tuning::precise_rate(most), unit,
                  100 * group.median() / scale, dots);
}

}  // namespace

Html trial_section(const std::vector<tuning::Trial>& trials,
                   const std::vector<tuning::Changes>& chosen, std::string_view unit) {
  if (trials.empty()) return {};
  // The job without its model can be a thousand times as fast, and would flatten the other bars.
  double scale = 0;
  for (const tuning::Trial& trial : trials) {
    if (trial.kind == tuning::TrialKind::kJob) scale = std::max(scale, trial.rows_per_second);
  }

  Html rows;
  for (const TrialGroup& group : group_trials(trials)) {
    const bool is_job = group.kind == tuning::TrialKind::kJob;
    const bool is_chosen = !group.changes.empty() && std::ranges::count(chosen, group.changes) > 0;
    rows += Html::of(
        "<tr class=\"{}\"><th scope=\"row\">{}</th><td>{}</td><td>{}</td><td>{}</td></tr>\n",
        is_chosen ? "chosen" : "other", label_of(group, is_chosen), group.rates.size(),
        group.rates.empty() ? "none" : tuning::precise_rate(group.median()),
        is_job && scale > 0 ? rate_strip(group, scale, unit) : Html());
  }
  return section(
      "Trials",
      fmt::format("A bar is the median and a dot is one trial, in {}s of the input's mean cost. "
                  "Brief trials count here, but not in the rates at the top, and gains are judged "
                  "from neighbouring trials. So both can differ from what these medians suggest.",
                  unit),
      Html::of(R"(<table class="trials"><thead><tr><th scope="col">Settings</th>)"
               R"(<th scope="col">Trials</th><th scope="col">{}</th>)"
               R"(<th scope="col">Spread</th></tr></thead><tbody>{}</tbody></table>)",
               rate_title(unit), rows),
      /*is_wide=*/true);
}

}  // namespace stoker::report
