#pragma once

#include "stoker/cluster/plan/plan_request.h"
#include "stoker/job/job.h"

namespace stoker::cluster {

/// Lists `options.input`, reads every Parquet footer, and samples rows from all over it: those of
/// `options.column`, or else whole ones. Throws as `open_input_table` does.
InputLayout inspect_input(const JobOptions& options, const JobContext& context);

}  // namespace stoker::cluster
