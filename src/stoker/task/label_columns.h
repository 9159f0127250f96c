#pragma once

#include "stoker/model/model.h"
#include "stoker/task/result_columns.h"

namespace stoker {

/// The result columns of a task that has a logit for each label: `prediction` and `confidence` (or,
/// for a regression head, `value`), and what `--top-k` and `--logits` add.
class LabelColumns {
 public:
  /// Throws UsageError for `--top-k` with a regression head.
  LabelColumns(ClassifierConfig config, const TaskOptions& options);

  const ClassifierConfig& config() const { return config_; }
  arrow::FieldVector fields() const;

  /// As Task's. Where labels stand alone, the best one can stay the same however wrong its score.
  int compared_column() const { return config_.scoring == Scoring::kSigmoid ? 1 : 0; }

  /// `logits` holds floats, [rows that have a sequence, labels].
  FinishedRows finish(const PreparedRows& rows, std::shared_ptr<arrow::Buffer> logits) const;

 private:
  ClassifierConfig config_;
  int width_;
  int top_k_;  ///< 0 if there is no `top` column.
  bool gives_logits_;
};

}  // namespace stoker
