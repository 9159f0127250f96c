#include "stoker/task/windows.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include <arrow/buffer.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

/// Half of it is the least context that a token's label is chosen in, on either side.
constexpr int kEntityOverlap = 128;

template <class Number>
double euclidean_length(std::span<Number> values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares);
}

void append_mean(std::span<const float> windows, std::span<const int32_t> weights, int rescaled,
                 std::vector<float>& means) {
  const size_t width = windows.size() / weights.size();
  std::vector<double> sum(width);
  double tokens = 0;
  double lengths = 0;
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::span<const float> window = windows.subspan(index * width, width);
    const double weight = weights[index];
    for (size_t i = 0; i < width; ++i) sum[i] += weight * window[i];
    tokens += weight;
    lengths += weight * euclidean_length(window.first(rescaled));
  }
  const double length = euclidean_length(std::span(sum).first(rescaled));
  const double scale = (length > 0 ? lengths / length : 1) / tokens;
  for (const double value : sum) means.push_back(static_cast<float>(value * scale));
}

}  // namespace

bool uses_windows(const Model& model, const TaskOptions& options) {
  return options.long_texts == LongTexts::kWindow ||
         (options.long_texts == LongTexts::kAuto && model.task == TaskKind::kNer);
}

std::optional<int> choose_window_overlap(const Model& model, const TaskOptions& options) {
  if (!uses_windows(model, options)) return std::nullopt;
  const bool is_ner = model.task == TaskKind::kNer;
  const int window = model.max_tokens - model.tokenizer->leading_special_tokens() -
                     model.tokenizer->trailing_special_tokens();
  if (options.window_overlap > window / 2) {
    throw UsageError(
        "--window-overlap must be at most {}, half of the text in a window of {} tokens",
        window / 2, model.max_tokens);
  }
  return options.window_overlap.value_or(is_ner ? std::min(window / 4, kEntityOverlap) : 0);
}

std::shared_ptr<arrow::Buffer> mean_of_windows(const PreparedRows& rows,
                                               std::shared_ptr<arrow::Buffer> outputs, int width,
                                               int rescaled) {
  if (rows.text_tokens.empty()) return outputs;
  std::vector<float> means;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    const size_t first = rows.first_sequence[row];
    const size_t count = rows.first_sequence[row + 1] - first;
    const std::span windows(outputs->data_as<float>() + first * width, count * width);
    if (count > 1) {
      append_mean(windows, std::span(rows.text_tokens).subspan(first, count), rescaled, means);
    } else {
      means.insert(means.end(), windows.begin(), windows.end());
    }
  }
  return arrow::Buffer::FromVector(std::move(means));
}

}  // namespace stoker
