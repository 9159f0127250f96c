#pragma once

// The settings that change a job's speed and nothing else, and the steps between their values.

#include <array>
#include <optional>
#include <vector>

#include "stoker/tuning/test_bed.h"

namespace stoker::advice {

struct Knob {
  const char* name;
  std::optional<int> JobOptions::* member;
  bool is_the_models;  ///< If not, it is about feeding the model.
};

inline constexpr std::array kKnobs = {
    Knob{"lanes", &JobOptions::lanes, true},
    Knob{"workers", &JobOptions::workers, false},
    Knob{"prefetch", &JobOptions::prefetch, false},
    Knob{"batch_tokens", &JobOptions::batch_tokens, true},
    Knob{"batch_size", &JobOptions::batch_size, true},
    Knob{"max_records_per_batch", &JobOptions::max_records_per_batch, false},
};

/// Puts the knobs that were given back to their defaults.
Changes to_defaults(const JobFacts& facts);

/// Steps from the settings that `changes` have put `in_force`. Each is empty at the end of its
/// range.
struct Steps {
  const JobFacts& facts;
  const Changes& changes;
  const JobOptions& in_force;

  Changes more_lanes() const;
  Changes fewer_lanes() const;
  Changes scaled_batch(double factor) const;
  Changes scaled_workers(double factor) const;

  /// Every step that the tuner tries, those most likely to matter first.
  std::vector<Changes> all() const;
};

}  // namespace stoker::advice
