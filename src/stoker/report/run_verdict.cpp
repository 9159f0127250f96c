#include "stoker/report/run_verdict.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/telemetry/time_shares.h"
#include "stoker/tuning/analysis/remedies.h"

namespace stoker::report {
namespace {

/// Packing is not the model's time: it remains under --trivial, and beside a faster model.
constexpr PerStage<std::string_view> kPartOfStage{
    {"the input", "the input", "batching", "the model", "the output", "the output"}};

/// From this share on, the other stages together could gain about a tenth at most.
constexpr int kDominantPercent = 90;

/// A smaller share of the run, or difference between two shares, is not worth a sentence.
constexpr double kNotableShare = 0.1;

std::string run_headline(const std::vector<TimeShare>& limiting) {
  std::vector<std::string> parts;
  for (const TimeShare& share : limiting) {
    const std::string_view part = kPartOfStage[share.stage];
    if (std::ranges::count(parts, part) == 0) parts.emplace_back(part);
  }
  return parts.size() > 2 ? "No single bottleneck" : "Limited by " + and_list(parts);
}

std::string shares_sentences(const Metrics& metrics, size_t limiting) {
  const std::vector<TimeShare> shares = time_shares(metrics);
  std::vector<std::string> leading;
  leading.reserve(limiting);
  for (size_t i = 0; i < limiting; ++i) {
    leading.push_back(
        fmt::format(fmt::runtime(i == 0 ? "The {} stage took {}% of the time" : "{} {}%"),
                    name_of(shares[i].stage), shares[i].percent));
  }
  std::string text = and_list(leading) + '.';
  const std::string rest = shares_text({shares.begin() + std::ssize(leading), shares.end()});
  if (!rest.empty()) text += fmt::format(" The rest went to {}.", rest);
  if (shares.front().stage == Stage::kModel && shares.front().percent >= kDominantPercent) {
    text += " So faster input or output would gain little.";
  }
  return text;
}

/// The model's share is that of the lanes, which can be more than the device's.
void explain_model(const JobStats& run, std::vector<std::string>& sentences) {
  if (!run.devices.empty()) {
    Mean busy;
    for (const DeviceUse& use : run.devices) busy.add(use.busy_share(run.run_seconds));
    sentences.push_back(fmt::format("The {} computed batches for {} of the run.",
                                    run.devices.size() == 1 ? "GPU" : "GPUs",
                                    percent_text(*busy.value())));
    return;
  }
  // No one count of lanes stands for models that run on different ones.
  const BackendInfo& backend = run.main_backend();
  const auto has_other_lanes = [&](const ModelSettings& model) {
    return model.backend.device != backend.device || model.backend.lanes != backend.lanes ||
           model.backend.is_external() != backend.is_external();
  };
  if (std::ranges::any_of(run.settings.models, has_other_lanes)) return;
  const int threads = run.settings.limits.threads;
  const int lanes = backend.usable_lanes(threads);
  const StageTimes& times = run.metrics.stages[Stage::kModel];
  const double idle = (times.limiting_seconds - times.busy_seconds / lanes) / run.metrics.seconds;
  if (idle >= kNotableShare) {
    sentences.push_back(fmt::format(
        "The model's share includes {} of the time in which lanes were idle although no other "
        "stage held them up, as happens when there are few batches: this run had {}.",
        percent_text(idle), with_commas(run.metrics.model_batches)));
  }
  // A user's framework has threads of its own.
  if (backend.cores_per_lane > 0 && !backend.is_external() && lanes < threads) {
    sentences.push_back(fmt::format("The model had {} for {}, and a lane uses only one.",
                                    count_of(lanes, "lane"), count_of(threads, "thread")));
  }
}

}  // namespace

RunVerdict run_verdict(const JobStats& run) {
  const std::vector<TimeShare> limiting = limiting_stages(run.metrics);
  std::vector<std::string> sentences = {shares_sentences(run.metrics, limiting.size())};
  for (const TimeShare& share : limiting) {
    const StageTimes& times = run.metrics.stages[share.stage];
    if (share.stage == Stage::kModel) explain_model(run, sentences);
    if (tuning::waits_for_storage(run.metrics, share.stage)) {
      sentences.push_back(fmt::format(
          "The {} stage waited {} for storage and was busy for {}.", name_of(share.stage),
          fine_duration_text(times.storage_seconds), fine_duration_text(times.busy_seconds)));
    }
  }
  if (run.completing_seconds >= kNotableShare * run.run_seconds) {
    sentences.push_back(
        fmt::format("Completing the output after the last row took {}, which counts as writing.",
                    fine_duration_text(run.completing_seconds)));
  }
  std::vector<std::string> trivial;
  for (const ModelSettings& model : run.settings.models) {
    if (model.options.trivial) trivial.push_back(model.options.name);
  }
  if (!trivial.empty()) {
    sentences.push_back(fmt::format(
        "With --trivial, the model stage only makes random results{}.",
        trivial.size() < run.settings.models.size() ? " for " + and_list(trivial) : ""));
  }
  // The doctor cannot sample a pipe.
  if (std::ranges::count(run.options.input, kStandardStream) == 0) {
    sentences.emplace_back(
        "To find flags that help, run the same command with doctor in the place of run.");
  }
  return {run_headline(limiting), fmt::format("{}", fmt::join(sentences, " "))};
}

}  // namespace stoker::report
