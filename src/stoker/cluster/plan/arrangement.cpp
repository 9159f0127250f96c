#include "stoker/cluster/plan/arrangement.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <queue>

#include "stoker/base/error.h"

namespace stoker::cluster {
namespace {

/// How many counts to try for `coalesce`, one wave of tasks apart.
constexpr int kCountsToTry = 8;

int64_t whole_waves(int64_t partitions, int slots) {
  return std::max<int64_t>(std::min<int64_t>(partitions, kMostPartitions) / slots, 1);
}

}  // namespace

std::string_view name_of(Arrangement::Action action) {
  constexpr std::array kNames = {"keep", "coalesce", "repartition"};
  return kNames.at(static_cast<size_t>(action));
}

double busy_share(std::span<const int64_t> sizes, int slots) {
  std::priority_queue<double, std::vector<double>, std::greater<>> ends;
  double total = 0;
  double last_end = 0;
  for (const int64_t size : sizes) {
    auto end = static_cast<double>(size);
    total += end;
    if (std::ssize(ends) == slots) {
      end += ends.top();
      ends.pop();
    }
    ends.push(end);
    last_end = std::max(last_end, end);
  }
  return last_end > 0 ? total / slots / last_end : 0;
}

std::vector<int64_t> coalesced(std::span<const int64_t> sizes, int count) {
  const int64_t groups = std::min<int64_t>(count, std::ssize(sizes));
  const auto start = [&](int64_t group) {
    return sizes.begin() + group * std::ssize(sizes) / groups;
  };
  std::vector<int64_t> joined(groups);
  for (int64_t group = 0; group < groups; ++group) {
    joined[group] = std::accumulate(start(group), start(group + 1), int64_t{0});
  }
  return joined;
}

Arrangement arrange_partitions(std::span<const int64_t> sizes, int slots, int64_t wanted) {
  using Action = Arrangement::Action;
  if (slots < 1) throw UsageError("partitions need at least one task slot, not {}", slots);
  const int64_t given = std::ssize(sizes);
  const int64_t filled = given - std::ranges::count(sizes, 0);
  const int shuffled = static_cast<int>(whole_waves(wanted, slots) * slots);
  if (filled < slots) {
    return {Action::kRepartition, shuffled,
            fmt::format("partitions with rows are too few: {} for {} slots", filled, slots)};
  }

  const int64_t most_waves = whole_waves(std::min(wanted, filled), slots);
  for (int64_t waves = most_waves; waves > std::max<int64_t>(most_waves - kCountsToTry, 0);
       --waves) {
    const int count = static_cast<int>(waves * slots);
    if (busy_share(coalesced(sizes, count), slots) < kEvenBusyShare) continue;
    if (count == given) {
      return {Action::kKeep, count,
              fmt::format("the partitions are even, and each slot gets {}", waves)};
    }
    return {Action::kCoalesce, count,
            fmt::format("{} partitions join evenly without a shuffle, and each slot gets {}", given,
                        waves)};
  }
  return {Action::kRepartition, shuffled,
          fmt::format("the {} partitions do not join into even ones for {} slots; a shuffle costs "
                      "less than idle slots",
                      given, slots)};
}

}  // namespace stoker::cluster
