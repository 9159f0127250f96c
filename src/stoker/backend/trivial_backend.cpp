#include "stoker/backend/trivial_backend.h"

#include <algorithm>

#include <xxhash.h>

namespace stoker {
namespace {

// As large as a GPU's batches, so that the other stages work as they would for one.
constexpr int kBatchTokens = 16'384;

class TrivialLane : public Lane {
 public:
  TrivialLane(int width, bool per_token) : width_(width), per_token_(per_token) {}

  void run(const ModelBatch& input, const ResultSpan& output, const Cancellation&) override {
    const auto& batch = std::get<TokenBatch>(input);
    const auto results = std::get<std::span<float>>(output);
    for (int s = 0; s < batch.sequences(); ++s) {
      const std::span<const std::byte> input =
          batch.pixels.empty()
              ? std::as_bytes(std::span(batch.ids).subspan(batch.offsets[s], batch.length(s)))
              : std::as_bytes(batch.images(s, 1));
      const uint64_t seed = XXH3_64bits(input.data(), input.size());
      auto counter = static_cast<uint32_t>(seed);
      const auto step = static_cast<uint32_t>(seed >> 32) | 1U;
      float* row = &results[static_cast<size_t>(batch.first_result_row(s, per_token_)) * width_];
      const int values = per_token_ ? batch.length(s) * width_ : width_;
      for (int i = 0; i < values; ++i, counter += step) {
        uint32_t bits = counter;
        bits ^= bits << 13;
        bits ^= bits >> 17;
        row[i] = static_cast<float>(static_cast<int32_t>(bits) >> 8) * 0x1p-23F;
      }
    }
  }

 private:
  int width_;
  bool per_token_;
};

class TrivialBackend : public Backend {
 public:
  TrivialBackend(int output_width, bool per_token, const BackendOptions& options) {
    info_.device = "none";
    info_.processor = "trivial model";
    info_.instruction_set = "none";
    info_.lanes = options.lanes.value_or(std::max(1, thread_count(options) / 4));
    info_.most_lanes = thread_count(options);
    info_.batch_tokens = options.batch_tokens.value_or(kBatchTokens);
    info_.batch_size = options.batch_size.value_or(info_.batch_tokens);
    info_.floats = {output_width, per_token};
  }

  std::unique_ptr<Lane> open_lane(int) const override {
    return std::make_unique<TrivialLane>(info_.floats->width, info_.floats->per_token);
  }

  std::shared_ptr<const Backend> rearranged(const BackendOptions& options) const override {
    return std::make_shared<TrivialBackend>(info_.floats->width, info_.floats->per_token, options);
  }
};

}  // namespace

std::shared_ptr<const Backend> make_trivial_backend(int output_width, bool per_token,
                                                    const BackendOptions& options) {
  return std::make_shared<TrivialBackend>(output_width, per_token, options);
}

}  // namespace stoker
