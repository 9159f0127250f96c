#include "stoker/backend/cuda/startup_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/finite.h"

namespace stoker::cuda {
namespace {

/// Enough for both attention kernels, and few enough for one core to finish BERT-base within a
/// second.
constexpr int kCheckedTokens = 128;

TokenBatch first_sequences(const TokenBatch& sample) {
  if (sample.sequences() == 0) return {{0}, {}, {0, 1}};  // A tokenizer may know none of the text.
  int count = 1;
  while (count < sample.sequences() && sample.offsets[count + 1] <= kCheckedTokens) ++count;
  TokenBatch batch;
  batch.append(sample, 0, count);
  return batch;
}

double distance(std::span<const float> ours, std::span<const float> theirs, Precision precision) {
  double largest = 0;
  double squares = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double difference = std::abs(ours[i] - theirs[i]);
    largest = std::max(largest, difference);
    squares += difference * difference;
  }
  return precision == Precision::kFp32 ? largest : std::sqrt(squares);
}

}  // namespace

StartupCheck::StartupCheck(const Transformer& transformer, const TokenBatch& sample)
    : batch_(first_sequences(sample)),
      reference_(std::async(std::launch::async, compute_reference, transformer, batch_)) {}

StartupCheck::Reference StartupCheck::compute_reference(const Transformer& transformer,
                                                        const TokenBatch& batch) {
  const Stopwatch computing;
  const std::vector<float> results = cpu::run_once(transformer, batch);
  const auto start_of = [&](int sequence) {
    const std::ptrdiff_t row = batch.first_result_row(sequence, transformer.per_token());
    return results.begin() + row * transformer.output_width();
  };
  Reference reference;
  double sum = 0;
  for (int s = 0; s < batch.sequences(); ++s) {
    const std::vector<float>& own = reference.results.emplace_back(start_of(s), start_of(s + 1));
    const double squares = std::inner_product(own.begin(), own.end(), own.begin(), 0.0);
    sum += reference.lengths.emplace_back(all_finite(own) ? std::sqrt(squares) : 0);
  }
  // Logits may all be near zero by chance, and their errors are then no smaller.
  const double least = transformer.head.empty() ? 1e-12 : std::max(1.0, sum / batch.sequences());
  for (double& length : reference.lengths) length = std::max(length, least);
  reference.seconds = computing.seconds();
  return reference;
}

TokenBatch StartupCheck::full_batch(Capacity capacity) const {
  TokenBatch full = batch_;
  while (full.sequences() < capacity.sequences) {
    const int next = full.sequences() % batch_.sequences();
    if (full.tokens() + batch_.length(next) > capacity.tokens) break;
    full.append(batch_, next, 1);
  }
  return full;
}

// A vector that is this close has a cosine of at least 0.999.
double StartupCheck::bound(Precision precision) {
  return precision == Precision::kFp32 ? 1e-4 : std::sqrt(1 - 0.999 * 0.999);
}

double StartupCheck::error(const TokenBatch& batch, std::span<const float> results,
                           Precision precision) const {
  const Reference& reference = reference_.get();
  double largest = 0;
  for (int s = 0; s < batch.sequences(); ++s) {
    const int original = s % batch_.sequences();
    const std::vector<float>& expected = reference.results[original];
    const std::span own = results.first(expected.size());
    results = results.subspan(own.size());
    if (all_finite(own) != all_finite(expected)) return INFINITY;
    if (!all_finite(own)) continue;
    largest = std::max(largest, distance(own, expected, precision) / reference.lengths[original]);
  }
  return largest;
}

}  // namespace stoker::cuda
