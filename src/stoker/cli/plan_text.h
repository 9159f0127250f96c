#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stoker/cluster/plan/plan.h"
#include "stoker/cluster/plan/plan_options.h"

namespace stoker::cli {

/// The plan as `--format` has it. Throws UsageError for a script that the cluster does not need.
std::string plan_text(const cluster::Plan& plan, cluster::PlanFormat format);

/// Whether that leaves out the plan's notes, which must then reach the user some other way.
bool omits_notes(cluster::PlanFormat format);

/// A blank line, the title, and each setting with its reason; empty if there is none.
std::string settings_section(std::string_view title,
                             const std::vector<cluster::PlannedSetting>& settings);

}  // namespace stoker::cli
