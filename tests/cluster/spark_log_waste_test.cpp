// The hours that a job wasted, and those that the advice saves. Every value is worked by hand.

#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cluster/written_log.h"
#include "stoker/base/error.h"
#include "stoker/cluster/spark_log/log_sentences.h"

namespace stoker::cluster {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr int64_t kHour = 3600;

constexpr const char* kStokerPlan = "ArrowEvalPython [stoker(text#1)#5]";

constexpr double kNearHours = 1e-6;

class LogWaste : public test::WrittenLog {
 protected:
  /// One executor of eight cores and four GPUs.
  void start_databricks(const char* task_gpus, Event properties = Event::object()) {
    properties["spark.databricks.clusterUsageTags.clusterId"] = "0105-143000-abc";
    properties["spark.task.resource.gpu.amount"] = task_gpus;
    configure(std::move(properties));
    add_executor("a", 0, 8, 4);
  }

  /// For the stages that begin from now on.
  void start_query(const std::string& plan) {
    add("SQLExecutionStart", {{"executionId", ++queries_}, {"physicalPlanDescription", plan}});
    stage_properties_ = {{"spark.sql.execution.id", std::to_string(queries_)}};
  }

  void expect_gain(double least, double most) const {
    ASSERT_TRUE(found_.predicted_gain);
    EXPECT_NEAR(found_.predicted_gain->hours.least, least, kNearHours);
    EXPECT_NEAR(found_.predicted_gain->hours.most, most, kNearHours);
  }

  /// Ends a part of a Databricks log.
  std::string roll(const std::string& name, int number, int context = 7) {
    const Event header = {{"Event", "DBCEventLoggingListenerMetadata"},
                          {"Spark Version", "3.5.0"},
                          {"Rollover Number", number},
                          {"SparkContext Id", context}};
    return folder_.write(name, header.dump() + '\n' + std::exchange(text_, "")).parent_path();
  }

 private:
  int queries_ = 0;
};

TEST_F(LogWaste, EveryGpuHourIsAccountedFor) {
  start_databricks("0.5");
  begin_stage(0, 8, "Scan parquet");
  add_tasks(8, "a", kHour, 2 * kHour);
  begin_stage(1, 3);  // Spark puts two on the first GPU, and one on the second.
  add_tasks(3, "a", 4 * kHour, 7 * kHour);
  add("ApplicationEnd", {{"Timestamp", time_at(10 * kHour)}});
  kinds();
  EXPECT_DOUBLE_EQ(found_.hours.held, 40);
  EXPECT_DOUBLE_EQ(found_.hours.without_python, 4);
  EXPECT_DOUBLE_EQ(found_.hours.with_task, 2 * 3);
  EXPECT_DOUBLE_EQ(found_.hours.idle_in_stages, 2 * 3);
  EXPECT_DOUBLE_EQ(found_.hours.idle_between_stages, 4 * 2);
  EXPECT_DOUBLE_EQ(found_.hours.idle_outside_stages, 4 * (1 + 3));
  EXPECT_EQ(
      idle_sentence(found_.hours),
      "The executors held 40.0 GPU-hours. For 30.0 of them (75%), the GPU was idle: it had "
      "no task. For another 4.0 (10%), it had only tasks that ran no Python, and was idle too "
      "unless the JVM uses GPUs.");
}

TEST_F(LogWaste, HoursThatPrintAlikeHaveTheSameShare) {
  const HeldHours all{.held = 8};
  for (const double hours : {0.999, 1.0, 1.001}) {
    EXPECT_EQ(hours_figure(hours, all), "1.00");
    EXPECT_EQ(whole_percent(hours, all), "13%");
  }
}

TEST_F(LogWaste, UnusedGpusOnDatabricksAreReachedByTheTaskAmountAlone) {
  start_databricks("0.125");
  begin_stage(0, 8);
  add_tasks(8, "a", 0, 8 * kHour);
  EXPECT_THAT(kinds(), ElementsAre("unused_gpus"));
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 3 * 8);
  ASSERT_EQ(found_.remedies.size(), 1);
  EXPECT_EQ(remedy("spark.task.resource.gpu.amount"), "0.5");
  // Eight hours of one GPU become two hours of four, if it was the GPU that the tasks waited for.
  expect_gain(0, 32 - 8);
  EXPECT_THAT(predicted_gain_assumptions(found_),
              Contains(HasSubstr("spends on the GPU, the nearer")));
}

TEST_F(LogWaste, GpusThatADatabricksExecutorLeftUnclaimedAreIdle) {
  start_databricks("0.5", {{"spark.worker.resource.gpu.amount", "8"}});
  begin_stage(0, 16);
  add_tasks(8, "a", 0, kHour);
  add_tasks(8, "a", kHour, 2 * kHour);
  EXPECT_THAT(kinds(), ElementsAre("unused_gpus"));
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 8);
  EXPECT_EQ(remedy("spark.executor.resource.gpu.amount"), "8");
  expect_gain(0, 8);
}

TEST_F(LogWaste, SharingAGpuWinsNothingOrHalf) {
  start_databricks("1");
  begin_stage(0, 8);
  add_tasks(4, "a", 0, kHour);
  add_tasks(4, "a", kHour, 2 * kHour);
  EXPECT_THAT(kinds(), ElementsAre("one_task_per_gpu", "idle_cores"));
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 0);
  expect_gain(0, 4);
  EXPECT_EQ(predicted_gain_sentence(found_),
            "The advice should win back 0.00 to 4.00 GPU-hours, 0% to 50% of those held. With it, "
            "stages would run for 1 h 0 min to 2 h 0 min instead of 2 h 0 min.");
  EXPECT_THAT(predicted_gain_assumptions(found_).front(),
              HasSubstr("worst, each task keeps its GPU"));
  EXPECT_THAT(predicted_gain_assumptions(found_), Contains(HasSubstr("a task spends off the GPU")));
}

TEST_F(LogWaste, OnePartitionIsSpreadOverTheGpusOrTheSlots) {
  start_databricks("0.5");
  begin_stage(0, 1);
  add_task("a", 0, 8 * kHour, {}, 1'000'000);
  EXPECT_THAT(kinds(), ElementsAre("too_few_partitions"));
  expect_gain(4 * (8 - 2 - 0.5 / kHour), 4 * (8 - 1));
}

TEST_F(LogWaste, AStageWithoutPythonMaySpendItsTimeOnReading) {
  start_databricks("0.5");
  begin_stage(0, 1, "Scan parquet");
  add_task("a", 0, 8 * kHour, {}, 1'000'000);
  EXPECT_THAT(kinds(), ElementsAre("too_few_partitions"));
  expect_gain(0, 4 * (8 - 1));
}

TEST_F(LogWaste, FasterWritingWinsUpToAThirdOfTheJvmsTime) {
  start_databricks("0.5");
  add("SQLExecutionStart",
      {{"executionId", 3},
       {"physicalPlanDescription",
        "Execute InsertIntoHadoopFsRelationCommand /out, false, Parquet, [embedding] "
        "Project [stoker_1f#6.embedding AS embedding#7, stoker_1f#6.b_embedding AS b_embedding#8] "
        "ArrowEvalPython [stoker(text#1)#5]"}});
  stage_properties_ = {{"spark.sql.execution.id", "3"}};
  task_metrics_ = {{"Executor CPU Time", int64_t{2160} * 1'000'000'000},
                   {"Output Metrics", {{"Bytes Written", 1}}}};
  begin_stage(0, 8, "ArrowEvalPython");
  add_tasks(8, "a", 0, kHour);
  EXPECT_THAT(kinds(), ElementsAre("embedding_writes"));
  EXPECT_EQ(remedy("spark.sql.parquet.writeLegacyFormat"), "true");
  EXPECT_EQ(remedy("spark.hadoop.parquet.page.size"), "262144");
  EXPECT_EQ(remedy("spark.hadoop.parquet.enable.dictionary#embedding.array"), "false");
  EXPECT_EQ(remedy("spark.hadoop.parquet.enable.dictionary#b_embedding.array"), "false");
  expect_gain(0, 4 * 0.6 / 3);
}

TEST_F(LogWaste, StokersShardsAreNotRowsAndItsTasksLeaveNoCoreIdle) {
  start_databricks("1");
  add("SQLExecutionStart",
      {{"executionId", 3}, {"physicalPlanDescription", "PythonMapInArrow stoker_call(id#0L)#1"}});
  stage_properties_ = {{"spark.sql.execution.id", "3"}};
  begin_stage(0, 2, "PythonMapInArrow");
  for (int shard = 0; shard < 2; ++shard) add_task("a", 0, 8 * kHour, {}, 1);
  EXPECT_THAT(kinds(), ElementsAre("one_task_per_gpu", "too_few_partitions"));
  // Two GPUs become four, two slots become eight, and two cores each become one.
  expect_gain(4 * (8 - 4), 4 * (8 - 2));
}

TEST_F(LogWaste, WithoutGpusCoreHoursAreCountedAndAFixedCostIsPaidByEveryTask) {
  configure({{"spark.master", "yarn"}});
  add_executor("a", 0, 4, 0);
  begin_stage(0, 4);  // 10 s, and 1 s for every 100 rows.
  add_task("a", 0, 190, {}, 18'000);
  for (int task = 0; task < 3; ++task) add_task("a", 0, 20, {}, 1000);
  EXPECT_THAT(kinds(), ElementsAre("skew"));
  EXPECT_FALSE(found_.hours.of_gpus);
  EXPECT_NEAR(found_.hours.idle(), 3.0 * 170 / kHour, kNearHours);
  const double even = 10 + 210.0 / 4;
  expect_gain(4 * (190 - even - 0.5) / kHour, 4 * (190 - even) / kHour);
  EXPECT_THAT(predicted_gain_assumptions(found_), Not(Contains(HasSubstr("the nearer"))));
}

TEST_F(LogWaste, LoadingTheModelIsNotDivided) {
  configure({{"spark.master", "yarn"}});
  add_executor("a", 0, 4, 0);
  begin_stage(0, 5);  // 30 s to load, and 48 s for a partition.
  add_tasks(4, "a", 0, 78);
  add_task("a", 78, 126);
  EXPECT_THAT(kinds(), ElementsAre("last_wave"));
  EXPECT_NEAR(verdict().advised_seconds.least, 30 + 5 * 48 / 4.0, 0.25);
}

TEST_F(LogWaste, EveryStageGetsItsOwnAdviceAndASingleRowGetsNone) {
  start_databricks("0.5");
  begin_stage(0, 1);
  add_task("a", 0, 400, {}, 1);
  begin_stage(1, 8);
  add_tasks(8, "a", 400, 1400);
  begin_stage(2, 1);
  add_task("a", 1400, 1880);
  EXPECT_THAT(kinds(), IsEmpty());
  ASSERT_EQ(found_.verdicts.size(), 3);
  EXPECT_THAT(found_.reported, ElementsAre(0, 1));
  EXPECT_EQ(stage_id(1), 2);
  EXPECT_EQ(verdict(1).partitions.value_or(Arrangement()).count, 8);
  EXPECT_THAT(verdict(2).findings, IsEmpty());
  expect_gain(4 * (480 - 120.5) / kHour, 4.0 * (480 - 60) / kHour);
}

TEST_F(LogWaste, StagesThatFillEachOthersIdleSlotsGetNoAdvice) {
  start_databricks("0.5");
  for (const int stage : {0, 1}) {
    begin_stage(stage, 4);
    add_tasks(4, "a", 0, kHour);
  }
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_DOUBLE_EQ(use().others_share, 0.5);
  EXPECT_DOUBLE_EQ(found_.hours.held, 4);
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 0);
  EXPECT_FALSE(found_.predicted_gain);
}

TEST_F(LogWaste, ConcurrentStagesWinTheirTimeBackOnlyOnce) {
  start_databricks("1");
  for (const int stage : {0, 1}) {
    begin_stage(stage, 8);
    for (int wave = 0; wave < 4; ++wave) add_tasks(2, "a", wave * kHour, (wave + 1) * kHour);
  }
  kinds();
  expect_gain(0, 8);
}

TEST_F(LogWaste, ARetryOfLostPartitionsIsNotBlamedForHavingFew) {
  start_databricks("0.5");
  begin_stage(0, 8);
  add_tasks(8, "a", 0, 100);
  begin_stage(0, 1, "MapInPandas", 0, 1);
  add_task("a", 100, 300);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_EQ(found_.verdicts.size(), 2);
  EXPECT_FALSE(found_.predicted_gain);
}

TEST_F(LogWaste, ExecutorsCountOnlyWhileTheyAreUpAndOnlyForTheirProfile) {
  configure({{"spark.master", "yarn"}});
  add("ResourceProfileAdded",
      {{"Resource Profile Id", 1},
       {"Executor Resource Requests", {{"gpu", {{"Amount", 1}}}}},
       {"Task Resource Requests", {{"cpus", {{"Amount", 2}}}, {"gpu", {{"Amount", 0.5}}}}}});
  add_executor("plain", 0, 16, 0);
  add_executor("a", kHour, 4, 1, 1);
  begin_stage(0, 2, "MapInPandas", 1);
  add_tasks(2, "a", kHour, 3 * kHour);
  add("ExecutorRemoved", {{"Executor ID", "a"}, {"Timestamp", time_at(4 * kHour)}});
  add("ApplicationEnd", {{"Timestamp", time_at(9 * kHour)}});
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_EQ(use().slots, 2);
  EXPECT_DOUBLE_EQ(found_.hours.held, 3);
  EXPECT_DOUBLE_EQ(found_.hours.idle_outside_stages, 1);
}

TEST_F(LogWaste, ExecutorsThatLeftEarlyDoNotMakeTheWorkSmaller) {
  configure({{"spark.master", "yarn"}, {"spark.task.resource.gpu.amount", "0.5"}});
  for (const char* id : {"a", "b", "c", "d"}) add_executor(id, 0, 2, 1);
  begin_stage(0, 2);
  for (const char* id : {"b", "c", "d"}) {
    add("ExecutorRemoved", {{"Executor ID", id}, {"Timestamp", time_at(kHour / 6)}});
  }
  for (int task = 0; task < 2; ++task) add_task("a", 0, kHour, {}, 1'000'000);
  EXPECT_THAT(kinds(), ElementsAre("too_few_partitions"));
  EXPECT_NEAR(found_.hours.held, 1.5, kNearHours);
  // The work takes one GPU-hour wherever it runs, and at worst four GPUs wait for the shuffle.
  expect_gain(0.5 - 4 * 0.5 / kHour, 0.5);
  EXPECT_NEAR(verdict().advised_seconds.least, kHour / 1.5, 0.01);
}

TEST_F(LogWaste, StokersProbesAreHeldTimeButAreNotJudged) {
  start_databricks("1");
  start_query("MapInArrow stoker_probe(id#0L)#1");
  begin_stage(0, 1, "MapInArrow");
  add_task("a", 0, 3 * kHour, {}, 1);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_THAT(found_.remedies, IsEmpty());

  start_query(kStokerPlan);
  begin_stage(1, 4, "ArrowEvalPython");
  add_tasks(4, "a", 3 * kHour, 4 * kHour);
  EXPECT_THAT(kinds(), ElementsAre("one_task_per_gpu"));
  EXPECT_EQ(found_.verdicts.size(), 1);
  EXPECT_EQ(stage_id(), 1);
  EXPECT_DOUBLE_EQ(found_.hours.held, 16);
  expect_gain(-4 * 0.5 / kHour, 2);  // Eight slots need a shuffle of the four partitions.
}

TEST_F(LogWaste, ASingleShardIsNoProbe) {
  start_databricks("0.5");
  start_query("MapInArrow stoker_call(id#0L)#1");
  begin_stage(0, 1, "MapInArrow");
  add_task("a", 0, kHour, {}, 1);
  EXPECT_THAT(kinds(), ElementsAre("too_few_partitions"));
}

TEST_F(LogWaste, AMinorStageDoesNotOverruleACostlierHealthyOne) {
  configure({{"spark.databricks.clusterUsageTags.clusterId", "c"},
             {"spark.task.resource.gpu.amount", "0.5"}});
  add_executor("a", 0, 48, 4);
  begin_stage(0, 1);
  add_task("a", 0, 60, {}, 1);
  start_query(kStokerPlan);
  begin_stage(1, 80, "ArrowEvalPython");
  for (int64_t wave = 1; wave <= 10; ++wave) add_tasks(8, "a", 60 * wave, 60 * wave + 60);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_TRUE(verdict(1).has_finding("idle_cores"));
  EXPECT_THAT(found_.remedies, IsEmpty());
  EXPECT_FALSE(found_.predicted_gain);
}

TEST_F(LogWaste, OnlyTheModelsOwnEmbeddingsCountAsWritten) {
  const std::string udf = std::string(kStokerPlan) + " Project ";
  const std::string map = "MapInArrow add_results";
  const std::vector<std::pair<std::string, bool>> plans = {
      {udf + "[stoker_1f#6.embedding AS embedding#7]", true},
      {udf + "[id#0, pythonUDF0#9.embedding AS vector#7]", true},
      {udf + "[embedding#2, stoker_1f#6.output AS output#7]", false},
      {udf + "[post#2.embedding AS embedding#3, stoker_1f#6.output AS output#7]", false},
      {map + "(old_embedding#0, text#1)#2, [old_embedding#3, text#4, embedding#5]", true},
      {map + "(text#1)#2, [text#4, ... 9 more fields] Input [10]: [text#4, embedding#5]", true},
      {udf + "[stoker_1f#6.topic_embedding AS topic_embedding#7]", true},
      {map + "(text#1)#2, [text#4, topic_embedding#5]", true},
      {map + "(a_embedding#0, text#1)#2, [a_embedding#3, text#4, reembedding#5]", false},
      {map + "(embedding#0, text#1)#2, [embedding#3, text#4, output#5]", false},
      {map + "(text#1)#2, [text#4, output#5] Scan [embedding#6]", false},
  };
  task_metrics_ = {{"Executor CPU Time", int64_t{2160} * 1'000'000'000},
                   {"Output Metrics", {{"Bytes Written", 1}}}};
  for (const auto& [plan, is_own] : plans) {
    text_.clear();
    start_databricks("0.5");
    start_query(plan);
    begin_stage(0, 8, "ArrowEvalPython");
    add_tasks(8, "a", 0, kHour);
    kinds();
    EXPECT_EQ(verdict().has_finding("embedding_writes"), is_own) << plan;
  }
}

TEST_F(LogWaste, StokersTasksSpreadOverGpusThatTheyDidNotAskFor) {
  configure({{"spark.databricks.clusterUsageTags.clusterId", "c"}});
  add_executor("a", 0, 48, 4);
  start_query(kStokerPlan);
  begin_stage(0, 96, "ArrowEvalPython");
  for (int wave = 0; wave < 2; ++wave) add_tasks(48, "a", wave * kHour, (wave + 1) * kHour);
  ASSERT_THAT(kinds(), ElementsAre("gpus_not_requested"));
  EXPECT_THAT(verdict().findings[0].text, HasSubstr("48 tasks over its 4 GPUs"));
  EXPECT_NEAR(use().done.back().gpu_share, 1.0 / 12, 1e-6);
  EXPECT_FALSE(found_.predicted_gain);
}

TEST_F(LogWaste, AStreamsStagesAreToldAsOne) {
  start_databricks("0.5");
  for (int stage = 0; stage < 500; ++stage) {
    begin_stage(stage, 1);
    const int start = 20 * stage;
    add_task("a", start, start + 16);
  }
  EXPECT_THAT(kinds(), ElementsAre("too_few_partitions"));
  ASSERT_EQ(found_.verdicts.size(), 1);
  EXPECT_EQ(verdict().alike.size(), 500);
  expect_gain(500 * 4 * (16 - 4.5) / kHour, 500.0 * 4 * (16 - 2) / kHour);
}

TEST_F(LogWaste, ATaskThatIsStillRunningIsNotIdleTime) {
  start_databricks("1");
  begin_stage(0, 2);
  add("TaskStart",
      {{"Stage ID", 0},
       {"Task Info", {{"Task ID", 9}, {"Executor ID", "a"}, {"Launch Time", time_at(0)}}}});
  add_task("a", 0, kHour);
  kinds();
  EXPECT_DOUBLE_EQ(found_.hours.with_task, 2);
  EXPECT_EQ(use().failed_tasks, 0);
}

TEST_F(LogWaste, TheTimeOfAMissingPartIsNotIdleTime) {
  start_databricks("0.5");
  begin_stage(0, 8);
  add_tasks(8, "a", 0, kHour);
  roll("eventlog-2027-01-15--09-00", 0);
  begin_stage(9, 8);
  add("TaskStart", {{"Stage ID", 9},
                    {"Task Info", {{"Executor ID", "a"}, {"Launch Time", time_at(5 * kHour)}}}});
  add_tasks(8, "a", 5 * kHour, 6 * kHour);
  diagnose(roll("eventlog", 5));
  EXPECT_DOUBLE_EQ(found_.hours.held, 8);
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 0);
  EXPECT_THAT(found_.history.warnings, Contains(HasSubstr("lacks 4 parts before")));
}

TEST_F(LogWaste, WithoutItsFirstPartsALogGetsItsExecutorsFromItsStages) {
  stage_properties_ = {{"spark.task.resource.gpu.amount", "0.5"},
                       {"spark.executor.resource.gpu.amount", "2"}};
  begin_stage(40, 5);
  add("TaskStart",
      {{"Stage ID", 40}, {"Task Info", {{"Executor ID", "a"}, {"Launch Time", time_at(0)}}}});
  add_tasks(4, "a", 0, kHour);
  add_task("a", kHour, 2 * kHour);
  diagnose(roll("eventlog", 3));
  EXPECT_TRUE(verdict().has_finding("last_wave"));
  EXPECT_EQ(use().slots, 4);
  EXPECT_DOUBLE_EQ(found_.hours.idle(), 1);
  EXPECT_THAT(found_.history.warnings, Contains(HasSubstr("2 GPUs and 4 cores, the most that")));
}

TEST_F(LogWaste, AnExecutorWhoseEventWasDroppedCountsFromItsFirstTask) {
  start_databricks("0.5");
  begin_stage(0, 16);
  add_tasks(8, "a", 0, 2 * kHour);
  add_tasks(8, "b", kHour, 2 * kHour);
  kinds();
  EXPECT_DOUBLE_EQ(found_.hours.held, 4 * 2 + 4);
  EXPECT_THAT(found_.history.warnings, Contains(HasSubstr("1 executor; each is taken to have 4")));
}

TEST_F(LogWaste, PartsOfDifferentLogsAreRefused) {
  roll("eventlog-2027-01-15--09-00", 0, 1);
  EXPECT_THROW(diagnose(roll("eventlog", 1, 2)), InputError);
}

}  // namespace
}  // namespace stoker::cluster
