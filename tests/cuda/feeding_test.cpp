// A tiny model from text to embeddings, through the real pipeline, on two simulated GPUs.

#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "cuda/gpu_test.h"
#include "stoker/pipeline/join.h"
#include "stoker/pipeline/pipeline.h"
#include "stoker/runtime/scheduler.h"
#include "stoker/task/make_task.h"
#include "support/tiny_model.h"

namespace stoker::test {
namespace {

std::shared_ptr<arrow::Array> text_column(const std::vector<std::string>& texts) {
  arrow::StringBuilder builder;
  EXPECT_TRUE(builder.AppendValues(texts).ok());
  return builder.Finish().ValueOrDie();
}

/// Partitions of texts, and the embeddings that came out of each.
struct TextStreams : Streams {
  struct Source : RowSource {
    explicit Source(const std::vector<std::string>& texts) : rest(text_column(texts)) {}

    std::optional<InputRows> next(int64_t max_rows, int64_t) override {
      if (rest->length() == 0) return std::nullopt;
      const auto rows = rest->Slice(0, max_rows);
      rest = rest->Slice(rows->length());
      return InputRows{arrow::RecordBatch::Make(arrow::schema(arrow::FieldVector()), rows->length(),
                                                arrow::ArrayVector()),
                       {{.columns = {rows}}},
                       {}};
    }

    std::shared_ptr<arrow::Array> rest;
  };

  struct Sink : RowSink {
    explicit Sink(std::vector<float>& out) : values(out) {}

    void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
      const auto flat =
          static_cast<const arrow::ListArray&>(*rows->column(0)).Flatten().ValueOrDie();
      const float* first = static_cast<const arrow::FloatArray&>(*flat).raw_values();
      values.insert(values.end(), first, first + flat->length());
    }
    void close() override {}

    std::vector<float>& values;
  };

  size_t count() const override { return texts.size(); }
  bool writes_in_sequence() const override { return false; }
  std::unique_ptr<RowSource> open_source(size_t stream) override {
    return std::make_unique<Source>(texts[stream]);
  }
  std::unique_ptr<RowSink> open_sink(size_t stream) override {
    return std::make_unique<Sink>(embeddings[stream]);
  }

  std::array<std::vector<std::string>, 3> texts;
  std::array<std::vector<float>, 3> embeddings;
};

/// Holds the virtual clock until every lane has a batch, or no rows are left to give it one. A
/// pipeline that left a lane idle while there were rows would make the simulator report it.
class PacedBackend : public Backend {
 public:
  PacedBackend(const Backend& gpus, Simulator& simulator, int rows)
      : gpus_(gpus), simulator_(simulator), rows_left_(rows) {
    info_ = gpus.info();
  }

  std::unique_ptr<Lane> open_lane(int index) const override {
    return std::make_unique<PacedLane>(*this, gpus_.open_lane(index));
  }

 private:
  struct PacedLane : Lane {
    PacedLane(const PacedBackend& owner, std::unique_ptr<Lane> inner)
        : backend(owner), lane(std::move(inner)) {}

    void run(const ModelBatch& batch, const ResultSpan& results,
             const Cancellation& stop) override {
      backend.count(1, sequence_count(batch));
      lane->run(batch, results, stop);
      backend.count(-1, 0);
    }

    const PacedBackend& backend;
    std::unique_ptr<Lane> lane;
  };

  void count(int lanes, int rows) const {
    const std::lock_guard lock(mutex_);
    running_ += lanes;
    rows_left_ -= rows;
    simulator_.expect_waiters(rows_left_ > 0 ? info().lanes : running_);
  }

  const Backend& gpus_;
  Simulator& simulator_;
  mutable std::mutex mutex_;
  mutable int rows_left_;
  mutable int running_ = 0;
};

class TwoGpus : public GpuTest {
 protected:
  /// Gives the run's virtual seconds. One partition has nearly all of the work.
  double embed_skewed_input(int lanes, int large_rows) {
    simulator.gpus = {{.architecture = 80}, {.architecture = 75}};
    options.lanes = lanes;
    options.threads = 2;
    const TemporaryFolder folder;
    TinyModel tiny = TinyModel::embedder();
    tiny.config["num_attention_heads"] = "1";
    const auto model = load_model(tiny.write(folder), {});
    const auto task = make_task(model, {});
    const auto gpus = load(model->transformer);

    TextStreams streams;
    streams.texts[0] = {"a", "b"};
    streams.texts[2] = {"c"};
    for (int row = 0; row < large_rows; ++row) {
      streams.texts[1].push_back(std::string(row % 7 == 0 ? 50 : 3 + row % 19, 'x') +
                                 std::to_string(row));
    }

    for (SimulatedGpu& gpu : simulator.gpus) gpu.history = {};
    const double start = simulator.now;
    const std::vector<Branch> branches = {{task}};
    Scheduler scheduler({std::make_shared<PacedBackend>(*gpus, simulator, large_rows + 3)}, 2);
    run_pipeline(scheduler, derive_limits(options, std::vector<ModelLoad>{{gpus->info()}}), streams,
                 {branches, make_output_schema(arrow::Schema(arrow::FieldVector()), branches, "")},
                 Cancellation());
    SharedEncoders encoders;

    // The reference is slow, so it checks every row of the small partitions and some of the large.
    for (size_t stream = 0; stream < streams.count(); ++stream) {
      const TokenBatch rows =
          task->make_preparer(encoders)->prepare({text_column(streams.texts[stream])}).tokens();
      const std::vector<float>& embeddings = streams.embeddings[stream];
      EXPECT_EQ(std::ssize(embeddings), int64_t{rows.sequences()} * TinyModel::kWidth);
      for (int row = 0; row < rows.sequences(); row += stream == 1 ? 17 : 1) {
        EXPECT_LT(
            reference::largest_error(&embeddings.at(static_cast<size_t>(row) * TinyModel::kWidth),
                                     reference::encode(model->transformer, rows, row)),
            tolerance(Precision::kFp16));
      }
    }
    return simulator.now - start;
  }
};

TEST_F(TwoGpus, WithOneLaneEachTheyIdleDuringTransfers) {
  const double seconds = embed_skewed_input(1, 30);
  for (const SimulatedGpu& gpu : simulator.gpus) {
    EXPECT_LT(gpu.history.hidden_copy_share(), 1e-6);
    EXPECT_LT(gpu.history.computing_seconds() / seconds, 0.85);
  }
}

TEST_F(TwoGpus, WithTwoLanesEachTransfersAreHiddenAndBothStayBusyOnSkewedInput) {
  const double seconds = embed_skewed_input(2, 240);
  for (const SimulatedGpu& gpu : simulator.gpus) {
    EXPECT_GT(gpu.history.hidden_copy_share(), 0.85);
    EXPECT_GT(gpu.history.computing_seconds() / seconds, 0.95);
  }
}

}  // namespace
}  // namespace stoker::test
