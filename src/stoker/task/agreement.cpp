#include "stoker/task/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <arrow/array.h>
#include <arrow/buffer.h>

#include "stoker/base/error.h"
#include "stoker/base/number_text.h"

namespace stoker {
namespace {

constexpr double kShareCompared = 0.005;

/// A comparison reads all of the reference weights, so it waits until it is owed this many tokens.
constexpr double kTokensComparedAtOnce = 384;

/// Fewer rows say nothing of the spread, and more would not change the verdict.
constexpr int64_t kFewestRowsToJudge = 4;
constexpr int64_t kMostRowsToJudge = 2000;

/// The verdict is considered again and again, so the margin is wider than for a single test.
constexpr double kStandardErrors = 4;

struct Measure {
  std::string_view name;
  double bound;
};
constexpr Measure kMeanCosine{"mean_cosine", 0.998};
constexpr Measure kLabelsKept{"labels_kept", 0.99};
constexpr Measure kScoreCloseness{"score_closeness", 0.97};

struct Comparison {
  Measure measure = kLabelsKept;
  std::vector<double> likenesses = {};
};

PreparedRows first_rows(const PreparedRows& rows, int64_t count) {
  PreparedRows first;
  first.first_sequence.assign(rows.first_sequence.begin(), rows.first_sequence.begin() + count + 1);
  first.tokens().append(rows.tokens(), 0, first.sequence_count());
  first.text_tokens = rows.text_tokens;
  first.text_tokens.resize(std::min<size_t>(rows.text_tokens.size(), first.sequence_count()));
  return first;
}

/// One row of a column of floats or of lists of them.
std::span<const float> floats_at(const arrow::Array& column, int64_t row) {
  if (column.type_id() == arrow::Type::FLOAT) return {column.data()->GetValues<float>(1) + row, 1};
  const auto& lists = static_cast<const arrow::ListArray&>(column);
  const float* values = lists.values()->data()->GetValues<float>(1);
  return {values + lists.value_offset(row), values + lists.value_offset(row + 1)};
}

double cosine_of(std::span<const float> one, std::span<const float> other) {
  const auto dot = [](std::span<const float> a, std::span<const float> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const double norms = std::sqrt(dot(one, one) * dot(other, other));
  return norms > 0 ? dot(one, other) / norms : std::ranges::equal(one, other);
}

/// 1 less the largest difference, which is taken relative to a score beyond ±1.
double closeness_of(std::span<const float> scores, std::span<const float> reference) {
  double worst = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    worst = std::max<double>(
        worst, std::abs(scores[i] - reference[i]) / std::max(1.0F, std::abs(reference[i])));
  }
  return std::max(1 - worst, 0.0);
}

Comparison compare_rows(const Task& task, const FinishedRows& results,
                        const FinishedRows& reference_results) {
  const arrow::Array& ours = *results.columns[task.compared_column()];
  const arrow::Array& reference = *reference_results.columns[task.compared_column()];
  const bool is_label = reference.type_id() == arrow::Type::STRING;
  const bool is_vector = task.result_fields().front()->name() == "embedding";
  Comparison comparison;
  if (!is_label) comparison.measure = is_vector ? kMeanCosine : kScoreCloseness;
  const auto likeness = is_vector ? cosine_of : closeness_of;
  for (int64_t row = 0; row < reference.length(); ++row) {
    if (reference.IsNull(row)) continue;
    comparison.likenesses.push_back(
        is_label || ours.IsNull(row) ? ours.RangeEquals(row, row + 1, row, reference)
                                     : likeness(floats_at(ours, row), floats_at(reference, row)));
  }
  return comparison;
}

Comparison compare_tokens(std::span<const float> ours, std::span<const float> reference,
                          int width) {
  Comparison comparison;
  for (size_t first = 0; first < reference.size(); first += width) {
    const auto label = [&](std::span<const float> logits) {
      return std::max_element(&logits[first], &logits[first] + width) - &logits[first];
    };
    comparison.likenesses.push_back(label(ours) == label(reference));
  }
  return comparison;
}

}  // namespace

std::string Agreement::text() const {
  std::string name(measure);
  std::ranges::replace(name, '_', ' ');
  return fmt::format("{} {:.5f} on {}{}", name, value, count_of(rows, "row"),
                     conclusive ? "" : ", too few to be sure");
}

class AgreementCheck::ReferenceLanes {
 public:
  explicit ReferenceLanes(std::shared_ptr<const Backend> backend) : backend_(std::move(backend)) {
    idle_.push_back(backend_->open_reference_lane());
  }

  const BackendInfo& info() const { return backend_->info(); }
  ModelOutputs run(const ModelBatch& all);

 private:
  const std::shared_ptr<const Backend> backend_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

ModelOutputs AgreementCheck::ReferenceLanes::run(const ModelBatch& all) {
  std::unique_ptr<Lane> lane;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    lane = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!lane) lane = backend_->open_reference_lane();

  const BackendInfo& info = backend_->info();
  const auto& sequences = std::get<TokenBatch>(all);
  ModelOutputs outputs(info.floats, all);
  const Cancellation never;
  for (int first = 0, end = 1; first < sequences.sequences(); first = end++) {
    while (end < sequences.sequences() && end - first < info.batch_size &&
           sequences.offsets[end + 1] - sequences.offsets[first] <= info.batch_tokens) {
      ++end;
    }
    TokenBatch batch;
    batch.append(sequences, first, end - first);
    lane->run(std::move(batch), outputs.span(all, first, end - first),
              thread_cancellation ? *thread_cancellation : never);
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
  return outputs;
}

AgreementCheck::AgreementCheck(std::shared_ptr<const Backend> backend,
                               std::optional<double> minimum)
    : AgreementCheck(std::make_shared<ReferenceLanes>(std::move(backend)), minimum) {}

AgreementCheck::AgreementCheck(std::shared_ptr<ReferenceLanes> lanes, std::optional<double> minimum)
    : lanes_(std::move(lanes)), minimum_(minimum), token_allowance_(kTokensComparedAtOnce) {}

std::shared_ptr<AgreementCheck> AgreementCheck::afresh() const {
  return std::shared_ptr<AgreementCheck>(new AgreementCheck(lanes_, minimum_));
}

void AgreementCheck::sample(const Task& task, const PreparedRows& rows, const ModelOutputs& outputs,
                            const FinishedRows& results) {
  const int64_t count = rows_to_compare(rows);
  if (rows.first_sequence[count] == 0) return;
  const PreparedRows chosen = first_rows(rows, count);
  const ModelOutputs reference = lanes_->run(chosen.sequences);
  const FloatLayout layout = *lanes_->info().floats;
  const Comparison comparison =
      layout.per_token ? compare_tokens(outputs.floats()->span_as<float>(),
                                        reference.floats()->span_as<float>(), layout.width)
                       : compare_rows(task, results, task.finish(chosen, reference));
  if (comparison.likenesses.empty()) return;

  const std::lock_guard lock(mutex_);
  for (const double likeness : comparison.likenesses) {
    ++count_;
    sum_ += likeness;
    squares_ += likeness * likeness;
  }
  for (int64_t row = 0; row < count; ++row) agreement_.rows += chosen.has_sequences(row);
  agreement_.measure = comparison.measure.name;
  agreement_.minimum = minimum_.value_or(comparison.measure.bound);
  agreement_.value = sum_ / count_;
  agreement_.conclusive = is_conclusive();
  if (agreement_.value >= agreement_.minimum || !agreement_.conclusive) return;
  throw ModelError(
      "int8 differs too much from 16 bits for this model and these rows: {}, against "
      "--min-agreement {}; leave out --precision int8, or lower that",
      agreement_.text(), agreement_.minimum);
}

std::optional<Agreement> AgreementCheck::so_far() const {
  const std::lock_guard lock(mutex_);
  return count_ > 0 ? std::optional(agreement_) : std::nullopt;
}

int64_t AgreementCheck::rows_to_compare(const PreparedRows& rows) {
  const std::lock_guard lock(mutex_);
  if (agreement_.value < agreement_.minimum) return std::min(rows.rows(), kMostRowsToJudge);
  token_allowance_ += kShareCompared * rows.tokens().tokens();
  int64_t wanted = kFewestRowsToJudge - agreement_.rows;
  if (wanted <= 0 && token_allowance_ < kTokensComparedAtOnce) return 0;
  int64_t count = 0;
  for (; count < rows.rows() && (token_allowance_ > 0 || wanted > 0); ++count) {
    token_allowance_ -= rows.tokens_of(count);
    wanted -= rows.has_sequences(count);
  }
  return count;
}

bool AgreementCheck::is_conclusive() const {
  const auto& [measure, value, minimum, rows, conclusive] = agreement_;
  if (rows >= kMostRowsToJudge) return true;
  if (measure != kLabelsKept.name) {
    const double variance = std::max(squares_ / count_ - value * value, 0.0);
    return rows >= kFewestRowsToJudge &&
           std::abs(minimum - value) > kStandardErrors * std::sqrt(variance / (count_ - 1));
  }
  // Chernoff's bound, since changed labels are too rare for a normal curve.
  const auto surprise = [](double seen, double expected) {
    return seen > 0 ? seen * std::log(seen / expected) : 0;
  };
  return count_ * (surprise(value, minimum) + surprise(1 - value, 1 - minimum)) >
         kStandardErrors * kStandardErrors / 2;
}

}  // namespace stoker
