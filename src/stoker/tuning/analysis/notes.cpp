#include "stoker/tuning/analysis/notes.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "stoker/base/median.h"
#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"
#include "stoker/job/telemetry/recording.h"

namespace stoker::tuning {
namespace {

constexpr int64_t kSkewMultiple = 4;
constexpr int64_t kLeastSkewedBytes = kMiB;

constexpr int64_t kManyFiles = 100;
constexpr int64_t kTinyFileBytes = 64 * kKiB;

constexpr double kLeastMeasurableSeconds = 0.5;
constexpr double kLeastNotedShare = 0.01;

/// Of one model, which it names if that has a name. `text` begins with a capital or a digit.
Note note_on(const std::string& name, const char* kind, std::string text) {
  if (name.empty()) return {kind, std::move(text)};
  text.front() = static_cast<char>(std::tolower(static_cast<unsigned char>(text.front())));
  return {kind, fmt::format("Model {}: {}", name, text)};
}

void note_partitions(const std::vector<int64_t>& sizes, Stage stage, std::vector<Note>& notes) {
  const int64_t largest = std::ranges::max(sizes);
  const int64_t median = lower_median(sizes);
  if (largest < kLeastSkewedBytes) return;
  constexpr std::string_view kCure =
      "A compressed text file or a row group cannot be cut, so save it as several.";
  if (largest >= kSkewMultiple * median) {
    notes.push_back(
        {"skew",
         fmt::format("The partitions are skewed: the largest has {} and the median {}. Its "
                     "rows reach every lane, but one thread reads it and one shard gets it. {}",
                     format_size(largest), format_size(median), kCure)});
  } else if (sizes.size() == 1 && stage == Stage::kRead) {
    notes.push_back({"one_partition",
                     fmt::format("The input is one partition, which one thread reads. {}", kCure)});
  }
}

void note_agreement(const JobStats& job, std::vector<Note>& notes) {
  for (size_t model = 0; model < job.agreements.size(); ++model) {
    if (const std::optional<Agreement>& agreement = job.agreements[model]) {
      notes.push_back(note_on(job.settings.models[model].options.name, "agreement",
                              fmt::format("Agreement with 16 bits: {}.", agreement->text())));
    }
  }
}

void note_busy_machine(const CpuUse& cpu, std::vector<Note>& notes) {
  if (!cpu.is_busy()) return;
  std::string_view cause = "other processes";
  if (cpu.throttled > cpu.displaced()) cause = "the CPU quota of its container";
  if (cpu.stolen > std::max(cpu.throttled, cpu.displaced())) cause = "other virtual machines";
  notes.push_back(
      {"busy_machine",
       fmt::format("The job was denied {} of the processor time that it wanted, mostly by {}. The "
                   "rates, gains and times hold only for as long as that lasts.",
                   percent_text(cpu.denied_share()), cause)});
}

void note_rows_left_out(const JobFacts& facts, std::vector<Note>& notes) {
  const InputProfile& input = facts.input;
  if (!input.output_remark.empty()) {
    notes.push_back({"output", input.output_remark + ". The time is that of starting afresh."});
  }
  if (input.resumed_rows > 0) {
    notes.push_back({"resumed", fmt::format("The output already has {}, which the time leaves out.",
                                            count_of(input.resumed_rows, "row"))});
  }
  for (const ModelFacts& model : facts.models) {
    const auto note_share = [&](const char* kind, double share, std::string_view what) {
      if (share < kLeastNotedShare) return;
      // Rounded down, so that 100% means all.
      notes.push_back(
          note_on(model.name(), kind,
                  fmt::format("{}{:g}% of the {}s {}, and the rates and the time allow for that.",
                              model.input.scanned_share < 1 ? "About " : "",
                              std::floor(1000 * share + 1e-9) / 10, input.noun(), what)));
    };
    note_share("reused", model.input.reused_share, "repeat an earlier one and reuse its results");
    note_share("null", model.input.null_share, "are null and skip the model");
  }
  if (input.scanned_share < 1) {
    notes.push_back(
        {"partly_scanned",
         fmt::format("The budget allowed reading {} of the {}s. The time holds if the others are "
                     "like those; a larger --budget reads more.",
                     percent_text(std::min(input.scanned_share, 0.99)), input.noun())});
  }
}

void note_lengths(const ModelFacts& model, std::vector<Note>& notes) {
  const InputProfile& input = model.input;
  if (input.is_images || input.row_tokens.empty()) return;
  const int limit = model.in_force.max_length.value_or(0);
  // An entailment model reads a row once for each label. A row of several windows is longer than
  // the limit.
  const bool reads_again = model.in_force.labels && input.sequences_per_row > 1;
  const int64_t labels = reads_again ? std::ssize(*model.in_force.labels) : 1;
  const double longest = static_cast<double>(input.row_tokens.back()) / labels;
  const bool fits = input.truncated_share == 0 && longest < limit;
  notes.push_back(note_on(
      model.name(), "lengths",
      fmt::format(
          "The sampled rows have {} tokens{} at the median, and the longest has {}{}.",
          with_commas(input.length_at(0.5) * input.sequences_per_row / labels),
          labels > 1 ? fmt::format(" for each of the {} labels", labels) : "", with_commas(longest),
          fits ? fmt::format(", so the --max-length of {} cuts none and costs nothing", limit)
               : "")));
}

}  // namespace

std::vector<Note> notes_on_projection(const JobFacts& facts, const CpuUse& cpu, double seconds) {
  std::vector<Note> notes;
  note_busy_machine(cpu, notes);
  note_rows_left_out(facts, notes);
  for (const ModelFacts& model : facts.models) note_lengths(model, notes);
  if (seconds < kLeastMeasurableSeconds) {
    notes.push_back({"small_input",
                     "The job takes under half a second, so these rates say little of a "
                     "larger one."});
  }
  if (facts.given.output.empty()) {
    notes.push_back({"no_output",
                     "Without --output, the results were encoded as Parquet and dropped, so the "
                     "speed of your storage is not in these rates."});
  }
  return notes;
}

std::vector<Note> take_notes(const JobFacts& facts, const Diagnosis& diagnosis) {
  const InputProfile& input = facts.input;
  std::vector<Note> notes = notes_on_projection(facts, diagnosis.cpu, diagnosis.projected_seconds);
  if (!input.is_images) note_partitions(input.partition_bytes, diagnosis.stage, notes);
  if (input.files >= kManyFiles && input.median_file_bytes < kTinyFileBytes) {
    notes.push_back(
        {"tiny_files",
         fmt::format(
             "The input is {} files with a median of {}. Each must be listed and opened, which "
             "is slow on an object store; fewer and larger files are not.",
             with_commas(input.files), format_size(input.median_file_bytes))});
  }
  for (const ModelFacts& model : facts.models) {
    if (model.input.truncated_share > 0) {
      notes.push_back(note_on(model.name(), "truncated",
                              fmt::format("About {} of the rows will be cut at {} tokens.",
                                          percent_text(model.input.truncated_share),
                                          model.in_force.max_length.value_or(0))));
    }
    if (model.input.failed_share > 0) {
      notes.push_back(note_on(model.name(), "failed",
                              fmt::format("About {} of the {}s cannot be read or prepared.",
                                          percent_text(model.input.failed_share), input.noun())));
    }
  }
  note_agreement(diagnosis.job, notes);
  return notes;
}

std::vector<Note> take_notes(const JobStats& run, Stage stage) {
  const Metrics& metrics = run.metrics;
  std::vector<Note> notes;
  const auto note_rows = [&](const std::string& name, const char* kind, std::string_view what,
                             int64_t rows) {
    if (rows == 0) return;
    notes.push_back(note_on(name, kind,
                            fmt::format("{}: {} ({}).", what, count_of(rows, "row"),
                                        percent_text(static_cast<double>(rows) / metrics.rows))));
  };
  note_partitions(run.recording->partition_bytes, stage, notes);
  for (size_t index = 0; index < metrics.models.size(); ++index) {
    const ModelSettings& model = run.settings.models[index];
    const ModelMetrics& counts = metrics.models[index];
    const std::string& name = model.options.name;
    note_rows(name, "null", "Null input, and so no result", counts.null_rows);
    note_rows(name, "reused", "Repeats, which were not computed or measured again",
              counts.reused_rows);
    note_rows(name, "truncated", fmt::format("Cut at {} tokens", model.max_length.value_or(0)),
              counts.truncated_rows);
  }
  note_rows("", "failed", "Failed", metrics.failed_rows);
  if (metrics.failed_rows > 0) {
    notes.back().text += " The first reason: " + metrics.failure_reasons.front();
  }
  note_agreement(run, notes);
  if (run.resumed_rows > 0) {
    notes.push_back({"resumed", fmt::format("Earlier runs wrote {}, which this page leaves out.",
                                            count_of(run.resumed_rows, "row"))});
  }
  if (run.run_seconds < kLeastMeasurableSeconds) {
    notes.push_back(
        {"small_input", "The run took under half a second, so it says little of a longer one."});
  }
  return notes;
}

}  // namespace stoker::tuning
