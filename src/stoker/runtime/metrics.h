#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

/// The stages that a row goes through. kPack also covers handing a batch's results back to its
/// rows.
enum class Stage { kRead, kPrepare, kPack, kModel, kFinish, kWrite };

inline constexpr std::array kStages = {Stage::kRead,  Stage::kPrepare, Stage::kPack,
                                       Stage::kModel, Stage::kFinish,  Stage::kWrite};

std::string_view name_of(Stage stage);

template <class T>
struct PerStage {
  std::array<T, kStages.size()> values{};

  T& operator[](Stage stage) { return values[static_cast<size_t>(stage)]; }
  const T& operator[](Stage stage) const { return values[static_cast<size_t>(stage)]; }
};

struct StageTimes {
  /// Summed over the stage's threads: time spent computing, and time spent in a BlockingScope.
  double busy_seconds = 0;
  double storage_seconds = 0;

  /// Wall time in which the stage did neither, for want of rows, memory or a core.
  double waiting_seconds = 0;

  /// Wall time that the stage answers for; over all stages it sums to the run's. While a lane runs
  /// the model, that lane's share of the time is the model's. An idle lane's share goes to the
  /// stages that occupy its core, or else to the stage that it is waiting for.
  double limiting_seconds = 0;
};

/// For a whole run, a row is null if it is so for every model, and has failed or been truncated if
/// it has for any. Of each batch, as many rows count as reused as the model with the fewest has.
struct RowCounts {
  int64_t null_rows = 0;  ///< Those with neither a result nor an error, since their input is null.
  int64_t failed_rows = 0;
  int64_t truncated_rows = 0;
  int64_t reused_rows = 0;
  int64_t tokens = 0;  ///< Of the rows that were not reused.

  void add(const RowCounts& more);
};

struct ModelMetrics : RowCounts {
  int64_t model_batches = 0;

  /// The time that its batches took, divided by the lanes that can run at once.
  double model_seconds = 0;
};

/// The one record of a run, so far or at its end. Rows count once they are handed to a sink.
struct Metrics : RowCounts {
  double seconds = 0;

  int64_t rows = 0;
  int64_t stored_bytes = 0;                  ///< The sum of `InputRows::stored_bytes`.
  std::vector<std::string> failure_reasons;  ///< The first few that differ.

  /// Rows that are through the model, a read batch's in proportion to its sequences. It ends at
  /// `rows`, but rises evenly where that waits for whole batches and for earlier rows.
  double computed_rows = 0;
  double computed_bytes = 0;  ///< Likewise, for `stored_bytes`.

  int64_t model_batches = 0;
  int64_t peak_queued_bytes = 0;
  int peak_open_streams = 0;

  PerStage<StageTimes> stages;
  std::vector<ModelMetrics> models;

  /// Adds another run's rows, batches and reasons, and leaves the times.
  void add_counts(const Metrics& more);

  /// Its part of all the models' `model_seconds`.
  double share_of(size_t model) const;

  /// Each stage's `limiting_seconds` over `seconds`, or 0 without any.
  PerStage<double> limiting_shares() const;

  /// The stage with the most `limiting_seconds`.
  Stage limiting_stage() const;
};

}  // namespace stoker
