#pragma once

#include <vector>

#include "stoker/tuning/analysis/comparison.h"
#include "stoker/tuning/analysis/trials.h"
#include "stoker/tuning/changes.h"

namespace stoker::tuning {

struct SearchLimits {
  double least_lead =
      1;  ///< How many times as fast as the best a candidate must look to replace it.
  int screening_rounds = 1;
  int confirming_rounds = 1;
  double share = 1;  ///< Of the budget, for the steps.
};

/// Hill climbing by paired comparisons, for `stoker tune` and `stoker.spark.tune`. The caller
/// proposes the neighbours of each step, and only the trial runner interprets their changes.
class Search {
 public:
  Search(Trials& trials, const Candidate& given, SearchLimits limits);

  const Candidate& given() const { return given_; }
  const Candidate& best() const { return path_.back(); }

  /// Compares the neighbours that are new with the best so far, and moves to the fastest. Gives all
  /// that looked faster, the fastest first, so it is empty if there was no move.
  std::vector<Changes> step(const std::vector<Changes>& neighbours);

  /// Replaces the ratios of the best by those of new rounds against the given. Returns whether they
  /// prove a gain.
  bool confirm_best();

 private:
  Trials& trials_;
  SearchLimits limits_;
  Candidate given_;
  std::vector<Candidate> path_;  ///< From the given to the best so far.
  std::vector<Changes> tried_;
};

}  // namespace stoker::tuning
