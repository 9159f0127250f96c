#pragma once

// Comparing settings on a machine whose speed wanders.

#include <vector>

#include "stoker/tuning/judging/gain.h"
#include "stoker/tuning/judging/trials.h"

namespace stoker::advice {

/// JobOptions in a race.
struct Entrant {
  Changes changes = {};
  double best_rate = 0;  ///< So far; it decides how many rows a trial is given.
  JobStats stats = {};   ///< Of its latest trial.
  Ratios ratios = {};    ///< To the base of the race.
  bool failed = false;
};

/// Runs each entrant beside `base`, and again while it is close and `share` of the budget lasts,
/// `most_rounds` times at most. Gives those that look faster by `least_factor`, the fastest first.
/// Their ratios flatter them, since luck helped to choose them.
std::vector<Entrant> screen(Trials& trials, Entrant& base, std::vector<Entrant> entrants,
                            double least_factor, int most_rounds, double share);

/// Replaces the entrants' ratios by those of new rounds: three, and up to `most_rounds` within the
/// budget. What they show never decides how many are run, so that their intervals hold.
void confirm(Trials& trials, Entrant& base, std::vector<Entrant>& entrants, int most_rounds);

/// What `confirm` needs at least for that many entrants.
double seconds_to_confirm(const Trials& trials, int entrants);

/// `share` of the budget, or less if that would leave too little to confirm one entrant.
double share_before_confirming(const Trials& trials, double share);

/// Whether confirmed ratios show a gain of that size that noise does not explain.
bool is_proven(const Entrant& entrant, double least_factor);

}  // namespace stoker::advice
