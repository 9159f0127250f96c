#pragma once

#include "stoker/tuning/test_bed.h"

namespace stoker::advice {

/// Searches the knobs, from the settings given, for about `budget` seconds. It moves to the best of
/// a few steps until none helps, and then races where it ended against where it began.
Tuning tune(TestBed& bed, double budget);

}  // namespace stoker::advice
