#pragma once

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// The labels of `--task zero-shot`, or none without `--labels`. Throws UsageError for bad ones.
ClassifierConfig choose_labels(const TaskOptions& options);

/// A task that has a logit for each label. Its columns are `prediction` and `confidence` (or, for a
/// regression head, `value`), and what `--top-k` and `--logits` add.
class LabelTask : public Task {
 public:
  /// Throws UsageError for `--top-k` with a regression head.
  LabelTask(ClassifierConfig config, const TaskOptions& options);

  arrow::FieldVector result_fields() const override;
  /// Where labels stand alone, the best one can stay the same however wrong its score.
  int compared_column() const override { return config_.scoring == Scoring::kSigmoid ? 1 : 0; }

 protected:
  const ClassifierConfig& config() const { return config_; }

  /// `logits` holds floats, [rows that have a sequence, labels].
  FinishedRows columns_of(const PreparedRows& rows, std::shared_ptr<arrow::Buffer> logits) const;

 private:
  ClassifierConfig config_;
  int width_;
  int top_k_;  ///< 0 if there is no `top` column.
  bool gives_logits_;
};

}  // namespace stoker
