#include "stoker/cli/run_text.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "stoker/base/number_text.h"
#include "stoker/base/sizes.h"
#include "stoker/base/strings.h"
#include "stoker/job/output/output_path.h"
#include "stoker/job/telemetry/time_shares.h"

namespace stoker::cli {
namespace {

/// The GPUs' mean utilisation and summed memory now, in one phrase however many there are.
std::string gpu_readings(const JobStats& stats) {
  Mean utilization;
  Mean busy_share;
  int64_t memory = 0;
  for (const DeviceUse& use : stats.devices) {
    utilization.add(use.latest.utilization_percent);
    busy_share.add(use.busy_share(stats.run_seconds));
    memory += use.latest.memory_used_bytes.value_or(0);
  }
  const double percent = utilization.value().value_or(100 * busy_share.value().value_or(0));
  return fmt::format("GPU {:.0f}%{}", percent, memory > 0 ? " " + format_size(memory) : "");
}

/// Rows are written in whole batches and in order, so their count alone would stall and then jump.
int64_t rows_past_the_model(const Metrics& metrics) {
  return std::max(metrics.rows, static_cast<int64_t>(metrics.computed_rows));
}

std::string limit_summary(const Metrics& metrics) {
  std::vector<std::string> names;
  for (const TimeShare& share : limiting_stages(metrics)) names.emplace_back(name_of(share.stage));
  return fmt::format("limited by: {} (share of the time: {})", and_list(names),
                     shares_text(time_shares(metrics)));
}

std::string rates_summary(const JobStats& stats) {
  if (stats.takes_images() && stats.images() < stats.metrics.rows) {
    return fmt::format("{} with a result, {}", count_of(stats.images(), "image"),
                       rate_text(stats.images(), stats.run_seconds, "images"));
  }
  if (stats.takes_images()) return rate_text(stats.images(), stats.run_seconds, "images");
  std::string rates = rate_text(stats.metrics.rows, stats.run_seconds, "rows");
  if (stats.metrics.tokens == 0) return rates;
  return fmt::format("{}, {}{}", rates,
                     rate_text(stats.metrics.tokens, stats.run_seconds, "tokens"),
                     stats.metrics.reused_rows > 0 ? " computed" : "");
}

std::string rows_summary(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  std::string line = "rows: ";
  if (std::ranges::any_of(stats.settings.models, [](const ModelSettings& model) {
        return !model.takes_images() && !model.options.columns;
      })) {
    line += with_commas(metrics.truncated_rows) + " truncated, ";
  }
  line += with_commas(metrics.failed_rows) + " failed";
  if (metrics.reused_rows > 0) {
    line += fmt::format(", {} {} and not computed again", with_commas(metrics.reused_rows),
                        stats.options.incremental ? "stored or repeated" : "repeated");
  }
  if (metrics.null_rows > 0) {
    line += fmt::format(", {} with a null input and so no result", with_commas(metrics.null_rows));
  }
  if (stats.resumed_rows > 0) {
    line += fmt::format("; {} more from earlier runs", with_commas(stats.resumed_rows));
  }
  return line;
}

std::string label_of(const ModelSettings& model) {
  return model.options.name.empty() ? "" : model.options.name + ": ";
}

/// Where and how it ran, and for a named model, its share of the models' time.
std::string model_summary(const JobStats& stats, size_t index) {
  const ModelSettings& model = stats.settings.models[index];
  const BackendInfo& backend = model.backend;
  const std::string arithmetic =
      model.options.trivial
          ? ""
          : fmt::format(", {}, {}", name_of(backend.precision), backend.instruction_set);
  if (!stats.has_named_models()) {
    return fmt::format("device: {} ({}){}, {}", backend.device, backend.processor, arithmetic,
                       count_of(stats.settings.limits.threads, "thread"));
  }
  const ModelMetrics& counts = stats.metrics.models.at(index);
  return fmt::format("model {}: {} of the models' time, {} truncated, {} failed; on {}{}",
                     model.options.name, percent_text(stats.metrics.share_of(index)),
                     with_commas(counts.truncated_rows), with_commas(counts.failed_rows),
                     backend.device, arithmetic);
}

std::string passed_over_summary(const std::vector<PassedOver>& passed_over) {
  int64_t total = 0;
  std::vector<std::string> counts;
  for (const auto& [reason, files, example] : passed_over) {
    total += files;
    counts.push_back(fmt::format("{} {} ({}{})", with_commas(files), reason,
                                 files > 1 ? "such as " : "", printable(example)));
  }
  return fmt::format("passed over {}: {}", count_of(total, "file"), fmt::join(counts, "; "));
}

}  // namespace

std::string opening_line(const ModelSettings& model) {
  const ModelOptions& options = model.options;
  if (options.columns) {
    return fmt::format("{}run {} over '{}' on {}", label_of(model), options.model,
                       fmt::join(model.columns, "', '"), model.backend.device);
  }
  std::string line = fmt::format(
      "{}{} {}column '{}' with {} {}", label_of(model),
      model.task == TaskKind::kAuto ? "read" : name_of(model.task),
      model.takes_images() ? "the images of " : "", fmt::join(model.columns, "' and '"),
      options.model,
      options.trivial ? "(--trivial: the results are random)" : "on " + model.backend.device);
  if (!model.max_length) return line;
  return fmt::format("{}; texts are {} {} tokens (from {})", line,
                     model.window_overlap ? "read in windows of" : "cut at", *model.max_length,
                     model.max_length_source);
}

std::optional<double> share_done(const JobStats& stats) {
  if (stats.pending_bytes <= 0) {
    const int64_t most_rows = stats.options.limit.value_or(0) - stats.resumed_rows;
    if (most_rows <= 0) return std::nullopt;
    return std::min(static_cast<double>(rows_past_the_model(stats.metrics)) / most_rows, 1.0);
  }
  const double bytes = std::max<double>(stats.metrics.stored_bytes, stats.metrics.computed_bytes);
  return std::clamp(bytes / stats.pending_bytes, 0.0, 1.0);
}

std::string progress_line(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  const std::optional<double> share = share_done(stats);
  std::vector<std::string> parts;
  if (share) parts.push_back(fmt::format("{}%", static_cast<int>(100 * *share)));
  const int64_t done = stats.takes_images() ? stats.images() : rows_past_the_model(metrics);
  parts.push_back(count_of(done, stats.unit()));
  parts.push_back(rate_text(done, stats.run_seconds, fmt::format("{}s", stats.unit())));
  if (share > 0) {
    parts.push_back(fmt::format("{}{} left", stats.pending_bytes > 0 ? "" : "at most ",
                                duration_text(stats.run_seconds * (1 / *share - 1))));
  }
  if (metrics.failed_rows > 0) parts.push_back(with_commas(metrics.failed_rows) + " failed");
  if (!stats.devices.empty()) parts.push_back(gpu_readings(stats));
  return fmt::format("{}", fmt::join(parts, "  "));
}

std::string progress_bar(const JobStats& stats, int columns) {
  constexpr int kBarColumns = 20;
  std::string line = progress_line(stats);
  const std::optional<double> share = share_done(stats);
  if (!share || std::ssize(line) + kBarColumns + 4 > columns) return line;
  const std::string filled(static_cast<size_t>(*share * kBarColumns), '#');
  return fmt::format("[{:.<{}}] {}", filled, kBarColumns, line);
}

std::string gpu_summary(const DeviceUse& use, double seconds) {
  std::string line =
      fmt::format("{}: busy {:.0f}% of the run", use.latest.device, 100 * use.busy_share(seconds));
  if (const std::optional<double> percent = use.utilization_percent.value()) {
    line += fmt::format(", mean utilisation {:.0f}%", *percent);
  }
  if (use.peak_memory_bytes) line += ", peak memory " + format_size(*use.peak_memory_bytes);
  return line;
}

std::vector<std::string> summary_lines(const JobStats& stats) {
  const Metrics& metrics = stats.metrics;
  const JobOptions& options = stats.options;
  if (const auto& changes = stats.input_changes; changes && metrics.rows == 0 && stats.complete) {
    return {fmt::format("{}{} is up to date, with {}", changes->any() ? "" : "nothing to compute: ",
                        options.output, count_of(stats.resumed_rows, "row"))};
  }
  if (metrics.rows == 0 && stats.resumed_rows > 0 && stats.complete) {
    return {fmt::format("nothing to do: {} is complete; --overwrite would run the job again",
                        options.output)};
  }
  std::vector<std::string> lines = {
      fmt::format("wrote {} to {} in {} ({}), after {} of loading", count_of(metrics.rows, "row"),
                  options.output == kStandardStream ? "standard output" : options.output,
                  fine_duration_text(stats.run_seconds), rates_summary(stats),
                  fine_duration_text(stats.load_seconds)),
      rows_summary(stats)};
  for (size_t index = 0; index < stats.settings.models.size(); ++index) {
    lines.push_back(model_summary(stats, index));
    if (index >= stats.agreements.size() || !stats.agreements[index]) continue;
    lines.push_back(fmt::format("{}agreement with 16 bits: {}",
                                label_of(stats.settings.models[index]),
                                stats.agreements[index]->text()));
  }
  for (const DeviceUse& use : stats.devices) lines.push_back(gpu_summary(use, stats.run_seconds));
  if (metrics.rows > 0) lines.push_back(limit_summary(metrics));
  if (const auto shortfall = cpu_shortfall(stats)) lines.push_back(*shortfall);
  if (!stats.complete) lines.emplace_back("the output will be complete when the other shards are");
  return lines;
}

std::vector<std::string> warning_lines(const JobStats& stats) {
  std::vector<std::string> lines;
  if (!stats.passed_over.empty()) lines.push_back(passed_over_summary(stats.passed_over));
  const Metrics& metrics = stats.metrics;
  if (metrics.failed_rows == 0) return lines;
  lines.push_back(fmt::format(
      "{} failed; the column {}inference_error says why{}:", count_of(metrics.failed_rows, "row"),
      stats.options.prefix,
      metrics.failed_rows > std::ssize(metrics.failure_reasons) ? ", as in" : ""));
  for (const std::string& reason : metrics.failure_reasons) lines.push_back("  " + reason);
  return lines;
}

}  // namespace stoker::cli
