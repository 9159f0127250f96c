#include "stoker/tuning/profiling/resampled_input.h"

#include <algorithm>
#include <cmath>
#include <random>

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>

#include "stoker/base/arithmetic.h"
#include "stoker/base/arrow_status.h"
#include "stoker/base/sizes.h"

namespace stoker::tuning {
namespace {

/// The repeats are of this many of the first rows.
constexpr size_t kRepeatedRows = 64;

constexpr int64_t kMostSkippedRows = 4096;
constexpr int64_t kMostSkippedBytes = 16 * kMiB;

size_t computed_among(const ModelSample& sample, int64_t rows) {
  return std::max<int64_t>(std::llround(sample.computed_share * static_cast<double>(rows)), 1);
}

}  // namespace

ResampledColumns::ResampledColumns(const ModelSample& sample, int64_t rows, double offset)
    : rows_(rows) {
  const std::vector<const SampledRow*> picks =
      pick_evenly(sample.rows, computed_among(sample, rows), offset, /*distinct=*/true);
  int64_t bytes = 0;
  for (const SampledRow* row : picks) {
    work_ += row->work;
    bytes += row->bytes;
  }

  const int64_t that_fit = kMostSkippedBytes / (bytes / std::ssize(picks) + 1);
  std::vector<const SampledRow*> skipped(
      std::max<int64_t>(std::min({rows - std::ssize(picks), kMostSkippedRows, that_fit}), 1));
  const size_t repeated = std::min(picks.size(), kRepeatedRows);
  std::mt19937 random(1);  // Trials compare on the same rows.
  std::uniform_real_distribution<> draw;
  size_t last = 0;
  for (const SampledRow*& row : skipped) {
    if (draw(random) * (1 - sample.computed_share) >= sample.profile.reused_share) continue;
    last = (draw(random) < sample.scattered_share ? random() : last + 1) % repeated;
    row = picks[last];
  }

  // Made as one, so that the two share any dictionary.
  skipped.insert(skipped.begin(), picks.begin(), picks.end());
  for (const auto& column : columns_of(skipped, *picks.front())) {
    computed_.push_back(column->Slice(0, std::ssize(picks)));
    skipped_.push_back(column->Slice(std::ssize(picks)));
  }
}

arrow::ArrayVector ResampledColumns::slice(int64_t first, int64_t count) const {
  const int64_t all_computed = computed_.front()->length();
  const auto computed_before = [&](int64_t row) {
    return ceil_div(std::min(row, rows_) * all_computed, rows_);
  };
  const int64_t begin = computed_before(first);
  const int64_t computed = computed_before(first + count) - begin;

  arrow::ArrayVector columns;
  for (size_t column = 0; column < computed_.size(); ++column) {
    arrow::ArrayVector slices = {computed_[column]->Slice(begin, computed)};
    int64_t at = first - begin;
    for (int64_t left = count - computed; left > 0;) {
      slices.push_back(skipped_[column]->Slice(at % skipped_[column]->length(), left));
      at += slices.back()->length();
      left -= slices.back()->length();
    }
    columns.push_back(slices.size() == 1 ? slices.front()
                                         : unwrap(arrow::Concatenate(slices), "a trial's rows"));
  }
  return columns;
}

bool ResampledInput::can_make(const InputSample& sample, int64_t rows) {
  return std::ranges::all_of(sample.models, [&](const ModelSample& model) {
    return model.rows.empty() || computed_among(model, rows) <= model.rows.size();
  });
}

ResampledInput::ResampledInput(const InputSample& sample, int64_t rows, double offset)
    : sample_(sample) {
  for (const ModelSample& model : sample.models) {
    std::optional<ResampledColumns>& columns = models_.emplace_back();
    if (!model.rows.empty()) columns.emplace(model, rows, offset);
  }
}

void ResampledInput::replace(std::vector<RequestedColumns>& inputs, int64_t count) {
  const int64_t first = given_.fetch_add(count);
  for (size_t model = 0; model < inputs.size(); ++model) {
    if (!models_[model]) continue;
    const size_t alike = sample_.models[model].first_alike;
    inputs[model] = {alike < model && models_[alike] ? inputs[alike].columns
                                                     : models_[model]->slice(first, count)};
  }
}

}  // namespace stoker::tuning
