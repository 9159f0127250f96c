#pragma once

// What `stoker doctor` and `stoker tune` print for people. The user's own text is made printable.

#include <string>

#include "stoker/tuning/findings.h"

namespace stoker::cli {

std::string diagnosis_text(const tuning::Diagnosis& diagnosis);
std::string tuning_text(const tuning::Tuning& tuning);

}  // namespace stoker::cli
