#pragma once

// The objects of `--json`, whose keys docs/reference/doctor.md explains.

#include <string>
#include <vector>

#include "stoker/base/json_text.h"
#include "stoker/tuning/findings.h"

namespace stoker::tuning {

OrderedJson notes_json(const std::vector<Note>& notes);
std::string diagnosis_json(const Diagnosis& diagnosis);
std::string tuning_json(const Tuning& tuning);

}  // namespace stoker::tuning
