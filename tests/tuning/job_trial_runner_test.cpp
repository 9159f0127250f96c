// Real trials. What they assert of time is a least duration, which a busy machine only lengthens.

#include "stoker/tuning/profiling/job_trial_runner.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include <gmock/gmock.h>

#include "stoker/base/blocking.h"
#include "stoker/job/job.h"
#include "stoker/tuning/profiling/multiply_adds.h"
#include "stoker/tuning/profiling/replay.h"
#include "support/error_matchers.h"
#include "support/random_transformer.h"
#include "support/tiny_model.h"
#include "support/watched_storage.h"

namespace stoker::tuning {
namespace {

class RealTrials : public testing::Test {
 protected:
  RealTrials() {
    options.model = test::TinyModel::embedder().write(folder);
    options.input = {folder.path() / "in"};
    options.column = "text";
    options.threads = 2;
    options.reuse = false;
    options.max_partition_bytes = kRowsInFile * 30;
  }

  /// A row has two tokens more than letters, and always 30 bytes.
  void write_file(int index, int letters) const {
    std::string rows;
    for (int row = 0; row < kRowsInFile; ++row) {
      rows += fmt::format("{{\"text\":\"{:<18}\"}}\n", std::string(letters, 'a'));
    }
    folder.write(fmt::format("in/{:03}.jsonl", index), rows);
  }

  std::unique_ptr<TrialRunner> open() {
    return open_trial_runner(options, context, /*sampling_seconds=*/1e6);
  }

  void slow_down(const std::string& slow_operation) const {
    storage->watch = [slow_operation](std::string_view operation, const std::string&) {
      if (operation != slow_operation) return true;
      const BlockingScope blocking;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      return true;
    };
  }

  static constexpr int64_t kRowsInFile = 50;

  test::TemporaryFolder folder;
  JobOptions options;
  Hooks hooks;
  Cancellation cancellation;
  Notify notify = [](std::string_view) {};
  std::shared_ptr<test::WatchedStorage> storage = std::make_shared<test::WatchedStorage>();
  JobContext context{
      .hooks = hooks, .cancellation = cancellation, .notify = notify, .storage = storage};
};

TEST_F(RealTrials, SampleAllOverTheInput) {
  for (int file = 0; file < 64; ++file) write_file(file, file < 48 ? 2 : 18);
  options.max_length = 12;
  const auto runner = open();
  const InputProfile& input = runner->facts().input;
  EXPECT_EQ(input.files, 64);
  EXPECT_NEAR(input.rows, 64 * kRowsInFile, 1e-6);
  EXPECT_NEAR(input.truncated_share, 0.25, 1e-9);
  EXPECT_NEAR(input.tokens_per_row, 0.75 * 4 + 0.25 * 12, 1e-9);

  // Wherever a trial begins, its rows are as the whole input's.
  for (int round = 0; round < 4; ++round) {
    const Measurement trial = runner->measure({.round = round, .rows = 20});
    EXPECT_EQ(trial.stats.metrics.rows, 20);
    EXPECT_EQ(trial.stats.metrics.tokens, 120);
  }
  EXPECT_EQ(runner->measure({.round = 1, .rows = 1e9}).stats.metrics.rows, 64 * kRowsInFile);
}

TEST_F(RealTrials, HaveTheInputsSharesOfRepeatsAndNulls) {
  // 100 texts, and only then their repeats, so that the first rows show none.
  std::string rows;
  for (int row = 0; row < 1000; ++row) {
    rows += row < 800 ? fmt::format("{{\"text\":\"a {}\"}}\n", row % 100) : "{\"text\":null}\n";
  }
  folder.write("in/0.jsonl", rows);
  options.reuse.reset();
  const auto runner = open();
  EXPECT_DOUBLE_EQ(runner->facts().input.reused_share, 0.7);
  EXPECT_DOUBLE_EQ(runner->facts().input.null_share, 0.2);

  const Metrics trial = runner->measure({.rows = 500}).stats.metrics;
  EXPECT_EQ(trial.rows - trial.reused_rows - trial.null_rows, 50);
  EXPECT_NEAR(trial.null_rows, 100, 30);
}

TEST_F(RealTrials, GiveEachModelItsOwnColumnsLengthsAndRepeats) {
  std::string rows;
  for (int row = 0; row < 1000; ++row) {
    rows += fmt::format("{{\"text\":\"{}\",\"kind\":\"{}\"}}\n", std::string(8, 'a'),
                        std::string(1 + row % 10, 'a'));
  }
  folder.write("in/0.jsonl", rows);
  const std::string model = std::exchange(options.model, "");
  options.keep = {"text", "kind"};  // JSON input would carry `_extra` as well.
  options.models = {{"whole", model},
                    {"cut", model, {{"max_length", int64_t{6}}}},
                    {"kind", model, {{"column", "kind"}, {"reuse", true}}}};
  const auto runner = open();
  const JobFacts& facts = runner->facts();
  EXPECT_DOUBLE_EQ(facts.models[1].input.truncated_share, 1);
  EXPECT_DOUBLE_EQ(facts.models[2].input.reused_share, 0.99);
  EXPECT_EQ(facts.input.reused_share, 0);
  EXPECT_NEAR(facts.input.tokens_per_row, 10 + 6 + 7.5, 0.1);
  EXPECT_FALSE(facts.carries_other_columns);

  const Metrics job = runner->measure({.rows = 500, .records = true}).stats.metrics;
  EXPECT_EQ(job.models[0].tokens, 500 * 10);
  EXPECT_EQ(job.models[1].tokens, 500 * 6);
  EXPECT_EQ(job.models[2].reused_rows, 495);
  const Metrics trivial = runner->measure({.kind = TrialKind::kTrivial, .rows = 500}).stats.metrics;
  EXPECT_EQ(trivial.tokens, job.tokens);

  // With no time to repeat them, each model runs its recorded batches once.
  const Measurement alone = runner->measure({.kind = TrialKind::kModelAlone, .most_seconds = 0});
  EXPECT_EQ(alone.stats.metrics.tokens, job.tokens);
}

TEST_F(RealTrials, GoOnBesideAModelWhoseColumnIsAllNull) {
  std::string rows = "text,title\n";
  for (int row = 0; row < 100; ++row) rows += "aaaa,\n";
  folder.write("in/0.csv", rows);
  const std::string model = std::exchange(options.model, "");
  options.models = {{"idle", model, {{"column", "title"}}}, {"busy", model}};
  const auto runner = open();
  EXPECT_FALSE(runner->facts().models[0].has_work);
  EXPECT_DOUBLE_EQ(runner->facts().models[0].input.null_share, 1);

  const Measurement job = runner->measure({.rows = 20, .records = true});
  EXPECT_EQ(job.stats.metrics.models[0].null_rows, 20);
  EXPECT_NEAR(job.row_weight, 1, 0.1);
  const Measurement alone = runner->measure({.kind = TrialKind::kModelAlone, .most_seconds = 0});
  EXPECT_EQ(alone.stats.metrics.tokens, 20 * 6);
}

TEST_F(RealTrials, RunAloneAModelThatTheRecordingTrialPassedBy) {
  // More rows than a sample holds, so the trial takes the input's first ones.
  std::string rows = "text,title\n";
  for (int row = 0; row < 20'000; ++row) rows += row < 19'000 ? "a,\n" : "a,a\n";
  folder.write("in/0.csv", rows);
  options.max_partition_bytes.reset();
  options.trivial = true;
  const std::string model = std::exchange(options.model, "");
  options.models = {{"every", model}, {"late", model, {{"column", "title"}}}};
  const auto runner = open();
  const Metrics job = runner->measure({.rows = 18'000, .records = true}).stats.metrics;
  ASSERT_EQ(job.models[1].tokens, 0);

  const Measurement alone = runner->measure({.kind = TrialKind::kModelAlone, .most_seconds = 0});
  EXPECT_GT(alone.stats.metrics.tokens, job.tokens);
}

TEST_F(RealTrials, CountOnlyTheRowsThatARunWouldWrite) {
  for (int file = 0; file < 5; ++file) write_file(file, 5);
  options.output = folder.path() / "out/";
  options.part_rows = 7;
  const auto run = [&] { return run_job(options, {hooks, cancellation, [](std::string_view) {}}); };

  options.shard = Shard{1, 3};
  const InputProfile of_shard = open()->facts().input;
  const int64_t written = run().metrics.rows;
  EXPECT_EQ(of_shard.rows, written);
  EXPECT_THAT(open()->facts().input.output_remark, testing::HasSubstr("nothing to do"));

  options.shard.reset();
  const InputProfile rest = open()->facts().input;
  EXPECT_EQ(rest.resumed_rows, written);
  EXPECT_EQ(rest.rows, run().metrics.rows);

  options.max_length = 12;
  const InputProfile other = open()->facts().input;
  EXPECT_THAT(other.output_remark, testing::HasSubstr("a different job"));
  EXPECT_EQ(other.rows, 5 * kRowsInFile);
}

TEST_F(RealTrials, WriteWhereTheJobWouldButPublishNothing) {
  for (int file = 0; file < 3; ++file) write_file(file, 5);
  std::atomic<int> writes = 0;
  storage->watch = [&](std::string_view operation, const std::string& path) {
    writes += operation == "write" && folder_of(path) == folder.path();
    return operation != "publish" && operation != "make_folder" && operation != "remove";
  };
  for (const char* output : {"new/folder/", "a.parquet", "a.arrow", "a.csv", "new/a.jsonl"}) {
    options.output = folder.path() / output;
    writes = 0;
    EXPECT_EQ(open()->measure({.rows = 120}).stats.metrics.rows, 120);
    EXPECT_GT(writes, 0) << output;
    EXPECT_EQ(storage->list(folder.path()).size(), 2) << output;
  }
}

TEST_F(RealTrials, ChargeSlowStorageToTheStageThatWaitsForIt) {
  for (int file = 0; file < 8; ++file) write_file(file, 5);
  options.output = folder.path() / "out/";
  const auto runner = open();
  const TrialPlan whole{.kind = TrialKind::kTrivial, .rows = 1e9};
  slow_down("open");
  EXPECT_GE(runner->measure(whole).stats.metrics.stages[Stage::kRead].storage_seconds, 0.079);
  slow_down("create");
  EXPECT_GE(runner->measure(whole).stats.metrics.stages[Stage::kWrite].storage_seconds, 0.079);
}

TEST_F(RealTrials, TakeChangesAndOutliveThoseThatFail) {
  write_file(0, 18);
  const auto runner = open();
  const Measurement small =
      runner->measure({.changes = {{"lanes", 1}, {"batch_tokens", 40}}, .rows = 50});
  EXPECT_EQ(small.stats.main_backend().lanes, 1);
  EXPECT_EQ(small.stats.metrics.model_batches, 25);
  EXPECT_EQ(runner->measure({.changes = {{"max_length", 10}}, .rows = 50}).stats.metrics.tokens,
            500);
  EXPECT_THAT(runner->measure({.changes = {{"max_length", 9999}}, .rows = 50}).failure,
              testing::HasSubstr("--max-length"));

  EXPECT_EQ(runner->measure({.rows = 50, .records = true}).stats.metrics.tokens, 1000);
  const Measurement alone = runner->measure({.kind = TrialKind::kModelAlone, .most_seconds = 0.01});
  EXPECT_GE(alone.stats.metrics.seconds, 0.01);
  EXPECT_EQ(alone.stats.metrics.tokens, 20 * alone.stats.metrics.rows);
  EXPECT_GT(alone.multiply_adds, 0);
}

TEST_F(RealTrials, AreCutShortAtTheirTime) {
  for (int file = 0; file < 200; ++file) write_file(file, 5);
  const auto runner = open();
  slow_down("open");  // Four at a time take half a second.
  const Measurement cut =
      runner->measure({.changes = {{"lanes", 1}}, .rows = 1e9, .most_seconds = 0});
  EXPECT_TRUE(cut.cut_short);
  EXPECT_EQ(cut.failure, "");
}

TEST_F(RealTrials, RefuseAnInputWithNothingToMeasure) {
  folder.write("in/0.csv", "text,id\n");
  EXPECT_THAT([&] { open(); }, test::throws<InputError>("no rows"));
  folder.write("in/0.csv", "text,id\n,1\n,2\n");
  EXPECT_THAT([&] { open(); }, test::throws<InputError>("all 2 rows sampled are null"));
}

TEST(MultiplyAdds, AreThoseOfTheTextbookFormula) {
  test::RandomWeights random;
  Transformer transformer =
      random.transformer({.hidden = 8, .heads = 2, .intermediate = 32, .layers = 3});
  transformer.pooling = {Pooling::kMean};
  transformer.head.clear();
  const TokenBatch batch = random.batch(transformer, {5, 7});
  // A layer takes 12 n h² + 2 n² h for a sequence of n tokens, where F is 4h.
  const double layer = 12 * 12 * 64 + 2 * (25 + 49) * 8;
  EXPECT_EQ(count_multiply_adds(transformer, batch), 3 * layer);

  transformer.pooling = {Pooling::kCls};
  EXPECT_EQ(count_multiply_adds(transformer, batch),
            2 * layer + 2 * 12 * 64 + 10 * 2 * 64 + 2 * 12 * 8);

  // A causal mask leaves n (n + 1) / 2 pairs.
  transformer.pooling = {Pooling::kMean};
  for (TransformerLayer& one : transformer.layers) one.attention.mask.causal = true;
  EXPECT_EQ(count_multiply_adds(transformer, batch), 3 * (12 * 12 * 64 + 2 * (15 + 28) * 8));

  // Of two sequences of 5 tokens, the second adds 2, which see 4 and 5 keys.
  transformer.pooling = {Pooling::kLast};
  transformer.embeddings.positions = transformer.embeddings.types = {};
  transformer.layers[0].attention.positions = Rope();
  const TokenBatch alike{.ids = {1, 2, 3, 4, 5, 1, 2, 3, 6, 7}, .types = {}, .offsets = {0, 5, 10}};
  EXPECT_EQ(count_multiply_adds(transformer, alike),
            2 * (12 * 7 * 64 + 2 * (15 + 9) * 8) + 2 * 7 * 64 + 10 * 2 * 64 + 2 * (5 + 5) * 8);
}

}  // namespace
}  // namespace stoker::tuning
