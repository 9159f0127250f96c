#include "stoker/tuning/analysis/doctor.h"

#include <gmock/gmock.h>

#include "stoker/tuning/analysis/gain.h"
#include "stoker/tuning/analysis/notes.h"
#include "stoker/tuning/analysis/remedies.h"
#include "stoker/tuning/analysis/tuner.h"
#include "tuning/simulated_runner.h"

namespace stoker::tuning {
namespace {

using test::SimulatedJob;
using test::SimulatedRunner;

struct PlantedCase {
  std::string name;
  SimulatedJob job;
  Bottleneck bottleneck;
  Stage stage;
  std::string first_remedy;
};

JobOptions given_as(const Changes& changes) { return changed(JobOptions(), changes); }

std::vector<PlantedCase> planted_cases() {
  using enum Bottleneck;
  return {
      {"SlowStorage", {.read_wait = 4000}, kInput, Stage::kRead, "--workers 16"},
      {"SlowStorageInOnePartition",
       {.partitions = 1, .read_wait = 4000},
       kInput,
       Stage::kRead,
       "--partitions 64 --workers 16"},
      {"HeavyDecoding",
       {.given = given_as({{"threads", 2}}), .prepare = 3000, .model = 200},
       kInput,
       Stage::kPrepare,
       "--threads 8"},
      {"LargeModel",
       {.given = given_as({{"lanes", 2}}), .model = 40'000},
       kModel,
       Stage::kModel,
       "--lanes 8"},
      {"SlowSink",
       {.given = given_as({{"output", "all results.csv"}}), .write = 300},
       kOutput,
       Stage::kWrite,
       "--output 'all results/'"},
      {"StarvedWorker",
       {.given = given_as({{"workers", 1}}), .prepare = 300},
       kInput,
       Stage::kPrepare,
       "--workers 8"},
      {"FastDevice",
       {.given = given_as({{"max_records_per_batch", 1}}), .on_gpu = true, .model = 2},
       kInput,
       Stage::kRead,
       "--max-records-per-batch 2048"},
  };
}

class Planted : public testing::TestWithParam<PlantedCase> {};

TEST_P(Planted, GetsItsVerdictAndARemedyThatGainsWhatWasPredicted) {
  const PlantedCase& planted = GetParam();
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    SimulatedRunner runner(planted.job, seed, /*noise=*/0.02);
    const Diagnosis diagnosis = diagnose(runner, 20);
    EXPECT_EQ(diagnosis.bottleneck, planted.bottleneck);
    EXPECT_EQ(diagnosis.stage, planted.stage);
    EXPECT_TRUE(diagnosis.conclusive);
    EXPECT_LE(diagnosis.seconds, 20.5);
    EXPECT_NEAR(
        diagnosis.projected_seconds * planted.job.rate(planted.job.given) / SimulatedJob::kRows, 1,
        0.15);
    ASSERT_THAT(diagnosis.remedies,
                testing::SizeIs(testing::AllOf(testing::Ge(1), testing::Le(3))));
    const Remedy& first = diagnosis.remedies.front();
    EXPECT_EQ(flags_text(first.changes), planted.first_remedy);
    EXPECT_GE(planted.job.true_gain(first.changes) - 1, (first.gain.factor - 1) / 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Doctor, Planted, testing::ValuesIn(planted_cases()),
                         [](const auto& info) { return info.param.name; });

TEST(Doctor, OffersNothingForAJobThatNothingHelpsHoweverNoisy) {
  // The workers make no difference here, so any gain from them would be noise.
  const SimulatedJob job{.given = given_as({{"workers", 7}, {"prefetch", 31}})};
  for (unsigned seed = 0; seed < 50; ++seed) {
    SimulatedRunner runner(job, seed, /*noise=*/0.08);
    const Diagnosis diagnosis = diagnose(runner, 20);
    EXPECT_EQ(diagnosis.bottleneck, Bottleneck::kModel);
    EXPECT_THAT(diagnosis.remedies, testing::IsEmpty()) << "seed " << seed;
    EXPECT_THAT(diagnosis.summary, testing::HasSubstr("No flag was found to help"));
  }
}

TEST(Doctor, OffersInt8WithItsAgreementAndOnlyIfThatIsEnough) {
  SimulatedRunner close({.int8_cosine = 0.9991}, 1);
  const std::vector<Remedy> remedies = diagnose(close, 20).remedies;
  ASSERT_EQ(remedies.size(), 1);
  EXPECT_EQ(flags_text(remedies[0].changes), "--precision int8");
  EXPECT_EQ(remedies[0].caveat, "results differ from 16 bits, with mean cosine 0.99910 on 40 rows");

  SimulatedRunner far({.int8_cosine = 0.997}, 1);
  const Diagnosis diagnosis = diagnose(far, 20);
  EXPECT_THAT(diagnosis.remedies, testing::IsEmpty());
  EXPECT_THAT(diagnosis.notes, testing::Contains(testing::Field(&Note::kind, "disagrees")));
}

TEST(Doctor, SaysWhyARemedyFailed) {
  const auto is_int8 = [](const JobOptions& asked) { return asked.precision == Precision::kInt8; };
  SimulatedRunner runner(
      {.given = given_as({{"precision", "int16"}}), .int8_cosine = 1, .is_too_large = is_int8}, 1);
  EXPECT_THAT(
      diagnose(runner, 20).notes,
      testing::Contains(testing::Field(&Note::text, "--precision int8 failed: out of memory.")));
}

TEST(Doctor, IsNotMisledByAModelThatIsSlowToWarmUp) {
  const SimulatedJob job{.warming_seconds = 7};
  SimulatedRunner runner(job, 1, /*noise=*/0.01);
  EXPECT_NEAR(diagnose(runner, 20).job_rate / job.rate({}), 1, 0.2);
}

/// A function of 256 rows at a time, whose cost is for each call and for each row.
class FixedCostRunner final : public TrialRunner {
 public:
  FixedCostRunner(double call_seconds, double row_seconds)
      : call_(call_seconds), row_(row_seconds) {
    ModelFacts& model = facts_.models.emplace_back();
    facts_.in_force = model.in_force = model.by_default =
        SimulatedJob().in_force(given_as({{"lanes", 1}, {"batch_size", 256}}));
    model.backend.lanes = model.backend.most_lanes = 1;
    model.backend.batch_size = 256;
    facts_.input.partition_bytes = {kMiB};
    facts_.input.rows = 30'000;
    model.input = facts_.input;
  }

  double seconds_for(double rows) const { return std::ceil(rows / 256) * call_ + rows * row_; }

  const JobFacts& facts() const override { return facts_; }
  double seconds() const override { return now_; }
  std::optional<double> measure_peak() override { return std::nullopt; }
  Measurement measure(const TrialPlan& plan) override {
    Measurement measurement;
    measurement.stats = test::stats_with(facts_.in_force);
    Metrics& metrics = measurement.stats.metrics;
    const double rows = std::round(std::clamp(plan.rows, 1.0, facts_.input.rows));
    metrics.rows = std::llround(rows);
    now_ += metrics.seconds = plan.kind == TrialKind::kTrivial ? 1e-6 * rows : seconds_for(rows);
    metrics.stages[Stage::kModel].limiting_seconds = metrics.seconds;
    return measurement;
  }

 private:
  double call_;
  double row_;
  double now_ = 0;
  JobFacts facts_;
};

TEST(Doctor, ProjectsFromWholeBatchesOrSaysThatItCouldNot) {
  const auto cautions = testing::Contains(testing::Field(&Note::kind, "short_trials"));
  for (const auto& [call, row] : {std::pair(0.2, 0.0), {0.5, 0.0}, {1, 0}, {2, 0}, {0.5, 0.005}}) {
    SCOPED_TRACE(call);
    FixedCostRunner runner(call, row);
    const Diagnosis diagnosis = diagnose(runner, 20);
    EXPECT_NEAR(diagnosis.projected_seconds / runner.seconds_for(30'000), 1, 0.02);
    EXPECT_THAT(diagnosis.notes, testing::Not(cautions));
    EXPECT_LE(diagnosis.seconds, 22);

    FixedCostRunner tuned(call, row);
    EXPECT_NEAR(tune(tuned, 60).projected_seconds / runner.seconds_for(30'000), 1, 0.02);
    FixedCostRunner hurried(call, row);
    EXPECT_THAT(diagnose(hurried, 0.01).notes, cautions);
    EXPECT_THAT(tune(hurried, 0.01).notes, cautions);
  }
  // One batch would take twelve budgets.
  FixedCostRunner slow(0, 1);
  const Diagnosis diagnosis = diagnose(slow, 20);
  EXPECT_LE(diagnosis.seconds, 22);
  EXPECT_THAT(diagnosis.notes, cautions);
}

TEST(Doctor, SaysSoWhenTwoSidesAreLevel) {
  SimulatedRunner runner({.on_gpu = true, .prepare = 80, .model = 10}, 1);
  const Diagnosis diagnosis = diagnose(runner, 20);
  EXPECT_FALSE(diagnosis.conclusive);
  EXPECT_THAT(diagnosis.summary, testing::HasSubstr("within noise"));
}

TEST(Doctor, GivesAVerdictAndNamesWhatItHadNoTimeForIfTheModelIsVerySlow) {
  SimulatedRunner runner({.given = given_as({{"lanes", 1}}), .model = 3e6}, 1);
  const Diagnosis diagnosis = diagnose(runner, 2);
  EXPECT_EQ(diagnosis.bottleneck, Bottleneck::kModel);
  EXPECT_THAT(diagnosis.notes,
              testing::Contains(testing::Field(&Note::text, testing::HasSubstr("try --lanes 8"))));
}

TEST(Verdict, BlamesTheStageThatAJobWaitsForThoughBothHalvesAreQuick) {
  Diagnosis figures;
  figures.job_rate = 100;
  figures.trivial_rate = 5000;
  figures.model_rate = 1000;
  figures.job.metrics.seconds = 1;
  figures.job.metrics.stages[Stage::kModel].limiting_seconds = 0.1;
  figures.job.metrics.stages[Stage::kRead].limiting_seconds = 0.9;
  EXPECT_EQ(find_bottleneck(figures).stage, Stage::kRead);
}

TEST(Ratios, HaveStudentsInterval) {
  Ratios ratios;
  for (const double ratio : {1.1, 1.2, 1.3, 1.25}) ratios.add(ratio);
  // exp(scipy.stats.t.interval(0.99, 3, mean(logs), sem(logs)))
  EXPECT_NEAR(ratios.gain().least, 0.98199, 1e-4);
  EXPECT_NEAR(ratios.gain().most, 1.49144, 1e-4);
}

TEST(Remedies, ThatChangeTheResultsSaySo) {
  JobFacts facts =
      SimulatedRunner({.given = given_as({{"precision", "fp32"}, {"max_length", 256}})}, 1).facts();
  facts.models[0].input.row_tokens = {20, 20, 20, 256};
  std::vector<std::string> caveats;
  for (const Remedy& remedy : propose_remedies(facts, {}, {}, 1)) {
    if (!remedy.caveat.empty())
      caveats.push_back(flags_text(remedy.changes) + ": " + remedy.caveat);
  }
  EXPECT_THAT(caveats, testing::ElementsAre(
                           "--precision auto: results differ slightly",
                           "--max-length 128: it cuts 25% of the rows, whose results change"));
}

TEST(Remedies, LeaveOutWhatTheLengthsMakePointless) {
  const auto flags_for = [](std::vector<int> lengths, double rows) {
    JobFacts facts = SimulatedRunner({.given = given_as({{"max_length", 512}})}, 1).facts();
    if (lengths.front() > 300)
      facts.models[0].backend.floats.reset();  // For which smaller batches are tried too.
    facts.models[0].input.row_tokens = std::move(lengths);
    facts.models[0].input.rows = rows;
    std::vector<std::string> flags;
    for (const Remedy& remedy : propose_remedies(facts, {}, {}, 1)) {
      flags.push_back(flags_text(remedy.changes));
    }
    return flags;
  };
  EXPECT_THAT(flags_for({20, 30, 40}, 1e6), testing::ElementsAre("--batch-tokens 768"));
  // The whole input is one batch.
  EXPECT_THAT(flags_for({20, 30, 40}, 10), testing::IsEmpty());
  // Each row is a batch of its own, at 192 tokens as at 768.
  EXPECT_THAT(flags_for({400, 450, 512}, 1e6), testing::IsEmpty());
}

TEST(Notes, CompareTheLimitOnlyWithTheLengthsThatItAppliesTo) {
  JobFacts facts = SimulatedRunner({.given = given_as({{"output", "out/"}})}, 1).facts();
  facts.models[0].in_force.max_length = 256;
  facts.models[0].input.row_tokens = {380, 390, 403};
  facts.models[0].input.sequences_per_row = 2;
  EXPECT_EQ(notes_on_projection(facts, {}, 100).at(0).text,
            "The sampled rows have 390 tokens at the median, and the longest has 403.");

  facts.models[0].in_force.labels.emplace(20, "label");
  facts.models[0].input.row_tokens = {400, 600, 900};
  facts.models[0].input.sequences_per_row = 20;
  EXPECT_THAT(notes_on_projection(facts, {}, 100).at(0).text,
              testing::HasSubstr(
                  "30 tokens for each of the 20 labels at the median, and the longest has 45, so"));
}

TEST(Notes, TellOfSkewTinyFilesAndTruncationOnlyWhereTheyAre) {
  JobFacts facts = SimulatedRunner({.given = given_as({{"output", "out/"}})}, 1).facts();
  Diagnosis diagnosis;
  diagnosis.projected_seconds = 100;
  EXPECT_THAT(take_notes(facts, diagnosis), testing::IsEmpty());

  facts.input.partition_bytes = {2 * kMiB, kGiB, 3 * kMiB};
  facts.input.files = 5000;
  facts.input.median_file_bytes = 900;
  facts.models[0].input.truncated_share = 0.125;
  facts.models[0].in_force.max_length = 256;
  const auto says = [](const char* text) {
    return testing::Field(&Note::text, testing::HasSubstr(text));
  };
  EXPECT_THAT(
      take_notes(facts, diagnosis),
      testing::ElementsAre(says("GiB and the median 3"), says("5,000 files with a median of 900 B"),
                           says("12% of the rows will be cut at 256 tokens")));
}

/// Two models on the CPU, a and b, with the same settings.
JobFacts two_models(const Changes& given = {}) {
  JobFacts facts = SimulatedRunner({.given = given_as(given), .int8_cosine = 1}, 1).facts();
  facts.given.models = {{"a", "x"}, {"b", "y"}};
  facts.models.resize(2, ModelFacts(facts.models[0]));
  facts.models[0].in_force.name = "a";
  facts.models[1].in_force.name = "b";
  return facts;
}

std::vector<std::string> proposals_for(const JobFacts& facts) {
  std::vector<std::string> texts;
  for (const Remedy& remedy : propose_remedies(facts, {}, {}, 1))
    texts.push_back(flags_text(remedy.changes) + ": " + remedy.reason + "; " + remedy.caveat);
  return texts;
}

auto proposes(const char* pattern) { return testing::Contains(testing::ContainsRegex(pattern)); }

TEST(Remedies, ForSeveralModelsMustReachOneAndNameIt) {
  JobFacts facts = two_models();
  EXPECT_THAT(proposals_for(facts), proposes("--precision int8: .*, for a and b;"));
  facts.models[0].backend.floats.reset();
  EXPECT_THAT(proposals_for(facts), proposes("--precision int8: .*, for b;"));
  facts.models[1].own_options = {"precision"};
  EXPECT_THAT(proposals_for(facts), testing::Not(proposes("--precision")));
}

TEST(Remedies, ForceOnNoModelABatchSizeThatWasDerivedForAnother) {
  JobFacts facts = two_models();
  EXPECT_THAT(proposals_for(facts), proposes("--batch-tokens 768"));
  facts.models[1].in_force.batch_tokens = 4096;
  EXPECT_THAT(proposals_for(facts), testing::Not(proposes("--batch")));
  facts.models[0].own_options = {"batch_tokens"};
  facts.models[1].by_default.batch_tokens = 4096;
  EXPECT_THAT(proposals_for(facts), proposes("--batch-tokens 8192"));

  facts = two_models({{"batch_tokens", 32}});
  facts.models[0].by_default.batch_tokens = 4096;
  EXPECT_EQ(flags_text(to_defaults(facts)), "--batch-tokens 384");
  facts.given.batch_tokens = 1000;
  EXPECT_EQ(flags_text(to_defaults(facts)), "");
}

TEST(Remedies, CutTextsByTheWholeJobsTokensAndRaiseNoModelsLimit) {
  JobFacts facts = two_models();
  for (ModelFacts& model : facts.models) model.in_force.max_length = 256;
  facts.models[0].input.row_tokens = {20, 20, 20, 20};
  facts.models[0].input.tokens_per_row = 20;
  facts.models[1].input.row_tokens = {20, 20, 24, 256};
  facts.models[1].input.tokens_per_row = 80;
  EXPECT_THAT(proposals_for(facts),
              proposes("128: it leaves out 32% of the tokens; it cuts 25% of the rows for b,"));
  facts.models[0].in_force.max_length = 64;
  EXPECT_THAT(proposals_for(facts), testing::Not(proposes("--max-length")));
}

TEST(Notes, NameTheirModel) {
  JobFacts facts = two_models({{"output", "out/"}, {"max_length", 64}});
  facts.models[1].input.truncated_share = 0.25;
  Diagnosis diagnosis;
  diagnosis.projected_seconds = 100;
  EXPECT_THAT(take_notes(facts, diagnosis),
              testing::ElementsAre(testing::Field(
                  &Note::text, "Model b: about 25% of the rows will be cut at 64 tokens.")));
}

}  // namespace
}  // namespace stoker::tuning
