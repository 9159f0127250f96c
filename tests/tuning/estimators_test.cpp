// What the doctor and the tuner project by. Time is made up here, so nothing depends on the
// machine.

#include <functional>
#include <numeric>
#include <random>
#include <set>

#include <arrow/array/array_primitive.h>
#include <arrow/type.h>
#include <gmock/gmock.h>

#include "stoker/base/sizes.h"
#include "stoker/pipeline/reuse.h"
#include "stoker/tuning/profiling/cpu_meter.h"
#include "stoker/tuning/profiling/input_sample.h"
#include "stoker/tuning/profiling/replay.h"
#include "support/temporary_folder.h"

namespace stoker::tuning {
namespace {

std::shared_ptr<arrow::Array> column_of_numbers(std::vector<int64_t> numbers) {
  const int64_t count = std::ssize(numbers);
  return std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(numbers)));
}

/// Equal partitions of one column of numbers. Reading a row takes a second.
class NumberTable final : public InputTable {
 public:
  NumberTable(size_t partitions, int64_t rows_in_each, std::function<int64_t(int64_t)> number_at)
      : rows_in_each_(rows_in_each),
        number_at_(std::move(number_at)),
        bytes_(partitions, 8 * rows_in_each) {}

  /// As in Parquet: the rows are counted beforehand, and a zero takes next to no room.
  void compress_zeros() {
    is_compressed_ = true;
    std::ranges::fill(bytes_, 0);
    for (int64_t row = 0; row < std::ssize(bytes_) * rows_in_each_; ++row) {
      bytes_[row / rows_in_each_] += bytes_of(number_at_(row));
    }
  }

  InputScan scan(CacheLimits cache, double seconds) const {
    PendingWork work{.partitions = {}, .part_rows = 50'000};
    for (const PartitionShare& share : shares_of(bytes_, {})) {
      work.partitions.push_back({share, {}, work.part_rows});
    }
    rows_read_ = 0;
    return scan_input(*this, 0, work, cache, NullColumns::kAll, seconds,
                      [this] { return rows_read_; });
  }

  const std::vector<InputFile>& files() const override { return files_; }
  std::shared_ptr<arrow::Schema> carried_schema() const override { return nullptr; }
  std::vector<std::string> columns(size_t /*request*/) const override { return {name_}; }
  const std::vector<int64_t>& partition_bytes() const override { return bytes_; }
  std::optional<int64_t> known_rows(size_t /*partition*/) const override {
    return is_compressed_ ? std::optional(rows_in_each_) : std::nullopt;
  }

  std::unique_ptr<RowSource> read(size_t partition, int64_t skip_rows) const override {
    const int64_t first = static_cast<int64_t>(partition) * rows_in_each_;
    return std::make_unique<Source>(*this, first + skip_rows, first + rows_in_each_);
  }

 private:
  struct Source final : RowSource {
    Source(const NumberTable& table, int64_t row, int64_t end) : table(table), row(row), end(end) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t /*max_bytes*/) override {
      std::vector<int64_t> numbers(std::min(max_rows, end - row));
      if (numbers.empty()) return std::nullopt;
      int64_t bytes = 0;
      for (int64_t& number : numbers) {
        number = table.number_at_(row++);
        bytes += table.bytes_of(number);
      }
      table.rows_read_ += static_cast<double>(numbers.size());
      return InputRows{.carried = nullptr,
                       .inputs = {{.columns = {column_of_numbers(numbers)}}},
                       .errors = {},
                       .stored_bytes = bytes};
    }

    const NumberTable& table;
    int64_t row;
    int64_t end;
  };

  int64_t bytes_of(int64_t number) const {
    if (!is_compressed_) return 8;
    return number == 0 ? 1 : 100;
  }

  bool is_compressed_ = false;
  int64_t rows_in_each_;
  std::function<int64_t(int64_t)> number_at_;
  std::vector<int64_t> bytes_;
  std::vector<InputFile> files_;
  std::string name_;
  mutable double rows_read_ = 0;
};

double computed_in(const InputScan& scan) {
  double rows = 0;
  for (const PartitionRows& some : scan.partitions) rows += some.computed();
  return rows;
}

/// One of `count` numbers, always the same for a row.
int64_t drawn_for(int64_t row, int64_t count) {
  uint64_t mixed = (static_cast<uint64_t>(row) + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  return static_cast<int64_t>((mixed ^ (mixed >> 27)) % static_cast<uint64_t>(count));
}

constexpr CacheLimits kAmpleCache{.max_bytes = kGiB, .result_bytes = 8};

TEST(InputScan, CountsTheRepeatsThatTheJobsOwnCacheFinds) {
  constexpr CacheLimits kCache{.max_bytes = 2 * kMiB, .result_bytes = 1024};
  for (const int64_t different : {500, 3000, 20'000}) {
    const NumberTable table(4, 5000, [&](int64_t row) { return drawn_for(row, different); });
    ReuseCache cache(kCache.max_bytes);
    double computed = 0;
    for (size_t partition = 0; partition < 4; ++partition) {
      const auto source = table.read(partition, 0);
      while (const auto rows = source->next(50, kMiB)) {
        const ReusePlan plan = cache.plan(rows->inputs[0].columns);
        const int64_t fresh = 50 - plan.reused_rows();
        RowResults results;
        results.columns = {column_of_numbers(std::vector<int64_t>(fresh * 1024 / 8))};
        if (fresh > 0) cache.keep(plan, results);
        computed += static_cast<double>(fresh);
      }
    }
    EXPECT_NEAR(computed_in(table.scan(kCache, 1e9)) / computed, 1, 0.03) << different;
  }
}

TEST(InputScan, OfAPartEstimatesTheRowsToComputeInTheWhole) {
  const auto estimate = [](size_t partitions, const std::function<int64_t(int64_t)>& number_at) {
    const InputScan scan =
        NumberTable(partitions, 6'400'000 / partitions, number_at).scan(kAmpleCache, 40'000);
    EXPECT_FALSE(scan.is_whole);
    return computed_in(scan);
  };
  for (const size_t partitions : {1, 64}) {
    SCOPED_TRACE(partitions);
    EXPECT_NEAR(estimate(partitions, std::identity()), 6.4e6, 1);
    EXPECT_NEAR(estimate(partitions, [](int64_t row) { return row / 4; }), 1.6e6, 1e4);
    EXPECT_NEAR(estimate(partitions, [](int64_t row) { return drawn_for(row, 2000); }), 2000, 200);
  }
  // Only the last quarter has rows that differ.
  EXPECT_NEAR(estimate(64, [](int64_t row) { return row < 4'800'000 ? 0 : row; }), 1.6e6, 2.4e5);
}

TEST(InputScan, FindsACopyOfTheInputRepeatedOnlyIfTheCacheWouldStillHoldIt) {
  const NumberTable twice(64, 100'000, [](int64_t row) { return row % 3'200'000; });
  // The small cache holds all the rows that are read, but not those between them.
  EXPECT_NEAR(computed_in(twice.scan({.max_bytes = 32 * kMiB, .result_bytes = 8}, 40'000)), 6.4e6,
              1);
  EXPECT_NEAR(computed_in(twice.scan(kAmpleCache, 16 * 2048 - 1)), 3.2e6, 3.2e5);
}

TEST(InputScan, ForgetsNothingOverAJumpIfAllTheDifferentRowsFitTheCache) {
  const NumberTable table(64, 100'000, [](int64_t row) { return drawn_for(row, 2000); });
  EXPECT_NEAR(computed_in(table.scan({.max_bytes = 4 * kMiB, .result_bytes = 8}, 80'000)), 2000,
              200);
}

TEST(InputScan, TellsFromItsRowsAndBytesWhatAnUnreadPartitionHolds) {
  // Of every three partitions, one is all zeros, one begins with zeros, and one has none.
  NumberTable table(60, 10'000, [](int64_t row) { return row % 30'000 < 15'000 ? 0 : row; });
  table.compress_zeros();
  const InputScan scan = table.scan(kAmpleCache, 16'000);
  double rows = 0;
  for (const PartitionRows& some : scan.partitions) rows += some.rows;
  EXPECT_NEAR(rows, 600'000, 1);
  EXPECT_NEAR(computed_in(scan), 300'000, 15'000);
}

TEST(InputScan, ReachesTheEndOfTheInputThoughItHasTimeForOnlyAFewReads) {
  const InputScan scan = NumberTable(64, 10'000, std::identity()).scan({}, 5000);
  EXPECT_GE(std::ranges::max(scan.computed, {}, &SampledRow::partition).partition, 48);
}

TEST(InputScan, SamplesEachPartByItsShareOfTheWhole) {
  const InputScan scan = NumberTable(64, 10'000, std::identity()).scan({}, 40'000);
  double sum = 0;
  const auto picks = pick_evenly(scan.computed, 200, 0.5, /*distinct=*/true);
  for (const SampledRow* row : picks) {
    sum += static_cast<double>(static_cast<const arrow::Int64Array&>(*row->values[0]).Value(0));
  }
  EXPECT_NEAR(sum / 200 / 320'000, 1, 0.05);
}

TEST(EvenPicks, HaveTheMeanOfALongTailAndRepeatNoRow) {
  std::mt19937 random(1);
  std::vector<SampledRow> rows(5000);
  double mean = 0;
  for (SampledRow& row : rows) {
    row.work = std::min(std::lognormal_distribution<>(3, 1)(random), 256.0);
    mean += row.work / 5000;
  }
  std::ranges::sort(rows, {}, &SampledRow::work);
  for (const double offset : {0.1, 0.5, 0.9}) {
    double sum = 0;
    for (const SampledRow* row : pick_evenly(rows, 100, offset, true)) sum += row->work;
    EXPECT_NEAR(sum / 100 / mean, 1, 0.04);
  }
  rows.back().weight = 1e6;
  const auto picks = pick_evenly(rows, 100, 0.5, /*distinct=*/true);
  EXPECT_EQ(std::set(picks.begin(), picks.end()).size(), 100);
}

TEST(RowWeight, CorrectsOnlyTheTimeThatTheDifferenceAnswersFor) {
  Metrics trial;
  trial.seconds = 10;
  trial.stages[Stage::kModel].limiting_seconds = 8;
  // Mean rows would take 8 / 2 seconds to compute, and 2 / 0.5 to read and write.
  EXPECT_DOUBLE_EQ(row_weight(trial, 2, 0.5), 10.0 / (4 + 4));
}

TEST(CpuMeter, ReadsWhatTheKernelCountedMeanwhile) {
  const test::TemporaryFolder root;
  const auto write = [&](int seconds) {
    std::string stat = "cpu  0 0 0 0 0 0 0 0 0 0\n";
    for (int cpu = 0; cpu < 1024; ++cpu) {
      stat += fmt::format("cpu{} {} 0 0 77 0 0 0 0 0 0\n", cpu, 100 * seconds);
    }
    root.write("proc/stat", stat);
    root.write("proc/self/cgroup", "0::/pod/job\n");
    root.write("sys/fs/cgroup/pod/cpu.stat",
               fmt::format("nr_throttled 4\nthrottled_usec {}\n", 2'000'000 * seconds));
    root.write("proc/self/task/7/schedstat", fmt::format("5 {}000000000 9\n", 3 * seconds));
  };
  write(100);
  const CpuMeter meter(root.path());
  write(110);
  root.write("proc/self/task/8/schedstat", "5 1000000000 9\n");
  const CpuUse use = meter.use();
  EXPECT_DOUBLE_EQ(use.waited, 31);
  EXPECT_DOUBLE_EQ(use.throttled, 20);
  EXPECT_GT(use.others, 5);
}

TEST(CpuUse, IsBusyOnlyIfTheJobWasKeptFromACore) {
  EXPECT_DOUBLE_EQ((CpuUse{.elapsed = 1, .own = 1, .waited = 1, .others = 1}).denied_share(), 0.5);
  EXPECT_TRUE((CpuUse{.elapsed = 1, .own = 1.5, .stolen = 0.5}).is_busy());
  EXPECT_TRUE((CpuUse{.elapsed = 1, .own = 1.5, .throttled = 0.5}).is_busy());
  // Others use only the cores that it leaves, or its own threads outnumber the cores.
  EXPECT_FALSE((CpuUse{.elapsed = 1, .own = 1, .waited = 0.01, .others = 7}).is_busy());
  EXPECT_FALSE((CpuUse{.elapsed = 1, .own = 2, .waited = 6, .others = 0.01}).is_busy());
  // It waits for a GPU nearly all the time.
  EXPECT_FALSE((CpuUse{.elapsed = 10, .own = 0.1, .waited = 0.1, .others = 20}).is_busy());
}

TEST(SeveralModels, WeighARowByTheTimeThatEachTakes) {
  // The first model took 6 s for rows that are twice the mean, and the second 1 s for mean rows. So
  // mean rows would have taken 4 s in the place of 7.
  Metrics trial;
  trial.models.resize(3);
  trial.models[0].model_seconds = 6;
  trial.models[1].model_seconds = 1;
  EXPECT_DOUBLE_EQ(combined_weight(trial, std::vector<double>{2, 1, 0}), 7.0 / 4);
  EXPECT_EQ(combined_weight(trial, std::vector<double>{0, 0, 0}), 0);
}

TEST(SeveralModels, AloneTakeTurnsOnOneKindOfDeviceAndOverlapAcrossThem) {
  const auto alone = [](int64_t rows_in_a_second, bool on_cpu) {
    ModelAlone model{{.multiply_adds = 1000.0 * static_cast<double>(rows_in_a_second)}, on_cpu};
    model.measurement.stats.metrics.rows = rows_in_a_second;
    model.measurement.stats.metrics.seconds = 1;
    return model;
  };
  const auto rate_of = [](const Measurement& all) {
    return static_cast<double>(all.stats.metrics.rows) * all.row_weight / all.stats.metrics.seconds;
  };
  const Measurement in_turn = combine_replays(std::vector{alone(300, true), alone(600, true)});
  EXPECT_DOUBLE_EQ(rate_of(in_turn), 200);
  EXPECT_DOUBLE_EQ(in_turn.multiply_adds.value_or(0) / in_turn.stats.metrics.seconds, 2000 * 200);
  EXPECT_DOUBLE_EQ(rate_of(combine_replays(std::vector{alone(300, true), alone(600, false)})), 300);
}

}  // namespace
}  // namespace stoker::tuning
