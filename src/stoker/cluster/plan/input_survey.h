#pragma once

#include "stoker/base/cancellation.h"
#include "stoker/base/notify.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/job/hooks.h"

namespace stoker::advice {

/// Lists `settings.input`, reads every Parquet footer, and samples rows from all over it: those of
/// `settings.column`, or else whole ones. Throws as `open_input_table` does.
InputSurvey survey_input(const JobOptions& settings, const Hooks& hooks, const Notify& notify,
                         const Cancellation& cancellation);

}  // namespace stoker::advice
