#include "stoker/base/json_text.h"
#include "stoker/cluster/plan/plan.h"
#include "stoker/cluster/plan/plan_options.h"

namespace stoker::cluster {
namespace {

OrderedJson scan_json(const Scan& scan, int slots) {
  return {{"count", scan.count()},
          {"empty", scan.empty_count()},
          {"busy_share", busy_share(scan.rows, slots)},
          {"rows", scan.rows}};
}

}  // namespace

std::string plan_json(const Plan& plan) {
  const Cluster& cluster = plan.cluster;
  const ExecutorLayout& layout = plan.layout;
  OrderedJson json = {
      {"cluster",
       {{"nodes", cluster.nodes},
        {"cores", cluster.cores},
        {"gpus", cluster.gpus},
        {"memory_bytes", value_or_null(cluster.memory_bytes)},
        {"gpu_memory_bytes", value_or_null(cluster.gpu_memory_bytes)},
        {"cluster_manager", name_of(cluster.manager)},
        {"single_node", cluster.is_single_node}}},
      {"executors", layout.executors},
      {"slots", layout.slots()},
      {"tasks_per_gpu", cluster.gpus > 0 ? OrderedJson(layout.tasks) : OrderedJson()},
      {"task_gpu_memory_bytes", value_or_null(plan.task_gpu_bytes)}};
  for (const char* key :
       {"spark", "spark_worker", "ray", "reasons", "current", "affects_other_jobs"}) {
    json[key] = OrderedJson::object();
  }
  for (const auto& [section, settings] :
       {std::pair("spark", &plan.spark), std::pair("spark_worker", &plan.spark_worker),
        std::pair("ray", &plan.ray)}) {
    for (const PlannedSetting& setting : *settings) {
      json[section][setting.key] =
          settings == &plan.ray ? OrderedJson::parse(setting.value) : OrderedJson(setting.value);
      json["reasons"][setting.key] = setting.reason;
      if (setting.current) json["current"][setting.key] = *setting.current;
      if (const std::optional<SideEffect>& side_effect = setting.side_effect) {
        json["affects_other_jobs"][setting.key] = {{"scope", name_of(side_effect->scope)},
                                                   {"effect", side_effect->effect}};
      }
    }
  }

  const std::optional<InputForecast>& input = plan.input;
  json["partitions"] = {
      {"count", plan.partitions.count},
      {"action", name_of(plan.partitions.action)},
      {"reason", plan.partitions.reason},
      {"before", input ? scan_json(input->before, layout.slots()) : OrderedJson()},
      {"after", input ? scan_json(input->after, layout.slots()) : OrderedJson()}};
  json["input"] = input ? OrderedJson{{"files", input->files},
                                      {"bytes", input->bytes},
                                      {"rows", input->rows},
                                      {"rows_are_exact", input->is_exact},
                                      {"row_bytes", input->row_bytes}}
                        : OrderedJson();
  json["discovery_script"] =
      plan.discovery_script.empty() ? OrderedJson() : OrderedJson(plan.discovery_script);
  json["notes"] = plan.notes;
  return indented_json(json);
}

}  // namespace stoker::cluster
