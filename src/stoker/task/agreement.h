#pragma once

// int8 checks itself: a sample of the user's own rows is also run in 16 bits, and compared.

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "stoker/backend/backend.h"
#include "stoker/task/task.h"

namespace stoker {

/// The mean of a likeness that is 1 where the two results are the same.
struct Agreement {
  std::string_view measure;  ///< "mean_cosine", "labels_kept" or "score_closeness".
  double value = 0;
  double minimum = 0;
  int64_t rows = 0;  ///< That were compared.

  /// Whether chance cannot explain on which side of the minimum the value lies.
  bool conclusive = false;

  /// "mean cosine 0.9991 on 58 rows", and whether those are too few.
  std::string text() const;
};

/// It compares the first rows that it sees, then one token in 200, and every row while the
/// agreement is under the minimum. Thread-safe.
class AgreementCheck {
 public:
  /// `backend` must have reference lanes. Without a `minimum`, the bound for int8 holds.
  AgreementCheck(std::shared_ptr<const Backend> backend, std::optional<double> minimum);

  /// A check that has seen no row yet, on the same lanes.
  std::shared_ptr<AgreementCheck> afresh() const;

  /// `results` are what `task` made of `outputs`. Throws ModelError once the agreement is further
  /// under the minimum than chance explains, or is still under it after many rows.
  void sample(const Task& task, const PreparedRows& rows, const ModelOutputs& outputs,
              const FinishedRows& results);

  /// Over all calls; nothing until a row has been compared.
  std::optional<Agreement> so_far() const;

 private:
  class ReferenceLanes;
  AgreementCheck(std::shared_ptr<ReferenceLanes> lanes, std::optional<double> minimum);

  int64_t rows_to_compare(const PreparedRows& rows);
  bool is_conclusive() const;

  const std::shared_ptr<ReferenceLanes> lanes_;
  const std::optional<double> minimum_;

  mutable std::mutex mutex_;
  double token_allowance_;
  Agreement agreement_;

  /// Of the likenesses: one for each row or, for entities, each token.
  double count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace stoker
