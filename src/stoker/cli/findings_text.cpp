#include "stoker/cli/findings_text.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/cli/page.h"
#include "stoker/cli/run_text.h"
#include "stoker/tuning/analysis/summaries.h"

namespace stoker::cli {
namespace {

void add_rate(Page& page, const tuning::InputProfile& input, std::string_view subject, double rate,
              const std::string& remark = "") {
  page.line(fmt::format("  {:<18}{:>11} {}s/s{}{}", subject, tuning::precise_rate(rate),
                        input.noun(), remark.empty() ? "" : "   ", remark));
}

std::string precise_duration(double seconds) {
  return seconds < 2 ? fmt::format("{:.2f} s", std::max(seconds, 0.01)) : duration_text(seconds);
}

bool qualifies_projection(const tuning::Note& note) { return note.kind == "short_trials"; }

void add_projection(Page& page, const tuning::Findings& findings) {
  const tuning::InputProfile& input = findings.input;
  std::string_view scope = input.is_shard ? "this shard" : "the whole input";
  if (input.resumed_rows > 0)
    scope = input.is_shard ? "the rest of this shard" : "the rest of the input";
  page.prose(fmt::format(
      "{} run takes about {} for {}, of {}{}, after {} to start and load.",
      findings.cpu.is_busy() ? "While the machine is this busy, a" : "A",
      precise_duration(findings.projected_seconds), scope, input.scanned_share < 1 ? "about " : "",
      count_of(std::llround(input.rows), input.noun()), precise_duration(findings.load_seconds)));
  for (const tuning::Note& note : findings.notes) {
    if (qualifies_projection(note)) page.prose(note.text);
  }
}

void add_notes(Page& page, std::vector<tuning::Note> notes) {
  std::erase_if(notes, qualifies_projection);
  if (!notes.empty()) page.line();
  for (const tuning::Note& note : notes) page.prose(note.text);
}

std::string noise_remark(const tuning::Diagnosis& diagnosis, double rate) {
  return rate <= diagnosis.noise_factor * diagnosis.job_rate ? "within noise of the job" : "";
}

std::string peak_text(const tuning::Diagnosis& diagnosis) {
  const std::optional<double> share = diagnosis.peak_share();
  if (!share) return "The machine is too busy to tell the model's share of the measured peak.";
  return fmt::format(
      "The model alone reaches {} of the measured peak, which is {} G multiply-adds/s.",
      percent_text(*share), rate_figure(*diagnosis.peak_multiply_adds / 1e9));
}

void add_stages(Page& page, const JobStats& job) {
  const Metrics& metrics = job.metrics;
  const auto share = [&](double seconds) {
    return fmt::format("{:.0f}%", 100 * seconds / metrics.seconds);
  };
  const auto row = [&](auto... cells) {
    page.line(fmt::format("  {:<9}{:>8}{:>9}{:>9}{:>10}", cells...));
  };
  row("stage", "busy", "storage", "waiting", "limiting");
  for (const Stage stage : kStages) {
    const StageTimes& times = metrics.stages[stage];
    row(name_of(stage), share(times.busy_seconds), share(times.storage_seconds),
        share(times.waiting_seconds), share(times.limiting_seconds));
  }
  for (const DeviceUse& use : job.devices) page.line("  " + gpu_summary(use, job.run_seconds));
}

void add_model_shares(Page& page, const JobStats& job) {
  if (!job.has_named_models()) return;
  page.line();
  page.line("Each model's share of the model time:");
  for (size_t index = 0; index < job.metrics.models.size(); ++index) {
    const ModelSettings& model = job.settings.models[index];
    page.line(fmt::format("  {:<17} {:>5}   {}, {}", model.options.name,
                          percent_text(job.metrics.share_of(index)), model.backend.device,
                          name_of(model.backend.precision)));
  }
}

}  // namespace

std::string diagnosis_text(const tuning::Diagnosis& diagnosis) {
  Page page;
  page.prose(diagnosis.summary);
  page.line();
  const tuning::InputProfile& input = diagnosis.input;
  add_rate(page, input, "the job", diagnosis.job_rate);
  add_rate(page, input, "without the model", diagnosis.trivial_rate,
           noise_remark(diagnosis, diagnosis.trivial_rate));
  add_rate(page, input, "the model alone", diagnosis.model_rate,
           noise_remark(diagnosis, diagnosis.model_rate));
  page.line();
  add_projection(page, diagnosis);
  if (diagnosis.peak_multiply_adds) page.prose(peak_text(diagnosis));
  page.line();
  add_stages(page, diagnosis.job);
  add_model_shares(page, diagnosis.job);

  if (!diagnosis.remedies.empty()) {
    page.line();
    page.line(fmt::format("Changes that helped{}, each measured by itself:",
                          diagnosis.cpu.is_busy() ? " on this busy machine" : ""));
  }
  for (const tuning::Remedy& remedy : diagnosis.remedies) {
    page.line("  " + tuning::flags_text(remedy.changes));
    page.prose(fmt::format("{}: {}.{}", tuning::gain_text(remedy.gain), remedy.reason,
                           remedy.caveat.empty() ? "" : " But " + remedy.caveat + '.'),
               "      ");
  }
  add_notes(page, diagnosis.notes);
  return page.text();
}

std::string tuning_text(const tuning::Tuning& tuning) {
  Page page;
  page.prose(tuning.summary);
  page.line();
  add_rate(page, tuning.input, "as given", tuning.given_rate);
  if (!tuning.changes.empty()) {
    add_rate(page, tuning.input, "tuned", tuning.tuned_rate);
    page.line();
    page.line("  " + tuning::flags_text(tuning.changes));
  }
  page.line();
  add_projection(page, tuning);
  add_notes(page, tuning.notes);

  std::map<std::string, std::string> failures;
  for (const tuning::Trial& trial : tuning.trials) {
    std::string& failure = failures[tuning::flags_text(trial.changes)];
    if (failure.empty()) failure = trial.failure;
  }
  page.line();
  page.line(fmt::format("{} of {} took {}.", count_of(std::ssize(tuning.trials), "trial"),
                        count_of(std::ssize(failures), "combination"),
                        duration_text(tuning.seconds)));
  for (const auto& [flags, failure] : failures) {
    if (!failure.empty()) page.prose(fmt::format("{} failed: {}", flags, failure));
  }
  return page.text();
}

}  // namespace stoker::cli
