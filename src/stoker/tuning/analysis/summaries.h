#pragma once

// The opening sentences of the findings. Each is a function of figures that are printed with it.

#include <string>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

bool has_tried_changes(const std::vector<Trial>& trials);

/// To three digits at least, so that rows over it give the time: "0.0412", "12.5", "1,250".
std::string precise_rate(double rate);

/// "1.85 times as fast (1.17 to 2.93 over 3 rounds)".
std::string gain_text(const Gain& gain);

std::string diagnosis_summary(const Diagnosis& diagnosis);

/// `found` is where the search ended, and `repeated` its gain when it was timed afresh.
std::string tuning_summary(const Tuning& tuning, const Changes& found, const Gain& repeated);

}  // namespace stoker::tuning
