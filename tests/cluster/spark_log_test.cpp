// What one machine cannot stage: exact times, several nodes, and cluster managers' messages.
// tests/python/spark/test_spark_log.py has the logs of real jobs.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cluster/written_log.h"

namespace stoker::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// On YARN, executors of four cores and a GPU, with two slots each.
class SparkLog : public test::WrittenLog {
 protected:
  SparkLog() {
    configure({{"spark.master", "yarn"},
               {"spark.executor.memory", "8g"},
               {"spark.executor.memoryOverhead", "4096"},
               {"spark.task.cpus", "2"},
               {"spark.task.resource.gpu.amount", "0.5"}});
    add_executor("a", 0);
    add_executor("b", 0);
  }

  void add_wave(int from, int to) {
    for (const char* executor : {"a", "a", "b", "b"}) add_task(executor, from, to);
  }

  static Event executor_loss(std::string_view reason, bool by_application = true) {
    return {{"Reason", "ExecutorLostFailure"},
            {"Exit Caused By App", by_application},
            {"Loss Reason", reason}};
  }
};

TEST_F(SparkLog, AHealthyJobGetsNoAdviceWhateverItsBriefStagesDid) {
  begin_stage(0, 1);
  add_task("a", 9, 10);
  begin_stage(1, 8);
  add_wave(10, 100);
  add_wave(100, 160);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_EQ(stage_id(), 1);
  EXPECT_DOUBLE_EQ(use().busy_share, 1);
  EXPECT_THAT(found_.remedies, IsEmpty());
  EXPECT_FALSE(verdict().partitions);
  EXPECT_FALSE(found_.predicted_gain);
}

TEST_F(SparkLog, ALastWaveIsMeasuredInSlotsAndInGpus) {
  begin_stage(0, 5);
  add_wave(0, 100);
  add_task("a", 100, 200);
  EXPECT_THAT(kinds(), ElementsAre("last_wave"));
  EXPECT_DOUBLE_EQ(use().idle_tail_share, 300.0 / 800);
  EXPECT_DOUBLE_EQ(use().idle_gpu_tail_share, 100.0 / 400);
  EXPECT_EQ(verdict().partitions.value_or(Arrangement()).count, 8);
}

TEST_F(SparkLog, EvenRowsCanBeSkewedInTime) {
  begin_stage(0, 4);
  for (const char* executor : {"a", "a", "b"}) add_task(executor, 0, 60);
  add_task("b", 0, 600);
  EXPECT_THAT(kinds(), ElementsAre("skew"));
  EXPECT_EQ(verdict().partitions.value_or(Arrangement()).action, Arrangement::Action::kRepartition);
}

TEST_F(SparkLog, UnevenRowsThatTakeEvenTimesAreLeftAlone) {
  begin_stage(0, 4);
  for (const char* executor : {"a", "a", "b"}) add_task(executor, 0, 60);
  add_task("b", 0, 62, {}, 50'000);
  EXPECT_THAT(kinds(), IsEmpty());
}

TEST_F(SparkLog, AnExecutorThatWasTakenBackIsNeitherCountedTwiceNorBlamedOnMemory) {
  begin_stage(0, 4);
  add_task("b", 0, 5, executor_loss("Container preempted. Exit status: 137", false));
  add("ExecutorRemoved", {{"Executor ID", "b"}, {"Timestamp", time_at(5)}});
  add_executor("c", 5);
  for (const char* executor : {"a", "a", "c", "c"}) add_task(executor, 5, 100);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_EQ(use().slots, 4);
}

TEST_F(SparkLog, AHeapThatRanOutIsDoubled) {
  begin_stage(0, 4);
  add_task("a", 0, 1, executor_loss("Command exited with code 52"));
  add_wave(1, 100);
  EXPECT_THAT(kinds(), ElementsAre("heap_memory"));
  EXPECT_EQ(remedy("spark.executor.memory"), "16384m");
  EXPECT_EQ(remedy("spark.task.resource.gpu.amount"), "");
}

TEST_F(SparkLog, AContainerOverItsLimitGetsMoreOverheadAndFewerTasks) {
  begin_stage(0, 4);
  add_task("a", 0, 1, executor_loss("Container killed by YARN for exceeding memory limits."));
  add_wave(1, 100);
  EXPECT_THAT(kinds(), ElementsAre("host_memory"));
  EXPECT_EQ(remedy("spark.executor.memoryOverhead"), "8192m");
  EXPECT_EQ(remedy("spark.task.resource.gpu.amount"), "1");
}

}  // namespace
}  // namespace stoker::cluster
