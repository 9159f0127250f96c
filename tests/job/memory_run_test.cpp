#include "stoker/job/memory_run.h"

#include <thread>

#include <arrow/array/array_binary.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>
#include <gmock/gmock.h>

#include "support/tiny_model.h"

namespace stoker::test {
namespace {

class MemoryRuns : public testing::Test {
 protected:
  using Delivery = MemoryRun::Delivery;

  MemoryRuns() {
    options_.model = TinyModel::embedder().write(folder_);
    options_.threads = 2;
    options_.trivial = true;
    model_ = std::make_shared<Predictor>(options_, Hooks(), [](std::string_view) {});
  }

  /// The texts are the numbers from `first` on.
  std::shared_ptr<arrow::RecordBatch> numbers(int first, int count) const {
    arrow::StringBuilder texts;
    for (int row = 0; row < count; ++row)
      EXPECT_TRUE(texts.Append(std::to_string(first + row)).ok());
    return arrow::RecordBatch::Make(schema_, count, {texts.Finish().ValueOrDie()});
  }

  /// Takes results to the end, checks that they count up from 0, and gives their number.
  static int count_results(MemoryRun& run) {
    for (int rows = 0;;) {
      while (!run.wait_for_results(std::chrono::milliseconds(100))) {
      }
      const arrow::RecordBatchVector batches = run.take();
      if (batches.empty()) return rows;
      for (const auto& batch : batches) {
        EXPECT_EQ(batch->column(1)->null_count(), 0);
        for (const auto text : static_cast<const arrow::StringArray&>(*batch->column(0))) {
          EXPECT_EQ(text, std::to_string(rows++));
        }
      }
    }
  }

  TemporaryFolder folder_;
  JobOptions options_;
  std::shared_ptr<Predictor> model_;
  std::shared_ptr<arrow::Schema> schema_ = arrow::schema({arrow::field("text", arrow::utf8())});
};

TEST_F(MemoryRuns, KeepTheirRowsInOrderSideBySide) {
  const auto run_with = [this](Delivery delivery, const std::string& prompt) {
    JobOptions options = options_;
    options.prompt = prompt;
    MemoryRun run(model_, options, schema_, 0, delivery);
    const std::jthread feeder([&] {
      for (int first = 0; first < 1000; first += 100) {
        EXPECT_TRUE(run.feed(*numbers(first, 100)) && run.wait_until_drained());
      }
      run.end_input();
    });
    EXPECT_EQ(count_results(run), 1000);
    EXPECT_EQ(run.stats().metrics.tokens, 2890 + 1000 * (2 + std::ssize(prompt)));
  };
  const std::jthread other(run_with, Delivery::kAtEnd, "abc");
  run_with(Delivery::kAsReady, "");
}

TEST_F(MemoryRuns, StopAtAnyPointAndLetGoOfTheModel) {
  for (const int rows : {0, 1, 5000}) {
    MemoryRun run(model_, options_, schema_, 0, Delivery::kAsReady);
    run.feed(*numbers(0, rows));
    if (rows > 1) run.wait_for_results(std::chrono::minutes(1));
    run.stop();
    EXPECT_FALSE(run.feed(*numbers(0, 1)));
    EXPECT_THROW(run.take(), Cancelled);
    EXPECT_EQ(model_.use_count(), 1);
  }
}

}  // namespace
}  // namespace stoker::test
