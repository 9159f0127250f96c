#pragma once

// The settings that change a job's speed and nothing else, and the steps between their values.

#include <array>
#include <optional>
#include <vector>

#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

struct Tunable {
  const char* name;
  std::optional<int> JobOptions::* member;
  bool is_the_models;  ///< If not, it is about feeding the model.
};

inline constexpr std::array kTunables = {
    Tunable{"lanes", &JobOptions::lanes, true},
    Tunable{"workers", &JobOptions::workers, false},
    Tunable{"prefetch", &JobOptions::prefetch, false},
    Tunable{"batch_tokens", &JobOptions::batch_tokens, true},
    Tunable{"batch_size", &JobOptions::batch_size, true},
    Tunable{"max_records_per_batch", &JobOptions::max_records_per_batch, false},
};

/// Puts the tunable options that were given back to their defaults. Where the models' defaults
/// differ, it goes only as far as the nearest of them.
Changes to_defaults(const JobFacts& facts);

/// Steps from the settings that `changes` have put in force. Each is empty at the end of its range.
/// A flag gives one value to every model that follows it, so it is stepped only while they all
/// have the same one.
struct Steps {
  const JobFacts& facts;
  const Changes& changes;
  std::vector<JobOptions> in_force;  ///< By model.

  Changes more_lanes() const;
  Changes fewer_lanes() const;
  Changes scaled_batch(double factor) const;

  /// Every step that the tuner tries, those most likely to matter first.
  std::vector<Changes> all() const;
};

}  // namespace stoker::tuning
