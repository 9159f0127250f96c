#include "stoker/report/report.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/number_text.h"
#include "stoker/base/transformed.h"
#include "stoker/job/telemetry/recording.h"
#include "stoker/job/telemetry/time_shares.h"
#include "stoker/report/page.h"
#include "stoker/report/run_verdict.h"
#include "stoker/report/sections.h"
#include "stoker/tuning/analysis/notes.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::report {
namespace {

std::vector<Page::Figure> run_figures(const JobStats& run) {
  const auto rate = [&](int64_t count) { return rate_figure(count / run.run_seconds); };
  const Metrics& metrics = run.metrics;
  std::vector<Page::Figure> figures = {{"Rows", with_commas(metrics.rows)},
                                       {"Rows/s", rate(metrics.rows)}};
  if (run.takes_images()) {
    figures = {{"Images", with_commas(run.images())}, {"Images/s", rate(run.images())}};
  } else if (metrics.tokens > 0) {
    figures.push_back(
        {metrics.reused_rows > 0 ? "Tokens/s computed" : "Tokens/s", rate(metrics.tokens)});
  }
  figures.push_back({"Running", fine_duration_text(run.run_seconds)});
  figures.push_back({"Loading", fine_duration_text(run.load_seconds)});
  return figures;
}

std::vector<tuning::Note> run_page_notes(const JobStats& run) {
  std::vector<tuning::Note> notes = tuning::take_notes(run, run.metrics.limiting_stage());
  if (const auto shortfall = cpu_shortfall(run)) {
    notes.insert(notes.begin(),
                 {"busy_machine", "Not all busy time was work: " + *shortfall + '.'});
  }
  if (!run.complete) {
    notes.push_back({"shard", "This page is of one shard. Others were not done when it ended."});
  }
  return notes;
}

/// The projected time, beside the count that the rate was divided into.
void add_projection_figures(const tuning::Findings& findings, std::vector<Page::Figure>& figures) {
  const tuning::InputProfile& input = findings.input;
  std::string_view scope = input.is_shard ? "of this shard" : "to run";
  if (input.resumed_rows > 0) scope = "still to run";
  figures.push_back({fmt::format("{} {}", input.noun() == "image" ? "Images" : "Rows", scope),
                     (input.scanned_share < 1 ? "~" : "") + with_commas(input.rows)});
  figures.push_back({findings.cpu.is_busy() ? "Projected, while busy" : "Projected time",
                     fine_duration_text(findings.projected_seconds)});
  figures.push_back({"Loading", fine_duration_text(findings.load_seconds)});
}

/// The charts of the trial that `job` is of, with its rows weighed as those of every other rate.
Html charted_trial(const JobStats& job, const std::vector<tuning::Trial>& trials,
                   std::string_view unit) {
  const auto trial = std::ranges::find(trials, job.metrics.seconds, &tuning::Trial::seconds);
  if (trial == trials.end() || trial->rows == 0)
    return time_sections(job, unit, "one trial of the job");
  return time_sections(job, unit,
                       fmt::format("one trial of the job, which did {} on average",
                                   tuning::precise_rate(trial->rows_per_second)),
                       trial->rows_per_second * trial->seconds / trial->rows);
}

Html trial_sections(const tuning::Findings& findings, const std::vector<tuning::Changes>& chosen) {
  const tuning::InputProfile& input = findings.input;
  LengthCounts lengths;
  if (!input.is_images) {
    for (const int length : input.row_tokens) lengths.add(length);
  }
  return Html::of("{}{}{}{}", charted_trial(findings.job, findings.trials, input.noun()),
                  partition_section(input.partition_bytes),
                  length_section(lengths, "sampled row", input.truncated_share > 0),
                  trial_section(findings.trials, chosen, input.noun()));
}

}  // namespace

std::string report_html(const JobStats& run) {
  const Metrics& metrics = run.metrics;
  Page page{.command = "run",
            .job = run,
            .headline = "There was nothing to do",
            .summary = run.resumed_rows > 0
                           ? fmt::format("Earlier runs had written every row{}: {} in all.",
                                         run.complete ? "" : " of this shard",
                                         with_commas(run.resumed_rows))
                           : "There were no rows to run."};
  if (metrics.rows == 0) return page_html(page);

  RunVerdict verdict = run_verdict(run);
  page.headline = std::move(verdict.headline);
  page.summary = std::move(verdict.summary);
  page.figures = run_figures(run);
  page.notes = run_page_notes(run);
  // The charts count every row, and one without a result is no image.
  const std::string_view charted = run.images() == metrics.rows ? "image" : "row";
  page.sections = Html::of("{}{}", time_sections(run, charted, "the run"),
                           partition_section(run.recording->partition_bytes));
  if (!run.takes_images()) {
    const bool are_all = run.recording->row_lengths.rows() == metrics.rows;
    page.sections += length_section(run.recording->row_lengths, are_all ? "row" : "computed row",
                                    metrics.truncated_rows > 0);
  }
  return page_html(page);
}

std::string report_html(const tuning::Diagnosis& diagnosis) {
  Page page{.command = "doctor",
            .job = diagnosis.job,
            .headline = diagnosis.conclusive
                            ? fmt::format("Limited by the {}", name_of(diagnosis.bottleneck))
                            : "No clear bottleneck",
            .summary = diagnosis.summary,
            .figures = {{fmt::format("The job, {}s/s", diagnosis.input.noun()),
                         tuning::precise_rate(diagnosis.job_rate)},
                        {"Without the model", tuning::precise_rate(diagnosis.trivial_rate)},
                        {"The model alone", tuning::precise_rate(diagnosis.model_rate)}},
            .remedies = diagnosis.remedies,
            .notes = diagnosis.notes};
  if (const std::optional<double> share = diagnosis.peak_share()) {
    page.figures.push_back({"Model's share of peak", percent_text(*share)});
  }
  add_projection_figures(diagnosis, page.figures);

  page.sections =
      trial_sections(diagnosis, transformed(diagnosis.remedies, &tuning::Remedy::changes));
  return page_html(page);
}

std::string report_html(const tuning::Tuning& tuning) {
  Page page{.command = "tune",
            .job = tuning.job,
            .headline = tuning::has_tried_changes(tuning.trials) ? "No faster settings were found"
                                                                 : "No settings were compared",
            .summary = tuning.summary,
            .figures = {{fmt::format("As given, {}s/s", tuning.input.noun()),
                         tuning::precise_rate(tuning.given_rate)}},
            .notes = tuning.notes,
            .sections = trial_sections(tuning, {tuning.changes})};
  if (!tuning.changes.empty()) {
    page.headline = "This job can run " + times_as_fast(tuning.gain.factor);
    page.figures.push_back({fmt::format("Tuned, {}s/s", tuning.input.noun()),
                            tuning::precise_rate(tuning.tuned_rate)});
    page.remedies = {{.changes = tuning.changes, .reason = {}, .gain = tuning.gain}};
  }
  add_projection_figures(tuning, page.figures);
  page.figures.push_back({"Trials", with_commas(tuning.trials.size())});
  return page_html(page);
}

}  // namespace stoker::report
