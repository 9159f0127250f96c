// The verdict on a run is read back here as a user would check it: against the figures it quotes.

#include "stoker/report/run_verdict.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "stoker/job/telemetry/time_shares.h"

namespace stoker::report {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

JobStats run_with_shares(const PerStage<double>& seconds) {
  JobStats run;
  for (const Stage stage : kStages) {
    run.metrics.stages[stage] = {.busy_seconds = seconds[stage],
                                 .limiting_seconds = seconds[stage]};
    run.metrics.seconds += seconds[stage];
  }
  run.run_seconds = run.metrics.seconds;
  return run;
}

/// The percentage that `summary` gives for a stage, or -1.
int quoted_percent(const std::string& summary, Stage stage) {
  for (const char* between : {" stage took ", " "}) {
    const std::string before = std::string(name_of(stage)) + between;
    const size_t at = summary.find(before);
    if (at != std::string::npos && std::isdigit(summary[at + before.size()]) != 0) {
      return std::stoi(summary.substr(at + before.size()));
    }
  }
  return -1;
}

TEST(RunVerdict, DoesNotTakePackingForTheModel) {
  const RunVerdict verdict = run_verdict(run_with_shares({{6, 23, 22, 3, 4, 42}}));
  EXPECT_EQ(verdict.headline, "No single bottleneck");
  EXPECT_THAT(verdict.summary,
              StartsWith("The write stage took 42% of the time, prepare 23% and pack 22%. The rest "
                         "went to read 6%, finish 4%, model 3%."));
}

TEST(RunVerdict, NamesASecondPartOnlyIfItIsCloseOrTheFirstHasNoMajority) {
  const auto headline = [](const PerStage<double>& seconds) {
    return run_verdict(run_with_shares(seconds)).headline;
  };
  EXPECT_EQ(headline({{2, 3, 1, 90, 1, 3}}), "Limited by the model");
  EXPECT_EQ(headline({{62, 0, 0, 36, 0, 2}}), "Limited by the input");
  EXPECT_EQ(headline({{35, 40, 0, 20, 0, 5}}), "Limited by the input");
  EXPECT_EQ(headline({{47, 0, 0, 53, 0, 0}}), "Limited by the model and the input");
  EXPECT_EQ(headline({{10, 10, 0, 30, 5, 45}}), "Limited by the output and the model");
}

TEST(RunVerdict, NamesTheModelsThatAreTrivial) {
  JobStats run = run_with_shares({{1, 1, 1, 9, 1, 1}});
  run.settings.models.resize(2);
  run.settings.models[1].options.name = "mood";
  EXPECT_THAT(run_verdict(run).summary, Not(HasSubstr("--trivial")));
  run.settings.models[1].options.trivial = true;
  EXPECT_THAT(run_verdict(run).summary, HasSubstr("random results for mood."));
  run.settings.models[0].options.trivial = true;
  EXPECT_THAT(run_verdict(run).summary, HasSubstr("random results."));
}

TEST(RunVerdict, NeverContradictsItsFigures) {
  const std::map<std::string, std::vector<Stage>> parts = {
      {"the input", {Stage::kRead, Stage::kPrepare}},
      {"batching", {Stage::kPack}},
      {"the model", {Stage::kModel}},
      {"the output", {Stage::kFinish, Stage::kWrite}}};
  std::mt19937 random(15);
  std::set<std::string> headlines;
  for (int round = 0; round < 2000; ++round) {
    PerStage<double> seconds;
    for (double& each : seconds.values) {
      each = std::pow(std::uniform_real_distribution(0.01, 1.0)(random), 1 + round % 8);
    }
    const JobStats run = run_with_shares(seconds);
    const auto [headline, summary] = run_verdict(run);
    SCOPED_TRACE(headline);
    SCOPED_TRACE(summary);
    headlines.insert(headline);

    int named_total = 0;
    int least_named = 100;
    int most_unnamed = 0;
    for (const auto& [part, stages] : parts) {
      int total = 0;
      int largest = 0;
      for (const Stage stage : stages) {
        const int percent = std::max(quoted_percent(summary, stage), 0);
        ASSERT_NEAR(percent, 100 * seconds[stage] / run.run_seconds, 0.501);
        total += percent;
        largest = std::max(largest, percent);
      }
      if (headline.find(part) == std::string::npos) {
        most_unnamed = std::max(most_unnamed, largest);
      } else {
        named_total += total;
        least_named = std::min(least_named, largest);
      }
    }
    if (headline == "No single bottleneck") {
      ASSERT_LE(most_unnamed, 50);
    } else {
      ASSERT_GT(named_total, 50);
      ASSERT_GT(least_named, most_unnamed);
    }
    ASSERT_EQ(summary.find("would gain little") != std::string::npos,
              quoted_percent(summary, Stage::kModel) >= 90);
  }
  EXPECT_GT(headlines.size(), 10);
}

TEST(RunVerdict, SaysWhenTheModelsShareIsNotTheDevicesWork) {
  JobStats run = run_with_shares({{0, 0, 0, 10, 0, 0}});
  run.settings.limits.threads = 4;
  EXPECT_THAT(run_verdict(run).summary, HasSubstr("The model had 1 lane for 4 threads"));
  EXPECT_THAT(run_verdict(run).summary, Not(HasSubstr("idle")));
  run.settings.models[0].backend.lanes = 4;
  EXPECT_THAT(run_verdict(run).summary, HasSubstr("includes 75% of the time in which lanes were"));
  run.devices.emplace_back().latest.busy_seconds = 4;
  EXPECT_THAT(run_verdict(run).summary, HasSubstr("The GPU computed batches for 40% of the run."));
}

TEST(CpuShortfall, IsOfBusyTimeThatNeededACore) {
  JobStats run = run_with_shares({{0, 2, 0, 8, 0, 0}});
  EXPECT_EQ(cpu_shortfall(run), std::nullopt);
  run.cpu_seconds = 9;
  EXPECT_EQ(cpu_shortfall(run), std::nullopt);
  run.cpu_seconds = 4;
  EXPECT_THAT(cpu_shortfall(run).value_or(""),
              HasSubstr("busy for 10.0 s in all, but used only 4.0 s of CPU time (40%): other"));
  run.settings.models[0].backend.floats.reset();
  EXPECT_THAT(cpu_shortfall(run).value_or(""), HasSubstr("your model was waiting"));
  run.settings.models[0].backend.cores_per_lane = 0;
  EXPECT_EQ(cpu_shortfall(run), std::nullopt);
}

}  // namespace
}  // namespace stoker::report
