#include "stoker/tuning/analysis/tuner.h"

#include <set>

#include <gmock/gmock.h>

#include "tuning/simulated_runner.h"

namespace stoker::tuning {
namespace {

test::SimulatedJob badly_set(test::SimulatedJob job) {
  job.given = changed(job.given, {{"lanes", 1},
                                  {"workers", 1},
                                  {"prefetch", 1},
                                  {"batch_tokens", 32},
                                  {"batch_size", 1},
                                  {"max_records_per_batch", 2}});
  return job;
}

/// The best gain over a grid of every tunable option.
double best_of_grid(const test::SimulatedJob& job) {
  double best = 0;
  for (const int lanes : {1, 2, 3, 4, 6, 8}) {
    for (int tokens = 48; tokens <= 6144; tokens *= 2) {
      for (const int workers : {1, 8, 32}) {
        JobOptions options;
        options.lanes = lanes;
        options.batch_tokens = tokens;
        options.workers = workers;
        if (!job.is_too_large(job.in_force(options))) best = std::max(best, job.rate(options));
      }
    }
  }
  return best / job.rate(job.given);
}

TEST(Tuner, EndsWithinFivePercentOfAGridFromBadSettingsThoughTheDefaultsAreOff) {
  const std::vector<test::SimulatedJob> jobs = {
      badly_set({}),
      badly_set({.best_batch_tokens = 3072}),
      badly_set({.on_gpu = true, .model = 20, .best_batch_tokens = 96}),
      badly_set({.read_wait = 2500}),
  };
  for (const test::SimulatedJob& job : jobs) {
    const double best = best_of_grid(job);
    for (unsigned seed = 0; seed < 10; ++seed) {
      test::SimulatedRunner runner(job, seed, /*noise=*/0.01);
      const Tuning tuning = tune(runner, 60);
      EXPECT_GE(job.true_gain(tuning.changes) / best, 0.95) << seed << flags_text(tuning.changes);
      EXPECT_NEAR(tuning.gain.factor / job.true_gain(tuning.changes), 1, 0.05);
      EXPECT_LE(tuning.seconds, 60.5);
    }
  }
}

TEST(Tuner, ClaimsNoGainWhereThereIsNone) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    test::SimulatedRunner runner({}, seed, /*noise=*/0.08);
    const Tuning tuning = tune(runner, 60);
    EXPECT_EQ(flags_text(tuning.changes), "") << "seed " << seed;
    EXPECT_EQ(tuning.gain.factor, 1);
  }
}

TEST(Tuner, GoesOnPastTrialsThatRunOutOfMemory) {
  const test::SimulatedJob job{
      .best_batch_tokens = 6144,
      .is_too_large = [](const JobOptions& options) { return options.batch_tokens > 1536; }};
  test::SimulatedRunner runner(job, 1, /*noise=*/0.01);
  const Tuning tuning = tune(runner, 60);
  EXPECT_THAT(tuning.changes, testing::Contains(Change{"batch_tokens", 1536}));
  EXPECT_THAT(tuning.trials, testing::Contains(testing::Field(&Trial::failure, "out of memory")));
}

TEST(Tuner, TriesEveryTunableOptionAndNothingElse) {
  test::SimulatedJob job;
  job.given = changed(
      {}, {{"precision", "fp32"}, {"memory_limit", "8MiB"}, {"threads", 4}, {"batch_size", 50}});
  test::SimulatedRunner runner(job, 1);
  std::set<std::string> names;
  for (const Trial& trial : tune(runner, 60).trials) {
    for (const Change& change : trial.changes) names.insert(change.name);
  }
  EXPECT_THAT(names, testing::ElementsAre("batch_size", "batch_tokens", "lanes",
                                          "max_records_per_batch", "prefetch", "workers"));
}

TEST(Tuner, SaysWhenTheBudgetAllowsNoComparison) {
  test::SimulatedRunner runner({.model = 3e7}, 1);
  EXPECT_THAT(tune(runner, 1).summary, testing::HasSubstr("raise --budget"));
}

}  // namespace
}  // namespace stoker::tuning
