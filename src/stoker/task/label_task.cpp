#include "stoker/task/label_task.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <arrow/array/array_nested.h>

#include "stoker/base/error.h"
#include "stoker/task/result_columns.h"
#include "stoker/text/unicode.h"

namespace stoker {
namespace {

/// The best few labels of each result, best first, laid end to end.
struct Ranking {
  std::vector<std::string_view> labels;
  std::vector<float> confidences;
};

/// Of labels with equal logits, the one with the lower id comes first.
Ranking rank(const RowOutputs& outputs, const ClassifierConfig& config, int count) {
  Ranking ranking;
  std::vector<int> order(config.labels.size());
  for (const std::span<const float> logits : outputs.results()) {
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int a, int b) {
      return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
    });

    const bool is_softmax = config.scoring == Scoring::kSoftmax;
    const double largest = logits[order.front()];
    double total = 0;
    if (is_softmax) {
      for (const double logit : logits) total += std::exp(logit - largest);
    }
    for (const int label : std::span(order).first(count)) {
      const double logit = logits[label];
      ranking.labels.push_back(config.labels[label]);
      ranking.confidences.push_back(static_cast<float>(
          is_softmax ? std::exp(logit - largest) / total : 1 / (1 + std::exp(-logit))));
    }
  }
  return ranking;
}

std::shared_ptr<arrow::DataType> top_entry_type() {
  return arrow::struct_(
      {arrow::field("label", arrow::utf8()), arrow::field("confidence", arrow::float32())});
}

std::shared_ptr<arrow::Array> top_column(const RowOutputs& logits, const ClassifierConfig& config,
                                         int count) {
  Ranking top = rank(logits, config, count);
  const arrow::ArrayVector members = {string_items(top.labels),
                                      float_items(std::move(top.confidences))};
  return logits.lists(
      std::make_shared<arrow::StructArray>(top_entry_type(), std::ssize(top.labels), members),
      count);
}

}  // namespace

ClassifierConfig choose_labels(const TaskOptions& options) {
  constexpr size_t kMostLabels = 10'000;
  ClassifierConfig config;
  std::set<std::string_view> seen;
  const std::vector<std::string> given = options.labels.value_or(std::vector<std::string>());
  for (const std::string& spaced : given) {
    const std::string_view label = text::trim(spaced);
    if (label.empty()) continue;
    if (label.find('\n') != std::string_view::npos)
      throw UsageError("--labels has a line break in '{}'", label);
    // Its copies would share its confidence between them.
    if (!seen.insert(label).second) throw UsageError("--labels has '{}' twice", label);
    config.labels.emplace_back(label);
  }
  if (options.labels && (seen.empty() || seen.size() > kMostLabels)) {
    throw UsageError("--labels needs from 1 to {} labels, not {}", kMostLabels, seen.size());
  }
  config.scoring = options.multi_label || seen.size() == 1 ? Scoring::kSigmoid : Scoring::kSoftmax;
  return config;
}

LabelTask::LabelTask(ClassifierConfig config, const TaskOptions& options)
    : config_(std::move(config)),
      width_(static_cast<int>(config_.labels.size())),
      top_k_(std::min(options.top_k.value_or(0), width_)),
      gives_logits_(options.logits) {
  if (options.top_k && config_.scoring == Scoring::kNone) {
    throw UsageError("--top-k ranks labels, but this model has a regression head");
  }
}

arrow::FieldVector LabelTask::result_fields() const {
  arrow::FieldVector fields;
  if (config_.scoring == Scoring::kNone) {
    fields = {arrow::field("value", RowOutputs::values_type(width_))};
  } else {
    fields = {arrow::field("prediction", arrow::utf8()),
              arrow::field("confidence", arrow::float32())};
  }
  if (top_k_ > 0) fields.push_back(arrow::field("top", arrow::list(top_entry_type())));
  if (gives_logits_) fields.push_back(arrow::field("logits", arrow::list(arrow::float32())));
  return fields;
}

FinishedRows LabelTask::columns_of(const PreparedRows& rows,
                                   std::shared_ptr<arrow::Buffer> logits) const {
  const RowOutputs outputs(rows, std::move(logits), width_);
  arrow::ArrayVector columns;
  if (config_.scoring == Scoring::kNone) {
    columns = {outputs.values()};
  } else {
    const Ranking best = rank(outputs, config_, 1);
    columns = {outputs.strings(best.labels), outputs.floats(best.confidences)};
  }
  if (top_k_ > 0) columns.push_back(top_column(outputs, config_, top_k_));
  if (gives_logits_) columns.push_back(outputs.output_lists(width_));
  return {std::move(columns), outputs.errors()};
}

}  // namespace stoker
