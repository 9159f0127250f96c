#pragma once

#include <vector>

#include "stoker/tuning/trial_runner.h"

namespace stoker::tuning {

/// What a projection of `seconds` allows for, and what it does not.
std::vector<Note> notes_on_projection(const JobFacts& facts, const CpuUse& cpu, double seconds);

/// Those, and what the user should know of the input's shape. `diagnosis` has its verdict and its
/// projected time.
std::vector<Note> take_notes(const JobFacts& facts, const Diagnosis& diagnosis);

/// Likewise for a job that has run, with a recording, and was limited by `stage`.
std::vector<Note> take_notes(const JobStats& run, Stage stage);

}  // namespace stoker::tuning
