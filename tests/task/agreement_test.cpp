#include "stoker/task/agreement.h"

#include <array>
#include <functional>

#include <arrow/buffer.h>
#include <arrow/type.h>

#include "stoker/task/result_columns.h"
#include "support/error_matchers.h"

namespace stoker::test {
namespace {

/// Its reference lanes give 0 for every sequence.
class ZerosBackend final : public Backend {
 public:
  ZerosBackend() {
    info_.batch_tokens = 100;
    info_.batch_size = 8;
    info_.floats = FloatLayout{1};
  }

  std::unique_ptr<Lane> open_lane(int) const override { return nullptr; }
  std::unique_ptr<Lane> open_reference_lane() const override { return std::make_unique<Zeros>(); }

 private:
  struct Zeros final : Lane {
    void run(const ModelBatch& input, const ResultSpan& output, const Cancellation&) override {
      const auto& batch = std::get<TokenBatch>(input);
      const auto results = std::get<std::span<float>>(output);
      EXPECT_LE(batch.tokens(), 100);
      std::ranges::fill(results, 0);
    }
  };
};

/// Labels a row by whether its output is 0.
class ZeroOrNotTask final : public Task {
 public:
  arrow::FieldVector result_fields() const override { return {field("prediction", arrow::utf8())}; }
  std::unique_ptr<Preparer> make_preparer(SharedEncoders&) const override { return nullptr; }
  FinishedRows finish(const PreparedRows&, const ModelOutputs& outputs) const override {
    std::vector<std::string_view> labels;
    for (const float value : outputs.floats()->span_as<float>())
      labels.emplace_back(value == 0 ? "zero" : "not");
    return {{string_items(labels)}, {}};
  }
};

/// Shows it batches of 20 rows of 16 tokens, of which those that `differs` picks get another label.
Agreement check_rows(int count, const std::function<bool(int row)>& differs,
                     std::optional<double> minimum = {}) {
  AgreementCheck check(std::make_shared<ZerosBackend>(), minimum);
  const ZeroOrNotTask task;
  for (int row = 0; row < count;) {
    PreparedRows rows;
    std::vector<float> values;
    for (int i = 1; i <= 20; ++i, ++row) {
      rows.tokens().add_image(16, 0);
      rows.first_sequence.push_back(i);
      values.push_back(differs(row) ? 1 : 0);
    }
    const ModelOutputs outputs{arrow::Buffer::FromVector(std::move(values))};
    check.sample(task, rows, outputs, task.finish(rows, outputs));
  }
  return check.so_far().value_or(Agreement());
}

TEST(Agreement, ComparesTheFirstRowsAndThenOneIn200) {
  const Agreement agreement = check_rows(100'000, [](int) { return false; });
  EXPECT_EQ(agreement.value, 1);
  EXPECT_NEAR(agreement.rows, 100'000.0 / 200, 384.0 / 16);
  EXPECT_EQ(check_rows(20, [](int) { return false; }).rows, 20);
}

TEST(Agreement, TakesHundredsOfKeptLabelsToBeSure) {
  const auto never = [](int) { return false; };
  EXPECT_EQ(check_rows(20, never).text(), "labels kept 1.00000 on 20 rows, too few to be sure");
  EXPECT_TRUE(check_rows(200'000, never).conclusive);
}

TEST(Agreement, OneEarlyChangeOfLabelIsTakenForChance) {
  const Agreement agreement = check_rows(1000, [](int row) { return row == 3; });
  EXPECT_GE(agreement.rows, 100);
  EXPECT_DOUBLE_EQ(agreement.value, 1 - 1.0 / agreement.rows);
}

TEST(Agreement, StopsAtOnceIfManyLabelsChangeOrIfNoneMay) {
  EXPECT_THAT([] { check_rows(20, [](int row) { return row % 4 == 0; }); },
              throws<ModelError>("labels kept 0.75000 on 20 rows"));
  EXPECT_THAT([] { check_rows(20, [](int row) { return row == 3; }, 1); },
              throws<ModelError>("--min-agreement 1"));
}

TEST(Agreement, StopsAfterManyRowsIfItStaysJustUnderTheMinimum) {
  const auto differs = [](int row) { return row % 90 == 0; };
  EXPECT_LT(check_rows(1980, differs).value, 0.99);
  EXPECT_THAT([&] { check_rows(2000, differs); }, throws<ModelError>("on 2,000 rows"));
}

}  // namespace
}  // namespace stoker::test
