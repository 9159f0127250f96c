#include "stoker/cluster/spark_log/log_sentences.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include <fmt/core.h>

#include "stoker/base/number_text.h"

namespace stoker::cluster {
namespace {

int hours_decimals(const HeldHours& all) {
  return std::max(2 - static_cast<int>(std::floor(std::log10(std::max(all.held, 1e-6)))), 0);
}

/// As they are printed.
double rounded_hours(double hours, const HeldHours& all) {
  const double scale = std::pow(10.0, hours_decimals(all));
  return std::round(hours * scale) / scale;
}

std::string span_text(const std::string& least, const std::string& most) {
  return least == most ? least : fmt::format("{} to {}", least, most);
}

/// "1.5 to 3.0 GPU-hours, 10% to 20% of those held".
std::string amount_text(double least, double most, const HeldHours& all) {
  return fmt::format("{} {}, {} of those held",
                     span_text(hours_figure(least, all), hours_figure(most, all)), all.unit(),
                     span_text(whole_percent(least, all), whole_percent(most, all)));
}

std::string assumption_text(const LogDiagnosis& diagnosis, ReplayAssumption assumption) {
  const auto any_stage = [&](const auto& holds) {
    return std::ranges::any_of(diagnosis.verdicts, [&](const StageVerdict& verdict) {
      return verdict.partitions &&
             holds(diagnosis.history.stages[verdict.stage], *verdict.partitions);
    });
  };
  std::string text = "tasks do not slow each other";
  if (assumption.limit == TaskLimit::kGpu && diagnosis.hours.of_gpus) {
    text = "each task keeps its GPU busy, so that those which share one take turns";
  } else if (assumption.limit == TaskLimit::kCores) {
    text = "each task keeps all of its cores busy";
  }
  if (any_stage([](const LoggedStage& stage, const Arrangement& next) {
        return next.action == Arrangement::Action::kRepartition && stage.runs_python &&
               !stage.runs_shards;
      })) {
    text += assumption.is_optimistic
                ? ", and the added shuffle is free"
                : fmt::format(
                      ", and the added shuffle takes {:g} s, plus 1 s for each {:g} MB of a task",
                      kShuffleStageMilliseconds / 1000, kShuffledBytesPerMillisecond / 1000);
  }
  if (any_stage([](const LoggedStage& stage, const Arrangement&) { return !stage.runs_python; })) {
    text += assumption.is_optimistic
                ? ", and stages without Python spend no time on reading"
                : ", and stages without Python gain nothing by other partitions";
  }
  if (assumption.is_optimistic && any_stage([](const LoggedStage& stage, const Arrangement& next) {
        return next.count < stage.partitions;
      })) {
    text += fmt::format(", and each task fewer saves up to {:g} ms", kMostHiddenTaskMilliseconds);
  }
  if (std::ranges::count(diagnosis.remedies, kLegacyListsKey, &PlannedSetting::key) > 0) {
    text += assumption.waits_for_jvm() ? ", and faster writing saves a third of the JVM's time"
                                       : ", and no task waits for the JVM's writing";
  }
  return text;
}

/// What brings the result nearer to the best end; empty if no one thing does.
std::string_view deciding_time(const PredictedGain& saved, bool of_gpus) {
  if (!saved.depends_on_limit) return {};
  if (saved.for_most.limit == TaskLimit::kCores) return "working on all of its cores";
  if (saved.for_least.limit == TaskLimit::kCores &&
      (saved.for_most.limit != TaskLimit::kGpu || !of_gpus)) {
    return "waiting, or working on one core";
  }
  if (!of_gpus) return {};
  return saved.for_most.limit == TaskLimit::kGpu ? "on the GPU"
                                                 : "off the GPU, waiting or working on one core";
}

}  // namespace

std::string whole_percent(double hours, const HeldHours& all) {
  const double held = rounded_hours(all.held, all);
  return fmt::format("{}%", std::lround(held > 0 ? 100 * rounded_hours(hours, all) / held : 0));
}

std::string hours_figure(double hours, const HeldHours& all) {
  const double rounded = rounded_hours(hours, all);
  if (all.held >= 100) return with_commas(rounded);
  return fmt::format("{:.{}f}", rounded, hours_decimals(all));
}

std::string idle_sentence(const HeldHours& hours) {
  std::string text =
      fmt::format("The executors held {} {}. For {} of them ({}), the {} was idle: it had no task.",
                  hours_figure(hours.held, hours), hours.unit(), hours_figure(hours.idle(), hours),
                  whole_percent(hours.idle(), hours), hours.of_gpus ? "GPU" : "core");
  if (hours.without_python > 0.005 * hours.held) {
    text += fmt::format(
        " For another {} ({}), it had only tasks that ran no Python, and was idle too unless the "
        "JVM uses GPUs.",
        hours_figure(hours.without_python, hours), whole_percent(hours.without_python, hours));
  }
  return text;
}

std::string predicted_gain_sentence(const LogDiagnosis& diagnosis) {
  const PredictedGain& saved = *diagnosis.predicted_gain;
  const HeldHours& all = diagnosis.hours;
  const auto [least, most] = saved.hours;
  const bool may_lose = least < -0.005 * all.held;
  std::string effect;
  if (!may_lose) {
    effect = "should win back " + amount_text(std::max(least, 0.0), std::max(most, 0.0), all);
  } else if (most <= 0.005 * all.held) {
    effect = "should cost another " + amount_text(std::max(-most, 0.0), -least, all);
  } else {
    effect = fmt::format("may win back up to {}, or cost up to {} more",
                         amount_text(most, most, all), whole_percent(-least, all));
  }
  return fmt::format(
      "The advice {}. With it, stages would run for {} instead of {}.", effect,
      span_text(duration_text(saved.seconds.least), duration_text(saved.seconds.most)),
      duration_text(saved.logged_seconds));
}

std::vector<std::string> predicted_gain_assumptions(const LogDiagnosis& diagnosis) {
  const PredictedGain& saved = *diagnosis.predicted_gain;
  std::vector<std::string> texts;
  if (saved.seconds.most - saved.seconds.least > 0.005 * saved.logged_seconds) {
    texts = {fmt::format("At worst, {}.", assumption_text(diagnosis, saved.for_least)),
             fmt::format("At best, {}.", assumption_text(diagnosis, saved.for_most))};
    if (const std::string_view time = deciding_time(saved, diagnosis.hours.of_gpus);
        !time.empty()) {
      texts.push_back(fmt::format(
          "The more of its time a task spends {}, the nearer the result is to the best.", time));
    }
  }
  const HeldHours& hours = diagnosis.hours;
  if (saved.hours.most > hours.idle_in_stages + 0.005 * hours.held) {
    texts.push_back(
        fmt::format("The gain can exceed what was idle while stages ran, since a {} with a task "
                    "also gets more done.",
                    hours.of_gpus ? "GPU" : "core"));
  }
  texts.emplace_back(
      "The replay assumes that work moves with its rows, and that the cluster stops sooner when "
      "the stages do.");
  return texts;
}

std::string stage_sentence(const LogDiagnosis& diagnosis, const StageVerdict& verdict) {
  const LoggedStage& stage = diagnosis.history.stages[verdict.stage];
  const StageUse& use = diagnosis.uses[verdict.stage];
  const std::string took = duration_text(stage.seconds());
  std::string text = fmt::format("Stage {}{}", stage.id, stage.is_retry ? ", in a retry," : "");
  if (verdict.alike.size() > 1) {
    text += fmt::format(" is the costliest of {} alike, which took {} in all. It took {}.",
                        with_commas(static_cast<double>(verdict.alike.size())),
                        duration_text(verdict.seconds), took);
  } else if (&verdict == &diagnosis.verdicts.front() && diagnosis.verdicts.size() > 1) {
    text += fmt::format(" is the costliest, and took {}.", took);
  } else {
    text += fmt::format(" took {}.", took);
  }
  text += fmt::format(" Its {} kept {}{} busy for {} of that",
                      stage.partitions > 0 ? count_of(stage.partitions, "partition") : "tasks",
                      count_of(use.slots, "task slot"),
                      use.gpus > 0 ? " on " + count_of(use.gpus, "GPU") : "",
                      percent_text(use.busy_share));
  if (use.others_share >= 0.01) {
    text += fmt::format(", and other stages did for {}", percent_text(use.others_share));
  }
  if (std::ssize(use.done) < stage.partitions) {
    text += fmt::format("; the log shows {} of them done",
                        with_commas(static_cast<double>(use.done.size())));
  }
  if (use.failed_tasks > 0)
    text += fmt::format("; {} failed or got killed", count_of(use.failed_tasks, "attempt"));
  return text + '.';
}

}  // namespace stoker::cluster
