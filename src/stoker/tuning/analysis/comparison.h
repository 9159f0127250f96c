#pragma once

// Paired comparison of options, for a machine whose speed drifts.

#include <span>
#include <vector>

#include "stoker/tuning/analysis/gain.h"
#include "stoker/tuning/analysis/trials.h"

namespace stoker::tuning {

/// Changed options that are being compared with a base.
struct Candidate {
  Changes changes = {};
  double best_rate = 0;  ///< So far; it decides how many rows a trial is given.
  JobStats stats = {};   ///< Of its latest trial.
  Ratios ratios = {};    ///< Of its rate to the base's.
  bool failed = false;
};

/// Runs each candidate beside `base`, and again while it is close and `share` of the budget lasts,
/// `most_rounds` times at most. Gives those that look faster by `least_factor`, the fastest first.
/// Their ratios flatter them, since luck helped to choose them.
std::vector<Candidate> screen(Trials& trials, Candidate& base, std::vector<Candidate> candidates,
                              double least_factor, int most_rounds, double share);

/// Replaces the candidates' ratios by those of new rounds: three, and up to `most_rounds` within
/// the budget. What they show never decides how many are run, so that their intervals hold.
void confirm(Trials& trials, Candidate& base, std::span<Candidate> candidates, int most_rounds);

/// What `confirm` needs at least for that many candidates.
double seconds_to_confirm(const Trials& trials, int candidates);

/// `share` of the budget, or less if that would leave too little to confirm one candidate.
double share_before_confirming(const Trials& trials, double share);

/// Whether confirmed ratios show a gain of that size that noise does not explain.
bool is_proven(const Candidate& candidate, double least_factor);

}  // namespace stoker::tuning
