#include "stoker/cluster/spark_log/stage_verdicts.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "stoker/cluster/spark_log/log_findings.h"

namespace stoker::cluster {
namespace {

/// Fewer stages than this are reported one by one, however alike they are.
constexpr size_t kLeastGroupedStages = 5;

}  // namespace

bool StageVerdict::has_finding(std::string_view kind) const {
  return std::ranges::count(findings, kind, &tuning::Note::kind) > 0;
}

std::vector<StageVerdict> analyze_stages(const SparkHistory& history,
                                         const std::vector<StageUse>& uses) {
  const std::vector<LoggedStage>& stages = history.stages;
  const LoggedStage* longest = &*std::ranges::max_element(stages, {}, [](const LoggedStage& stage) {
    return std::pair(!stage.is_probe, stage.milliseconds());
  });

  // Their name, operators, request, what they run, and the kinds of their findings.
  using Likeness = std::tuple<std::string_view, size_t, TaskRequest, bool, bool, bool, std::string>;
  std::map<Likeness, std::vector<size_t>> groups;
  for (size_t index = 0; index < stages.size(); ++index) {
    const LoggedStage& stage = stages[index];
    const bool may_run_model = !stage.is_probe && (stage.runs_python || stage.request.gpus > 0);
    if (!may_run_model && &stage != longest) continue;
    std::string kinds;
    for (const tuning::Note& finding : verdict_on(stage, uses[index]).findings)
      kinds += finding.kind;
    groups[{stage.name, stage.operators, stage.request, stage.runs_python, stage.runs_stoker,
            stage.is_retry, kinds}]
        .push_back(index);
  }

  std::vector<StageVerdict> verdicts;
  const auto add = [&](std::vector<size_t> alike) {
    const size_t costliest =
        std::ranges::max(alike, {}, [&](size_t index) { return uses[index].held_hours; });
    StageVerdict& verdict = verdicts.emplace_back(verdict_on(stages[costliest], uses[costliest]));
    verdict.stage = costliest;
    for (const size_t index : alike) {
      verdict.seconds += stages[index].seconds();
      verdict.held_hours += uses[index].held_hours;
    }
    verdict.alike = std::move(alike);
  };
  for (auto& [likeness, alike] : groups) {
    if (alike.size() >= kLeastGroupedStages) {
      add(std::move(alike));
    } else {
      for (const size_t index : alike) add({index});
    }
  }
  std::ranges::sort(verdicts, {}, [](const StageVerdict& verdict) {
    return std::tuple(-verdict.held_hours, -verdict.seconds, verdict.stage);
  });
  return verdicts;
}

}  // namespace stoker::cluster
