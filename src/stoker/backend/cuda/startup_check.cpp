#include "stoker/backend/cuda/startup_check.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "stoker/backend/cpu/cpu_backend.h"
#include "stoker/base/clock.h"
#include "stoker/base/finite.h"

namespace stoker::cuda {
namespace {

/// Enough for both attention kernels, and few enough for one core to finish BERT-base within a
/// second.
constexpr int kCheckedTokens = 128;

/// Each sequence, then one that leaves it half way and, for a language model, another ending of
/// that one. The prefix is a third of the first.
TokenBatch with_branches(const TokenBatch& trunks) {
  TokenBatch batch;
  for (int s = 0; s < trunks.sequences(); ++s) {
    const int length = trunks.length(s);
    batch.append(trunks, s, 1);
    batch.append(trunks, s, 1);
    std::reverse(batch.ids.end() - length / 2, batch.ids.end());
    if (trunks.scored.empty()) continue;
    batch.append(trunks, s, 1);
    std::reverse(batch.ids.end() - length / 2, batch.ids.end());
    batch.ids.back() = trunks.sequence(s).front();
  }
  batch.prefix = std::make_shared<std::vector<int32_t>>(trunks.ids.begin(),
                                                        trunks.ids.begin() + trunks.length(0) / 3);
  return batch;
}

TokenBatch checked_batch(const Transformer& transformer, const TokenBatch& sample) {
  // A tokenizer may know none of the text.
  if (sample.sequences() == 0) {
    if (!transformer.scores_tokens()) return {{0}, {}, {0, 1}};
    return {.ids = {0, 0}, .types = {}, .offsets = {0, 2}, .scored = {1}};
  }
  int count = 1;
  while (count < sample.sequences() && sample.offsets[count + 1] <= kCheckedTokens) ++count;
  TokenBatch batch;
  batch.append(sample, 0, count);
  return shares_prefixes(transformer) ? with_branches(batch) : batch;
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
    : batch_(checked_batch(transformer, sample)),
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
  // The errors of a sum's terms are independent.
  for (size_t s = 0; s < batch.scored.size(); ++s)
    reference.lengths[s] = std::sqrt(batch.scored[s]);
  reference.seconds = computing.seconds();
  return reference;
}

TokenBatch StartupCheck::full_batch(const Transformer& transformer, Capacity capacity) const {
  TokenBatch many = batch_;
  while (many.sequences() < capacity.sequences) many.append(batch_, 0, batch_.sequences());
  const int count = sequences_that_fit(transformer, many, 0, capacity, /*uses_cache=*/true);
  TokenBatch full;
  full.append(many, 0, std::max(count, batch_.sequences()));
  return full;
}

double StartupCheck::bound(Precision precision) const {
  // An error in a log-probability is a factor in the probability, however small that is.
  if (!batch_.scored.empty()) {
    return precision == Precision::kFp32 ? 1e-3 : precision == Precision::kFp16 ? 0.1 : 0.5;
  }
  // A vector that is this close has a cosine of at least 0.999.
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
