#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "stoker/cluster/spark_log/log_diagnosis.h"
#include "support/temporary_folder.h"

namespace stoker::test {

/// Writes a Spark event log, and has the doctor judge it. Times are in seconds.
class WrittenLog : public ::testing::Test {
 protected:
  using Event = nlohmann::json;

  void add(const std::string& kind, Event event) {
    event["Event"] = "SparkListener" + kind;
    text_ += event.dump() + '\n';
  }

  void configure(Event properties) {
    add("EnvironmentUpdate", {{"Spark Properties", std::move(properties)}});
  }

  void add_executor(const std::string& id, int64_t at, int cores = 4, int gpus = 1,
                    int profile = 0) {
    Event event = {{"Executor ID", id}, {"Timestamp", time_at(at)}};
    event["Executor Info"] = {
        {"Host", id}, {"Total Cores", cores}, {"Resource Profile Id", profile}};
    event["Executor Info"]["Resources"]["gpu"]["addresses"] = std::vector<std::string>(gpus, "0");
    add("ExecutorAdded", event);
  }

  /// `node` is the operator of its one RDD.
  void begin_stage(int id, int tasks, const std::string& node = "MapInPandas", int profile = 0,
                   int attempt = 0) {
    stage_ = id;
    attempt_ = attempt;
    partition_ = 0;
    const Event scope = {{"id", std::to_string(id)}, {"name", node}};
    add("StageSubmitted", {{"Stage Info",
                            {{"Stage ID", id},
                             {"Stage Attempt ID", attempt},
                             {"Number of Tasks", tasks},
                             {"Resource Profile Id", profile},
                             {"RDD Info", Event::array({Event{{"Scope", scope.dump()}}})}}},
                           {"Properties", stage_properties_}});
  }

  /// Of the stage that began last.
  void add_task(const std::string& executor, int64_t from, int64_t to, const Event& failure = {},
                int rows = 1000) {
    Event event = {{"Stage ID", stage_}, {"Stage Attempt ID", attempt_}};
    event["Task End Reason"] = failure.is_null() ? Event{{"Reason", "Success"}} : failure;
    event["Task Info"] = {{"Index", failure.is_null() ? partition_++ : partition_},
                          {"Executor ID", executor},
                          {"Launch Time", time_at(from)},
                          {"Finish Time", time_at(to)}};
    event["Task Metrics"] = task_metrics_;
    event["Task Metrics"]["Input Metrics"]["Records Read"] = rows;
    add("TaskEnd", event);
  }

  void add_tasks(int count, const std::string& executor, int64_t from, int64_t to) {
    for (int task = 0; task < count; ++task) add_task(executor, from, to);
  }

  void diagnose(const std::string& path) { found_ = cluster::diagnose_log(path, Cancellation()); }

  /// Judges the log, and gives the findings on memory and on the costliest stage.
  std::vector<std::string> kinds() {
    diagnose(folder_.write("log", text_));
    std::vector<std::string> all;
    for (const auto* findings : {&std::as_const(found_.memory_findings), &verdict().findings}) {
      for (const tuning::Note& finding : *findings) all.push_back(finding.kind);
    }
    return all;
  }

  // In the order of their cost.
  const cluster::StageVerdict& verdict(size_t rank = 0) const { return found_.verdicts.at(rank); }
  const cluster::StageUse& use(size_t rank = 0) const { return found_.uses[verdict(rank).stage]; }
  int64_t stage_id(size_t rank = 0) const { return found_.history.stages[verdict(rank).stage].id; }

  std::string remedy(std::string_view key) const {
    for (const cluster::PlannedSetting& setting : found_.remedies) {
      if (setting.key == key) return setting.value;
    }
    return "";
  }

  static int64_t time_at(int64_t seconds) { return 1'800'000'000'000 + 1000 * seconds; }

  TemporaryFolder folder_;
  std::string text_;
  Event stage_properties_ = Event::object();
  Event task_metrics_ = Event::object();
  cluster::LogDiagnosis found_;

 private:
  int stage_ = 0;
  int attempt_ = 0;
  int partition_ = 0;
};

}  // namespace stoker::test
