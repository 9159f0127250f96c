#include "stoker/tuning/analysis/search.h"

#include <algorithm>
#include <span>
#include <utility>

#include "stoker/base/transformed.h"

namespace stoker::tuning {

Search::Search(Trials& trials, const Candidate& given, SearchLimits limits)
    : trials_(trials), limits_(limits), given_(given), path_({given}), tried_({given.changes}) {
  limits_.share = share_before_confirming(trials, limits.share);
}

std::vector<Changes> Search::step(const std::vector<Changes>& neighbours) {
  std::vector<Candidate> candidates;
  for (const Changes& changes : neighbours) {
    if (std::ranges::count(tried_, changes) > 0) continue;
    tried_.push_back(changes);
    candidates.push_back({.changes = changes});
  }
  const std::vector<Candidate> faster =
      screen(trials_, path_.back(), std::move(candidates), limits_.least_lead,
             limits_.screening_rounds, limits_.share);
  // Memory that sufficed for a while can be taken by another program.
  if (best().failed) {
    path_.pop_back();
    if (path_.empty()) path_ = {given_};
    return {};
  }
  if (!faster.empty()) path_.push_back(faster.front());
  return transformed(faster, &Candidate::changes);
}

bool Search::confirm_best() {
  if (path_.size() == 1) return false;
  confirm(trials_, given_, std::span(path_).last(1), limits_.confirming_rounds);
  return !given_.failed && is_proven(best(), 1);
}

}  // namespace stoker::tuning
