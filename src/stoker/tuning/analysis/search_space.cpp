#include "stoker/tuning/analysis/search_space.h"

#include <algorithm>
#include <limits>

namespace stoker::tuning {
namespace {

constexpr int kLeastBatchTokens = 32;

/// Of the default. A lane's scratch memory grows with its batch.
constexpr int kMostBatchMultiple = 16;

constexpr int kMostPrefetch = 1024;
constexpr int kLeastRecords = 64;
constexpr int kMostRecords = 65'536;

/// More workers than cores serve only to wait for storage, and each open partition takes memory.
constexpr int kMostWaitingWorkers = 32;

/// Nothing if the bounds allow no move in that direction.
Changes step_to(const char* name, int from, double to, int least, int most) {
  const auto value = static_cast<int64_t>(std::clamp<double>(to, least, std::max(least, most)));
  if (to > from ? value <= from : value >= from) return {};
  return {{name, value}};
}

/// Whether the input's batches would be the same under both budgets of tokens.
bool packs_alike(const InputProfile& input, double smaller, double larger, double most_sequences) {
  if (input.row_tokens.empty()) return false;
  const double all_tokens = input.rows * input.tokens_per_row;
  return larger < 2 * input.length_at(0.1) ||
         smaller >= std::min(all_tokens, most_sequences * input.length_at(1));
}

}  // namespace

Changes to_defaults(const JobFacts& facts) {
  Changes changes;
  for (const Tunable& tunable : kTunables) {
    const std::optional<int> usual = facts.by_default.*tunable.member;
    if (tunable.member == &JobOptions::batch_tokens && !facts.has_tokens()) continue;
    if (facts.given.*tunable.member && facts.given.*tunable.member != usual) {
      changes.push_back({tunable.name, int64_t{*usual}});
    }
  }
  return combined(changes, {});
}

Changes Steps::more_lanes() const {
  const int lanes = *in_force.lanes;
  return step_to("lanes", lanes, lanes < 4 ? lanes + 1 : 2 * lanes, 1, facts.backend.most_lanes);
}

Changes Steps::fewer_lanes() const {
  const int lanes = *in_force.lanes;
  return step_to("lanes", lanes, lanes <= 4 ? lanes - 1 : lanes / 2, 1, lanes);
}

Changes Steps::scaled_batch(double factor) const {
  const JobOptions& usual = facts.by_default;
  Changes rows = step_to("batch_size", *in_force.batch_size, factor * *in_force.batch_size, 1,
                         kMostBatchMultiple * std::min(*usual.batch_size, 1 << 20));
  if (!facts.has_tokens()) {
    return std::min(factor, 1.0) * *in_force.batch_size >= facts.input.rows ? Changes() : rows;
  }

  Changes tokens = step_to("batch_tokens", *in_force.batch_tokens, factor * *in_force.batch_tokens,
                           kLeastBatchTokens, kMostBatchMultiple * *usual.batch_tokens);
  // Left alone, the rows follow the tokens.
  const bool rows_are_set = facts.given.batch_size || has_change(changes, "batch_size");
  const double most_sequences =
      rows_are_set && factor < 1 ? *in_force.batch_size : std::numeric_limits<double>::infinity();
  if (packs_alike(facts.input, std::min(factor, 1.0) * *in_force.batch_tokens,
                  std::max(factor, 1.0) * *in_force.batch_tokens, most_sequences)) {
    return {};
  }
  return rows_are_set && factor > 1 ? combined(tokens, rows) : tokens;
}

Changes Steps::scaled_workers(double factor) const {
  return step_to("workers", *in_force.workers, factor * *in_force.workers, 1,
                 std::max(kMostWaitingWorkers, *in_force.threads));
}

std::vector<Changes> Steps::all() const {
  const auto both = [](const Changes& one, const Changes& other) {
    return one.empty() || other.empty() ? Changes() : combined(one, other);
  };
  const int records = *in_force.max_records_per_batch;
  const auto scaled_records = [&](double factor) {
    return step_to("max_records_per_batch", records, factor * records, kLeastRecords, kMostRecords);
  };
  std::vector<Changes> steps = {
      scaled_batch(2),
      more_lanes(),
      scaled_batch(0.5),
      scaled_workers(4),
      step_to("prefetch", *in_force.prefetch, 4.0 * *in_force.prefetch, 1, kMostPrefetch),
      scaled_records(4),
      both(more_lanes(), scaled_batch(0.5)),
      both(fewer_lanes(), scaled_batch(2)),
      fewer_lanes(),
      scaled_workers(0.5),
      scaled_records(0.25),
  };
  std::erase(steps, Changes());
  return steps;
}

}  // namespace stoker::tuning
