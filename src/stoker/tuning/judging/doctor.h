#pragma once

#include "stoker/tuning/test_bed.h"

namespace stoker::advice {

/// Finds what limits the job, and tries the changes that may lift it, in about `budget` seconds.
Diagnosis diagnose(TestBed& bed, double budget);

}  // namespace stoker::advice
