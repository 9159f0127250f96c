#include "stoker/predictor/sample_run.h"

#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/pipeline/join.h"

namespace stoker {
namespace {

class SampleStream final : public Streams {
 public:
  explicit SampleStream(InputRows rows) : rows_(std::move(rows)) {}

  size_t count() const override { return 1; }
  bool writes_in_sequence() const override { return true; }
  std::unique_ptr<RowSink> open_sink(size_t) override { return std::make_unique<Sink>(); }
  std::unique_ptr<RowSource> open_source(size_t) override {
    auto source = std::make_unique<Source>();
    source->rows = std::move(rows_);
    return source;
  }

 private:
  struct Source final : RowSource {
    std::optional<InputRows> next(int64_t, int64_t) override {
      return std::exchange(rows, std::nullopt);
    }
    std::optional<InputRows> rows;
  };

  struct Sink final : RowSink {
    void write(const std::shared_ptr<arrow::RecordBatch>&) override {}
    void close() override {}
  };

  InputRows rows_;
};

}  // namespace

void run_sample(Scheduler& scheduler, const PipelineLimits& limits, const Branch& branch,
                arrow::ArrayVector inputs, bool blames_rows) {
  const auto no_columns = arrow::schema(arrow::FieldVector());
  auto carried =
      arrow::RecordBatch::Make(no_columns, inputs.front()->length(), arrow::ArrayVector());
  SampleStream stream(
      {.carried = std::move(carried), .inputs = {{std::move(inputs)}}, .errors = {}});
  RunOptions options{.branches = {branch},
                     .output_schema = make_output_schema(*no_columns, {&branch, 1}, "")};
  if (blames_rows) options.max_errors = {.amount = 100, .is_percentage = true};
  const Cancellation never;
  run_pipeline(scheduler, limits, stream, options,
               thread_cancellation ? *thread_cancellation : never);
}

}  // namespace stoker
