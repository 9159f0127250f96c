#include "stoker/tuning/profiling/recorded_batches.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "stoker/base/sizes.h"

namespace stoker::tuning {
namespace {

constexpr int64_t kMostRecordedBytes = 64 * kMiB;

int64_t recorded_bytes(const ModelBatch& batch) {
  const auto* tokens = std::get_if<TokenBatch>(&batch);
  return tokens ? 8 * int64_t{tokens->tokens()} + std::ssize(tokens->pixels)
                : arrow::util::TotalBufferSize(*std::get<ColumnBatch>(batch));
}

/// The floats of a result that is one list of them.
std::span<const float> floats_in(const SequenceResult& result) {
  const auto& lists = static_cast<const arrow::ListArray&>(*result.columns->column(0));
  return {lists.values()->data()->GetValues<float>(1) + lists.value_offset(result.row),
          static_cast<size_t>(lists.value_length(result.row))};
}

class Recorder final : public Backend {
 public:
  Recorder(std::shared_ptr<const Backend> backend, int token_width, RecordedBatches& recorded)
      : backend_(std::move(backend)), is_per_token_(token_width > 0), recorded_(recorded) {
    info_ = backend_->info();
  }

  std::vector<DeviceReading> read_devices() const override { return backend_->read_devices(); }
  std::unique_ptr<Lane> open_lane(int index) const override {
    return std::make_unique<RecordingLane>(*this, backend_->open_lane(index));
  }
  std::unique_ptr<Lane> open_reference_lane() const override {
    return backend_->open_reference_lane();
  }

 private:
  struct RecordingLane final : Lane {
    RecordingLane(const Recorder& recorder, std::unique_ptr<Lane> lane)
        : recorder(recorder), lane(std::move(lane)) {}

    void run(const ModelBatch& batch, const ResultSpan& results,
             const Cancellation& cancellation) override {
      lane->run(batch, results, cancellation);
      const std::lock_guard lock(recorder.mutex_);
      if (recorder.bytes_ >= kMostRecordedBytes) return;
      recorder.bytes_ += recorded_bytes(recorder.recorded_.batches.emplace_back(batch));
      if (const auto* sequences = std::get_if<SequenceResults>(&results)) {
        for (const SequenceResult& result : sequences->results) {
          if (result.columns) recorder.keep_result(result);
        }
      } else if (recorder.is_per_token_) {
        recorder.keep_floats(std::get<std::span<float>>(results));
      }
    }

    const Recorder& recorder;
    std::unique_ptr<Lane> lane;
  };

  void keep_floats(std::span<const float> floats) const {
    bytes_ += static_cast<int64_t>(floats.size_bytes());
    recorded_.token_results.insert(recorded_.token_results.end(), floats.begin(), floats.end());
  }

  void keep_result(const SequenceResult& result) const {
    if (result.row == 0) bytes_ += arrow::util::TotalBufferSize(*result.columns);
    recorded_.results.push_back(result);
    if (is_per_token_) keep_floats(floats_in(result));
  }

  std::shared_ptr<const Backend> backend_;
  bool is_per_token_;
  RecordedBatches& recorded_;
  mutable std::mutex mutex_;
  mutable int64_t bytes_ = 0;
};

class PlaybackLane final : public Lane {
 public:
  PlaybackLane(int token_width, const RecordedBatches& recorded)
      : token_width_(token_width), recorded_(recorded) {}

  void run(const ModelBatch& batch, const ResultSpan& output, const Cancellation&) override {
    if (const auto* floats = std::get_if<std::span<float>>(&output)) return fill(*floats);
    const std::span<SequenceResult> results = std::get<SequenceResults>(output).results;
    std::ranges::fill(results, SequenceResult{.columns = nullptr, .error = "none"});
    if (recorded_.results.empty()) return;
    if (token_width_ > 0) {
      const std::shared_ptr<arrow::RecordBatch> columns =
          token_columns(std::get<TokenBatch>(batch));
      for (int row = 0; row < sequence_count(batch); ++row) results[row] = {columns, row};
    } else {
      for (SequenceResult& result : results)
        result = recorded_.results[next_++ % recorded_.results.size()];
    }
  }

 private:
  void fill(std::span<float> results) {
    const std::vector<float>& floats = recorded_.token_results;
    if (floats.empty()) std::ranges::fill(results, 0.0F);
    while (!floats.empty() && !results.empty()) {
      const size_t count = std::min(results.size(), floats.size() - next_);
      std::copy_n(&floats[next_], count, results.begin());
      results = results.subspan(count);
      next_ = (next_ + count) % floats.size();
    }
  }

  std::shared_ptr<arrow::RecordBatch> token_columns(const TokenBatch& tokens) {
    std::vector<float> floats(static_cast<size_t>(tokens.tokens()) * token_width_);
    fill(floats);
    std::vector<int32_t> offsets = tokens.offsets;
    for (int32_t& offset : offsets) offset *= token_width_;
    const int64_t count = std::ssize(floats);
    const std::shared_ptr<arrow::Schema> schema = recorded_.results.front().columns->schema();
    const auto lists = std::make_shared<arrow::ListArray>(
        schema->field(0)->type(), tokens.sequences(), arrow::Buffer::FromVector(std::move(offsets)),
        std::make_shared<arrow::FloatArray>(count, arrow::Buffer::FromVector(std::move(floats))));
    return arrow::RecordBatch::Make(schema, tokens.sequences(), arrow::ArrayVector{lists});
  }

  int token_width_;
  const RecordedBatches& recorded_;
  size_t next_ = 0;
};

class PlaybackBackend final : public Backend {
 public:
  PlaybackBackend(BackendInfo info, int token_width, const RecordedBatches& recorded)
      : token_width_(token_width), recorded_(recorded) {
    info_ = std::move(info);
  }

  std::unique_ptr<Lane> open_lane(int) const override {
    return std::make_unique<PlaybackLane>(token_width_, recorded_);
  }

 private:
  int token_width_;
  const RecordedBatches& recorded_;
};

}  // namespace

std::shared_ptr<const Backend> make_recording_backend(std::shared_ptr<const Backend> backend,
                                                      int token_width, RecordedBatches& recorded) {
  return std::make_shared<Recorder>(std::move(backend), token_width, recorded);
}

std::shared_ptr<const Backend> make_playback_backend(const BackendInfo& info, int token_width,
                                                     const RecordedBatches& recorded) {
  return std::make_shared<PlaybackBackend>(info, token_width, recorded);
}

}  // namespace stoker::tuning
