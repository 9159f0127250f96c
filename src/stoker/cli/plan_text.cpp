#include "stoker/cli/plan_text.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "stoker/base/error.h"
#include "stoker/base/number_text.h"
#include "stoker/base/shell_word.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"

namespace stoker::cli {
namespace {

using cluster::Plan;
using cluster::PlanFormat;
using cluster::PlannedSetting;

std::string with_each_replaced(std::string_view text, char letter, std::string_view replacement) {
  return fmt::format("{}", fmt::join(split(text, letter), replacement));
}

/// Empty if the setting has no side effect.
std::string side_effect_line(std::string_view prefix, const PlannedSetting& setting) {
  if (!setting.side_effect) return "";
  return fmt::format("{}affects other jobs in the {}: {}\n", prefix,
                     name_of(setting.side_effect->scope), setting.side_effect->effect);
}

std::string as_conf_flags(const Plan& plan) {
  const auto flags = transformed(plan.spark, [](const PlannedSetting& setting) {
    return "--conf " + shell_word(setting.key + '=' + setting.value);
  });
  return fmt::format("{}\n", fmt::join(flags, " \\\n"));
}

/// A Java properties file, in which a backslash escapes. Worker daemons read it too.
std::string as_spark_defaults(const Plan& plan) {
  std::string text;
  for (const auto* settings : {&plan.spark, &plan.spark_worker}) {
    for (const PlannedSetting& setting : *settings) {
      text += fmt::format("# {}\n{}{} {}\n", setting.reason, side_effect_line("# ", setting),
                          setting.key, with_each_replaced(setting.value, '\\', R"(\\)"));
    }
  }
  return text;
}

std::string as_databricks_cluster(const Plan& plan) {
  nlohmann::ordered_json cluster = {{"num_workers", plan.cluster.nodes}};
  if (plan.cluster.is_single_node) {
    cluster["num_workers"] = 0;
    cluster["custom_tags"]["ResourceClass"] = "SingleNode";
    cluster["spark_conf"] = {{"spark.databricks.cluster.profile", "singleNode"},
                             {"spark.master", "local[*, 4]"}};
  }
  for (const PlannedSetting& setting : plan.spark)
    cluster["spark_conf"][setting.key] = setting.value;
  return cluster.dump(2) + '\n';
}

std::string plan_headline(const Plan& plan) {
  const cluster::Cluster& cluster = plan.cluster;
  std::string text = fmt::format(
      "{} of {} and {}: {}, running {} at once.\n", count_of(cluster.nodes, "node"),
      count_of(cluster.cores, "core"), cluster.gpus > 0 ? count_of(cluster.gpus, "GPU") : "no GPU",
      count_of(plan.layout.executors, "executor"), count_of(plan.layout.slots(), "task"));
  if (plan.task_gpu_bytes) {
    text +=
        fmt::format("A task takes about {} of GPU memory.\n", format_size(*plan.task_gpu_bytes));
  }
  return text;
}

std::string scan_line(std::string_view label, const cluster::Scan& scan, int slots) {
  if (scan.rows.empty()) return fmt::format("  {:<15}no partitions\n", label);
  const auto [least, most] = std::ranges::minmax(scan.rows);
  return fmt::format("  {:<15}{} of {}{}, {} empty; slots {:.0f}% busy\n", label,
                     count_of(scan.count(), "partition"),
                     least < most ? with_commas(least) + " to " : "", count_of(most, "row"),
                     scan.empty_count(), 100 * cluster::busy_share(scan.rows, slots));
}

std::string partitions_section(const Plan& plan) {
  std::string text = "\nPartitions\n";
  if (const auto& input = plan.input) {
    text += fmt::format("  {:<15}{}, {}, {}{}\n", "input:", count_of(input->files, "file"),
                        format_size(input->bytes), input->is_exact ? "" : "about ",
                        count_of(input->rows, "row"));
    text += scan_line("read as it is:", input->before, plan.layout.slots());
    text += scan_line("with the plan:", input->after, plan.layout.slots());
  }
  const cluster::Arrangement& next = plan.partitions;
  const std::string step = next.action == cluster::Arrangement::Action::kKeep
                               ? "no coalesce or repartition"
                               : fmt::format("df.{}({})", name_of(next.action), next.count);
  return text + fmt::format("  {:<15}{}\n      {}\n", "then:", step, next.reason);
}

std::string for_people(const Plan& plan) {
  std::string text = plan_headline(plan) + settings_section("Spark", plan.spark) +
                     settings_section("Spark's workers, when they start", plan.spark_worker) +
                     partitions_section(plan) + settings_section("Ray", plan.ray);
  if (!plan.notes.empty()) text += "\nNotes\n";
  for (const std::string& note : plan.notes) text += fmt::format("  {}\n", note);
  return text +
         fmt::format("\nTo paste: --format conf, defaults or databricks{}.\n",
                     plan.discovery_script.empty() ? "" : "; script for the discovery script");
}

}  // namespace

std::string settings_section(std::string_view title, const std::vector<PlannedSetting>& settings) {
  if (settings.empty()) return "";
  std::string text = fmt::format("\n{}\n", title);
  for (const PlannedSetting& setting : settings) {
    const bool changes = setting.current && *setting.current != setting.value;
    text += fmt::format("  {}={}{}\n      {}\n", setting.key, setting.value,
                        changes ? fmt::format("  (now {})", printable(*setting.current)) : "",
                        setting.reason);
    text += side_effect_line("      ! ", setting);
  }
  return text;
}

std::string plan_text(const Plan& plan, PlanFormat format) {
  switch (format) {
    case PlanFormat::kText:
      return for_people(plan);
    case PlanFormat::kJson:
      return cluster::plan_json(plan);
    case PlanFormat::kConf:
      return as_conf_flags(plan);
    case PlanFormat::kDefaults:
      return as_spark_defaults(plan);
    case PlanFormat::kDatabricks:
      return as_databricks_cluster(plan);
    case PlanFormat::kScript:
      break;
  }
  if (!plan.discovery_script.empty()) return plan.discovery_script;
  throw UsageError("--format script: {} needs no discovery script",
                   plan.cluster.gpus == 0 ? "a cluster without --gpus" : "Databricks");
}

bool omits_notes(PlanFormat format) {
  return format == PlanFormat::kConf || format == PlanFormat::kDefaults ||
         format == PlanFormat::kDatabricks;
}

}  // namespace stoker::cli
