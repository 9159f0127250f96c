// Runs of a few rows, from which a predictor learns what a user's own model gives.

#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/pipeline/join.h"
#include "stoker/predictor/predictor.h"

namespace stoker {
namespace {

struct SampleSource final : RowSource {
  explicit SampleSource(InputRows all) : rows(std::move(all)) {}
  std::optional<InputRows> next(int64_t, int64_t) override {
    return std::exchange(rows, std::nullopt);
  }
  std::optional<InputRows> rows;
};

struct NullSink final : RowSink {
  void write(const std::shared_ptr<arrow::RecordBatch>&) override {}
  void close() override {}
};

}  // namespace

void Predictor::run_sample(int model, const Settings& settings, arrow::ArrayVector inputs,
                           bool blames_rows) const {
  const ModelSettings& own = settings.models[model];
  const Branch branch{models_[model]->make_task(own, settings, /*drops_results=*/true), model,
                      own.options.name};
  const auto no_columns = arrow::schema(arrow::FieldVector());
  auto carried =
      arrow::RecordBatch::Make(no_columns, inputs.front()->length(), arrow::ArrayVector());
  SingleStream stream;
  stream.source =
      std::make_unique<SampleSource>(InputRows{std::move(carried), {{std::move(inputs)}}, {}});
  stream.sink = std::make_unique<NullSink>();
  RunOptions options{.branches = {branch},
                     .output_schema = make_output_schema(*no_columns, {&branch, 1}, "")};
  if (blames_rows) options.max_errors = {.amount = 100, .is_percentage = true};
  const Cancellation never;
  run(stream, options, thread_cancellation ? *thread_cancellation : never);
}

}  // namespace stoker
