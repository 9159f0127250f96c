#include "stoker/backend/external/function_backend.h"

#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <gmock/gmock.h>

#include "support/error_matchers.h"

namespace stoker::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// A back end whose function gives back its one column, unless `check` throws.
class EchoFunction : public testing::Test {
 protected:
  EchoFunction() {
    Function function;
    function.devices = {"cpu"};
    function.open_lane = [](int, int, int) {};
    function.call = [this](int, const std::shared_ptr<arrow::RecordBatch>& inputs, int) {
      const auto& numbers = static_cast<const arrow::Int64Array&>(*inputs->column(0));
      sizes_.push_back(numbers.length());
      check_(numbers.Value(0), numbers.length());
      return NamedColumns{{"y", inputs->column(0)}};
    };
    const auto columns = std::make_shared<FunctionColumns>(std::vector<std::string>());
    backend_ =
        make_function_backend(function, columns, std::nullopt, std::nullopt, BackendOptions());
  }

  /// Runs the numbers below `rows`, checks that each result is its row's, and gives the errors.
  std::vector<std::pair<int, std::string>> errors_of(int rows, bool blames_rows) {
    std::vector<int64_t> numbers(rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    const ModelBatch batch = checked_batch(
        {{"x", std::make_shared<arrow::Int64Array>(rows, arrow::Buffer::FromVector(numbers))}},
        rows, "the test");

    sizes_.clear();

    std::vector<SequenceResult> results(rows);
    backend_->open_lane(0)->run(batch, SequenceResults{results, blames_rows}, Cancellation());
    std::vector<std::pair<int, std::string>> errors;
    for (int row = 0; row < rows; ++row) {
      const SequenceResult& result = results.at(row);
      if (result.columns) {
        EXPECT_EQ(result.columns->column_data(0)->GetValues<int64_t>(1)[result.row], row);
      } else {
        errors.emplace_back(row, result.error);
      }
    }
    return errors;
  }

  void fail_at(int64_t row, bool is_out_of_memory) {
    check_ = [=](int64_t first, int64_t count) {
      if (first > row || row >= first + count) return;
      throw FunctionFailure("guilty", "", is_out_of_memory);
    };
  }

  std::function<void(int64_t first, int64_t count)> check_;
  std::vector<int64_t> sizes_;
  std::shared_ptr<const Backend> backend_;
};

TEST_F(EchoFunction, OutOfMemoryHalvesThisBatchAndTheNext) {
  check_ = [](int64_t, int64_t count) {
    if (count > 5) throw FunctionFailure("full", "", /*is_out_of_memory=*/true);
  };
  EXPECT_THAT(errors_of(16, false), ElementsAre());
  EXPECT_THAT(sizes_, ElementsAre(16, 8, 4, 4, 8, 4, 4));
  EXPECT_THAT(errors_of(15, false), ElementsAre());
  EXPECT_THAT(sizes_, ElementsAre(3, 4, 4, 4));
}

TEST_F(EchoFunction, ARowThatFitsNoMemoryIsNoReasonForSmallBatches) {
  fail_at(5, /*is_out_of_memory=*/true);
  EXPECT_THAT([&] { errors_of(8, false); }, throws<DeviceError>("single row", "guilty"));
  EXPECT_THAT(errors_of(8, true), ElementsAre(Pair(5, "guilty")));
  EXPECT_THAT(errors_of(5, true), ElementsAre());
  EXPECT_THAT(sizes_, ElementsAre(5));
}

TEST_F(EchoFunction, AnotherFailureIsThrownAtOnce) {
  fail_at(5, /*is_out_of_memory=*/false);
  EXPECT_THAT([&] { errors_of(8, false); }, throws<FunctionFailure>("guilty"));
  EXPECT_THAT(sizes_, ElementsAre(8));
}

TEST_F(EchoFunction, AFailureIsNarrowedToItsRowInFewCalls) {
  for (int row = 0; row < 61; ++row) {
    fail_at(row, /*is_out_of_memory=*/false);
    EXPECT_THAT(errors_of(61, true), ElementsAre(Pair(row, "guilty")));
    EXPECT_LE(sizes_.size(), 1U + 2 * 6);
  }
}

TEST_F(EchoFunction, NarrowingHeedsCancellation) {
  Cancellation cancellation;
  const CancellationScope scope(cancellation);
  check_ = [&](int64_t, int64_t) {
    cancellation.request();
    throw FunctionFailure("guilty", "", /*is_out_of_memory=*/false);
  };
  EXPECT_THROW(errors_of(8, true), Cancelled);
  EXPECT_THAT(sizes_, ElementsAre(8));
}

TEST(FunctionLanes, ShareTheCoresEvenly) {
  const auto opened = [](std::vector<std::string> devices, int most_lanes, int threads) {
    std::vector<std::pair<int, int>> devices_and_threads;
    Function function;
    function.devices = std::move(devices);
    function.most_lanes = most_lanes;
    function.open_lane = [&](int, int device, int share) {
      devices_and_threads.emplace_back(device, share);
    };
    BackendOptions options;
    options.threads = threads;
    const auto backend =
        make_function_backend(function, nullptr, std::nullopt, std::nullopt, options);
    for (int lane = 0; lane < backend->info().lanes; ++lane) backend->open_lane(lane);
    return devices_and_threads;
  };
  EXPECT_THAT(opened({"cpu"}, 1, 6), ElementsAre(Pair(0, 6)));
  EXPECT_THAT(opened({"cpu"}, 4, 2), ElementsAre(Pair(0, 1), Pair(0, 1)));
  EXPECT_THAT(opened({"cpu"}, 4, 6), ElementsAre(Pair(0, 2), Pair(0, 2), Pair(0, 2)));
  EXPECT_THAT(opened({"cuda:0", "cuda:1"}, 4, 6),
              ElementsAre(Pair(0, 1), Pair(1, 1), Pair(0, 1), Pair(1, 1)));
}

}  // namespace
}  // namespace stoker::test
