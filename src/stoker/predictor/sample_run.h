#pragma once

#include <arrow/type_fwd.h>

#include "stoker/pipeline/pipeline.h"

namespace stoker {

/// Runs a few rows through a branch and drops the output, for what the back end learns from them.
/// With `blames_rows`, rows that fail do not fail the run.
void run_sample(Scheduler& scheduler, const PipelineLimits& limits, const Branch& branch,
                arrow::ArrayVector inputs, bool blames_rows);

}  // namespace stoker
