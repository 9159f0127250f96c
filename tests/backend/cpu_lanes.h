#pragma once

// Running a transformer on the CPU back end, and holding it to the reference.

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/cpu_variants.h"
#include "stoker/backend/cpu/cpu_backend.h"
#include "support/random_transformer.h"
#include "support/reference_transformer.h"

namespace stoker::test {

inline std::shared_ptr<const Backend> cpu_backend_for(const Transformer& transformer,
                                                      const BackendOptions& options) {
  RandomWeights random;
  const int length = std::min(20, transformer.max_tokens());
  TokenBatch calibration = transformer.image ? random.images(transformer, 8)
                                             : random.batch(transformer, std::vector(8, length));
  std::ranges::replace(calibration.ids, 0, 1);  // Tests are free to damage the first word.
  return cpu::make_backend(
      transformer, transformer.max_tokens(), options, [](std::string_view) {}, calibration);
}

inline std::vector<float> run_lane(Lane& lane, const Transformer& transformer,
                                   const TokenBatch& batch) {
  std::vector<float> results(static_cast<size_t>(batch.result_rows(transformer.per_token())) *
                             transformer.output_width());
  lane.run(batch, results, Cancellation());
  return results;
}

class CpuVariantTest : public testing::TestWithParam<CpuVariant> {
 protected:
  std::shared_ptr<const Backend> backend(const Transformer& transformer,
                                         int batch_tokens = 1000) const {
    BackendOptions options;
    options.instruction_set = GetParam().instruction_set;
    options.precision = GetParam().precision;
    options.batch_tokens = batch_tokens;
    return cpu_backend_for(transformer, options);
  }

  void expect_reference(const Transformer& transformer, const TokenBatch& batch,
                        int batch_tokens = 1000) {
    const auto loaded = backend(transformer, batch_tokens);
    const std::vector<float> results = run_lane(*loaded->open_lane(0), transformer, batch);
    const size_t width = transformer.output_width();
    for (int s = 0; s < batch.sequences(); ++s) {
      const float* own = &results[batch.first_result_row(s, transformer.per_token()) * width];
      EXPECT_LT(reference::largest_error(own, reference::encode(transformer, batch, s)),
                3 * GetParam().tolerance())
          << "sequence " << s;
    }
  }

  RandomWeights random;
};

}  // namespace stoker::test
