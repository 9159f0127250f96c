// Several models in one run: their rows, their errors, and the lanes and cores that they share.

#include <random>

#include <arrow/json/from_string.h>
#include <gmock/gmock.h>

#include "pipeline/fakes.h"
#include "stoker/pipeline/batch.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

void add_model(Rig& rig, const std::function<void(BackendInfo&)>& change = [](BackendInfo&) {}) {
  change(rig.other_infos.emplace_back(rig.info));
  ++rig.script.models;
}

TEST(Branches, GiveEachModelsResultsAndErrorsUnderAnyLimits) {
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
    Rig rig;
    rig.script.stream_rows = {up_to(300), 0, up_to(300)};
    rig.script.in_sequence = seed % 2 == 0;
    rig.script.rows_per_read = up_to(40);
    rig.script.input = [period = up_to(400)](int id) { return id % period; };
    rig.script.lengths = [](int id) { return std::vector<int>(id % 3, 1 + id % 9); };
    rig.script.fails = [](int id, Place place) { return id % 11 == static_cast<int>(place); };
    rig.limits.threads = rig.limits.workers = up_to(4);
    rig.limits.prefetch = up_to(3);
    rig.limits.memory_limit = seed % 3 == 0 ? 1 : 1 << up_to(22);
    rig.reuse_bytes = seed % 4 == 0 ? 0 : 1 << (10 + up_to(12));
    rig.options.max_errors = {100, /*is_percentage=*/true};
    for (int more = up_to(3); more > 0; --more) {
      add_model(rig, [&](BackendInfo& info) {
        info.batch_tokens = info.batch_size = up_to(200);
        info.floats = {.width = up_to(5)};
        info.device = std::to_string(up_to(3) - 1);
        info.cores_per_lane = std::min(std::stoi(info.device), rig.limits.threads);
      });
    }
    const Metrics metrics = rig.run();
    const std::vector<WrittenRow> expected = rig.expected();
    ASSERT_TRUE(rig.streams->written() == expected) << "seed " << seed;
    EXPECT_EQ(metrics.failed_rows, std::ranges::count_if(expected, [](const WrittenRow& row) {
                return !row.error.empty();
              }));
    EXPECT_NEAR(metrics.computed_rows, metrics.rows, 1e-6);
    for (int model = 0; model < rig.script.models; ++model) {
      const std::vector<int> batches = rig.backends[model]->batches();
      EXPECT_EQ(metrics.models[model].model_batches, std::ssize(batches));
      EXPECT_EQ(metrics.models[model].tokens, std::accumulate(batches.begin(), batches.end(), 0));
    }
  }
}

TEST(Branches, OnOneDeviceShareItsLanes) {
  Rig rig;
  add_model(rig);
  add_model(rig, [](BackendInfo& info) { info.device = "another"; });
  const std::vector<LaneGroup>& groups = rig.scheduler().groups();
  ASSERT_EQ(groups.size(), 2);
  EXPECT_THAT(groups[0].models, testing::ElementsAre(0, 1));
  EXPECT_THAT(groups[1].models, testing::ElementsAre(2));
}

TEST(Branches, ALaneThatUsesEveryCoreRunsAlone) {
  Rig rig;
  rig.script.stream_rows = {600};
  rig.limits.threads = rig.info.lanes = 3;
  add_model(rig, [](BackendInfo& info) {
    info.lanes = 1;
    info.cores_per_lane = 3;
  });
  Gauge cores;
  rig.script.at = [&](Place place, size_t) {
    if (place != Place::kLane) return;
    const int used = Scheduler::this_thread() == 3 ? 3 : 1;
    cores.add(used);
    nap(0.001);
    cores.add(-used);
  };
  EXPECT_EQ(rig.run().rows, 600);
  EXPECT_EQ(cores.peak(), 3);
}

TEST(Branches, AModelWithLargeBatchesStillGetsFullOnes) {
  Rig rig;
  rig.script.stream_rows = {2000};
  rig.info.lanes = 1;
  add_model(rig, [](BackendInfo& info) { info.batch_tokens = info.batch_size = 2000; });
  rig.run();
  const std::vector<int> batches = rig.backends[1]->batches();
  EXPECT_THAT(std::span(batches).first(3), testing::Each(2000));
}

TEST(Branches, AModelWithLittleToComputeDoesNotHoldBackTheOutput) {
  for (const char* device : {"", "another"}) {
    Rig rig;
    rig.script.stream_rows = {100'000};
    rig.limits.patience_seconds = 0.01;
    rig.limits.memory_limit = int64_t{1} << 40;
    add_model(rig, [&](BackendInfo& info) {
      info.device = device;
      info.batch_tokens = info.batch_size = 1'000'000;  // More than there will ever be.
    });
    rig.script.at = [&](Place place, size_t) {
      if (place == Place::kLane) nap(0.005);
      if (place == Place::kWrite) rig.cancellation.request();
    };
    EXPECT_THROW(rig.run(), Cancelled);
    EXPECT_LT(rig.streams->rows_under_way.peak(), 50'000) << device;
  }
}

TEST(Branches, AFailureNamesItsModel) {
  Rig rig;
  rig.script.stream_rows = {5};
  add_model(rig);
  rig.script.at = [](Place place, size_t) {
    if (place == Place::kPrepare) throw ModelError("broken");
  };
  EXPECT_THAT([&] { rig.run(); }, throws<ModelError>("model m0: broken"));
}

class OutputSchema : public testing::Test {
 protected:
  std::vector<std::string> names(const arrow::FieldVector& carried,
                                 const std::vector<std::string>& models,
                                 const std::string& prefix) const {
    std::vector<Branch> branches;
    branches.reserve(models.size());
    for (const std::string& name : models) branches.push_back({task_, 0, name});
    return make_output_schema(arrow::Schema(carried), branches, prefix)->field_names();
  }

  const Script script_;
  const std::shared_ptr<const Task> task_ = std::make_shared<FakeTask>(script_, 1);
};

TEST_F(OutputSchema, PrefixesEveryAddedColumn) {
  EXPECT_THAT(names({field("sum", arrow::utf8())}, {""}, "m_"),
              testing::ElementsAre("sum", "m_sum", "m_inference_error"));
  EXPECT_THAT(names({}, {"b", "a"}, "m_"),
              testing::ElementsAre("m_b_sum", "m_a_sum", "m_inference_error"));
}

TEST_F(OutputSchema, RefusesAClashInAnyLetterCase) {
  for (const char* name : {"m_sum", "M_Sum", "m_inference_error"}) {
    EXPECT_THAT([&] { names({field(name, arrow::int32())}, {""}, "m_"); },
                throws<UsageError>(name, "--prefix"));
  }
  EXPECT_THAT([&] { names({}, {"a", "A"}, ""); }, throws<UsageError>("two results", "A_sum"));
}

TEST_F(OutputSchema, CarriesAnEarlierJobsErrorsOn) {
  const arrow::FieldVector carried = {field("inference_error", arrow::large_utf8())};
  EXPECT_THAT(names(carried, {""}, "m_"),
              testing::ElementsAre("inference_error", "m_sum", "m_inference_error"));

  RunOptions options{.branches = {{task_, 0, "b"}}, .output_schema = {}};
  options.output_schema = make_output_schema(arrow::Schema(carried), options.branches, "");
  Batch batch;
  batch.rows = 5;
  const auto earlier =
      arrow::json::ArrayFromJSONString(arrow::large_utf8(), R"([null, "a: x", "a: x", "", null])");
  batch.input.carried = arrow::RecordBatch::Make(arrow::schema(carried), 5, {*earlier});
  batch.branches.push_back(
      {.results = {{int32_column({0, 0, 0, 0, 0})}, {{2, "y"}, {4, "z"}}, {}, {}}});
  join_branches(batch, options);

  EXPECT_THAT(batch.output->schema()->field_names(),
              testing::ElementsAre("b_sum", "inference_error"));
  const auto joined = arrow::json::ArrayFromJSONString(
      arrow::utf8(), R"([null, "a: x", "a: x; b: y", null, "b: z"])");
  EXPECT_TRUE(batch.output->column(1)->Equals(*joined)) << batch.output->ToString();
  EXPECT_EQ(batch.counts.failed_rows, 2);
}

}  // namespace
}  // namespace stoker::test
