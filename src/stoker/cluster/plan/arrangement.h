#pragma once

// What to do with a stage's partitions so that they keep every task slot busy.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::cluster {

/// The most partitions that are ever advised, unless there are more slots than that.
inline constexpr int kMostPartitions = 100'000;

/// Partitions count as even if they keep the slots busy for this share of the stage.
inline constexpr double kEvenBusyShare = 0.85;

struct Arrangement {
  enum class Action { kKeep, kCoalesce, kRepartition } action = Action::kKeep;
  int count = 0;  ///< The partitions afterwards: a multiple of the slots.
  std::string reason;
};

/// "keep", "coalesce" or "repartition".
std::string_view name_of(Arrangement::Action action);

/// The share of the slots' time that is spent working, from 0 to 1, if tasks take as long as their
/// `sizes` and start in order as slots come free.
double busy_share(std::span<const int64_t> sizes, int slots);

/// The sizes after `coalesce(count)`, which joins neighbours. On HDFS, Spark goes by locality too.
std::vector<int64_t> coalesced(std::span<const int64_t> sizes, int count);

/// For partitions of these `sizes`, in any one unit: at most about `wanted` even ones, without a
/// shuffle if possible. `wanted` is rounded down to a multiple of the slots, and is at least one.
Arrangement arrange_partitions(std::span<const int64_t> sizes, int slots, int64_t wanted);

}  // namespace stoker::cluster
