#include "stoker/cli/spark_log_text.h"

#include <algorithm>
#include <set>
#include <span>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/cli/page.h"
#include "stoker/cli/plan_text.h"
#include "stoker/cluster/spark_log/log_sentences.h"

namespace stoker::cli {
namespace {

constexpr size_t kMostReportedStages = 6;

void add_held_hours(const cluster::HeldHours& hours, Page& page) {
  page.prose(cluster::idle_sentence(hours));
  const auto row = [&](double part, std::string_view what) {
    const double share = hours.held > 0 ? part / hours.held : 0;
    if (share < 0.0005) return;
    page.line(fmt::format("  {:>9} {:>5}  {}", cluster::hours_figure(part, hours),
                          cluster::whole_percent(part, hours), what));
  };
  row(hours.idle_in_stages, "idle while a stage ran");
  row(hours.idle_between_stages, "idle between stages");
  row(hours.idle_outside_stages, "idle before the first stage and after the last");
  row(hours.without_python, "with tasks that ran no Python: idle too, unless the JVM uses GPUs");
  row(hours.with_task, hours.of_gpus
                           ? "with a Python task; a log cannot show how busy it kept the GPU"
                           : "with a task; a log cannot show how busy it kept the core");
}

void add_log_finding(const tuning::Note& finding, Page& page) {
  page.line(finding.kind);
  page.prose(finding.text, "      ");
}

/// `said` has the findings of the stages before, which are not spelled out again.
void add_stage_verdict(const cluster::LogDiagnosis& diagnosis, const cluster::StageVerdict& verdict,
                       std::set<std::string_view>& said, Page& page) {
  const cluster::LoggedStage& stage = diagnosis.history.stages[verdict.stage];
  page.line();
  page.prose(cluster::stage_sentence(diagnosis, verdict));
  if (!stage.name.empty()) page.prose(stage.name, "      ");
  for (const tuning::Note& finding : verdict.findings) {
    const bool is_new = said.insert(finding.text).second;
    add_log_finding(is_new ? finding : tuning::Note{finding.kind, "as above"}, page);
  }
  if (const auto& partitions = verdict.partitions) {
    if (stage.runs_shards) {
      page.line("Run it with:");
      page.line(fmt::format("  shards={}", partitions->count));
    } else {
      page.line(stage.runs_python ? "Before the model, call:" : "On the stage's input, call:");
      page.line(fmt::format("  {}({})", name_of(partitions->action), partitions->count));
    }
    page.prose(partitions->reason, "      ");
  }
}

}  // namespace

std::string log_diagnosis_text(const cluster::LogDiagnosis& diagnosis) {
  Page found;
  add_held_hours(diagnosis.hours, found);
  found.line();
  if (diagnosis.predicted_gain) {
    found.prose(cluster::predicted_gain_sentence(diagnosis));
    for (const std::string& text : cluster::predicted_gain_assumptions(diagnosis))
      found.prose(text, "      ");
  } else if (diagnosis.memory_findings.empty()) {
    found.prose(fmt::format(
        "The doctor found no other slots or partitions that would shorten the stages notably.{}",
        diagnosis.hours.of_gpus ? " stoker doctor --model measures how busy a task keeps its GPU."
                                : ""));
  }
  if (diagnosis.predicted_gain && !diagnosis.memory_findings.empty()) found.line();
  for (const tuning::Note& finding : diagnosis.memory_findings) add_log_finding(finding, found);

  std::set<std::string_view> said;
  const size_t reported = std::min(diagnosis.reported.size(), kMostReportedStages);
  size_t unreported = 0;
  for (const cluster::StageVerdict& verdict : diagnosis.verdicts)
    unreported += verdict.alike.size();
  for (const size_t index : std::span(diagnosis.reported).first(reported)) {
    add_stage_verdict(diagnosis, diagnosis.verdicts[index], said, found);
    unreported -= diagnosis.verdicts[index].alike.size();
  }
  if (unreported > 0) {
    found.line();
    found.prose(fmt::format("--json lists {}, {} separate advice.",
                            count_of(static_cast<int64_t>(unreported), "other stage"),
                            reported < diagnosis.reported.size() ? "some with" : "without"));
  }

  Page rest;
  if (!diagnosis.notes.empty() || !diagnosis.history.warnings.empty()) rest.line();
  for (const std::string& note : diagnosis.notes) rest.prose("Note: " + note);
  for (const std::string& warning : diagnosis.history.warnings) rest.prose("Warning: " + warning);
  return found.text() + settings_section("Settings to change:", diagnosis.remedies) + rest.text();
}

}  // namespace stoker::cli
