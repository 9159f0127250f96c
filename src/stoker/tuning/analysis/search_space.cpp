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

/// For one model. Unless `rows_are_set`, a batch's rows follow its tokens.
Changes scaled_batch_of(const ModelFacts& model, const JobOptions& in_force, double factor,
                        bool rows_are_set) {
  const JobOptions& usual = model.by_default;
  Changes rows = step_to("batch_size", *in_force.batch_size, factor * *in_force.batch_size, 1,
                         kMostBatchMultiple * std::min(*usual.batch_size, 1 << 20));
  if (!model.has_tokens()) {
    return std::min(factor, 1.0) * *in_force.batch_size >= model.input.rows ? Changes() : rows;
  }

  Changes tokens = step_to("batch_tokens", *in_force.batch_tokens, factor * *in_force.batch_tokens,
                           kLeastBatchTokens, kMostBatchMultiple * *usual.batch_tokens);
  const double most_sequences =
      rows_are_set && factor < 1 ? *in_force.batch_size : std::numeric_limits<double>::infinity();
  if (packs_alike(model.input, std::min(factor, 1.0) * *in_force.batch_tokens,
                  std::max(factor, 1.0) * *in_force.batch_tokens, most_sequences)) {
    return {};
  }
  return rows_are_set && factor > 1 && model.follows("batch_size") ? combined(tokens, rows)
                                                                   : tokens;
}

/// The step that one model wants, if it reaches that model and is the same step for all it reaches.
Changes if_shared(const Steps& steps, size_t model, Changes step) {
  const std::vector<ModelFacts>& models = steps.facts.models;
  for (const Change& change : step) {
    if (!models[model].follows(change.name)) return {};
    const Option& option = option_named(change.name);
    for (size_t other = 0; other < models.size(); ++other) {
      if (models[other].follows(change.name) &&
          option.get(steps.in_force[other]) != option.get(steps.in_force[model])) {
        return {};
      }
    }
  }
  return step;
}

}  // namespace

Changes to_defaults(const JobFacts& facts) {
  Changes changes;
  for (const Tunable& tunable : kTunables) {
    std::vector<int> defaults;
    for (const ModelFacts& model : facts.models) {
      if (model.follows(tunable.name)) defaults.push_back(*(model.by_default.*tunable.member));
    }
    const std::optional<int> given = facts.given.*tunable.member;
    if (!given || defaults.empty()) continue;
    const auto [least, most] = std::ranges::minmax(defaults);
    const int nearest = std::clamp(*given, least, most);
    if (nearest != *given) changes.push_back({tunable.name, int64_t{nearest}});
  }
  return combined(changes, {});
}

Changes Steps::more_lanes() const {
  int most = std::numeric_limits<int>::max();
  for (const ModelFacts& model : facts.models) most = std::min(most, model.backend.most_lanes);
  const int lanes = *in_force.front().lanes;
  return if_shared(*this, 0, step_to("lanes", lanes, lanes < 4 ? lanes + 1 : 2 * lanes, 1, most));
}

Changes Steps::fewer_lanes() const {
  const int lanes = *in_force.front().lanes;
  return if_shared(*this, 0, step_to("lanes", lanes, lanes <= 4 ? lanes - 1 : lanes / 2, 1, lanes));
}

Changes Steps::scaled_batch(double factor) const {
  for (size_t index = 0; index < facts.models.size(); ++index) {
    const ModelFacts& model = facts.models[index];
    if (!model.has_work) continue;
    const bool rows_are_set =
        facts.given.batch_size || has_change(changes, "batch_size") || !model.follows("batch_size");
    Changes step =
        if_shared(*this, index, scaled_batch_of(model, in_force[index], factor, rows_are_set));
    if (!step.empty()) return step;
  }
  return {};
}

std::vector<Changes> Steps::all() const {
  const auto both = [](const Changes& one, const Changes& other) {
    return one.empty() || other.empty() ? Changes() : combined(one, other);
  };
  const JobOptions& job = in_force.front();
  const auto scaled_workers = [&](double factor) {
    return step_to("workers", *job.workers, factor * *job.workers, 1,
                   std::max(kMostWaitingWorkers, *job.threads));
  };
  const int records = *job.max_records_per_batch;
  const auto scaled_records = [&](double factor) {
    return step_to("max_records_per_batch", records, factor * records, kLeastRecords, kMostRecords);
  };
  std::vector<Changes> steps = {
      scaled_batch(2),
      more_lanes(),
      scaled_batch(0.5),
      scaled_workers(4),
      step_to("prefetch", *job.prefetch, 4.0 * *job.prefetch, 1, kMostPrefetch),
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
