#pragma once

// A log's figures as sentences, for both the terminal and the JSON.

#include <string>
#include <vector>

#include "stoker/cluster/spark_log/log_diagnosis.h"

namespace stoker::cluster {

/// With as many decimals as give `all.held` three digits, so that the parts can be added up.
std::string hours_figure(double hours, const HeldHours& all);

/// Their share of `all.held`, as "13%". Hours that print alike have the same share.
std::string whole_percent(double hours, const HeldHours& all);

/// What was held, and how much of it was idle.
std::string idle_sentence(const HeldHours& hours);

/// For a diagnosis that has a PredictedGain.
std::string predicted_gain_sentence(const LogDiagnosis& diagnosis);
std::vector<std::string> predicted_gain_assumptions(const LogDiagnosis& diagnosis);

std::string stage_sentence(const LogDiagnosis& diagnosis, const StageVerdict& verdict);

}  // namespace stoker::cluster
