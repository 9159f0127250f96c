#pragma once

#include <cstdint>
#include <optional>

#include "stoker/options/options.h"
#include "stoker/runtime/metrics.h"

namespace stoker {

/// Throws InputError, with the first reason, if the failed rows so far mean that the run must stop:
/// they exceed `budget` or, without one, nearly every row has failed.
///
/// A percentage is of all the run's rows, which `expected_bytes` (0 if unknown) helps to foresee.
void check_failures_so_far(const Metrics& metrics, const std::optional<ErrorBudget>& budget,
                           int64_t expected_bytes);

/// Likewise, once every row has been counted.
void check_failures_at_end(const Metrics& metrics, const std::optional<ErrorBudget>& budget);

}  // namespace stoker
