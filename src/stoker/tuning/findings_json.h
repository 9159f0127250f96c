#pragma once

// The objects of `--json`, whose keys docs/reference/doctor.md explains.

#include <string>

#include "stoker/tuning/findings.h"

namespace stoker::tuning {

std::string diagnosis_json(const Diagnosis& diagnosis);
std::string tuning_json(const Tuning& tuning);

}  // namespace stoker::tuning
