#pragma once

#include "stoker/base/cancellation.h"
#include "stoker/base/notify.h"
#include "stoker/cluster/plan/plan_request.h"
#include "stoker/predictor/hooks.h"

namespace stoker::cluster {

/// Lists `options.input`, reads every Parquet footer, and samples rows from all over it: those of
/// `options.column`, or else whole ones. Throws as `open_input_table` does.
InputLayout inspect_input(const JobOptions& options, const Hooks& hooks, const Notify& notify,
                          const Cancellation& cancellation);

}  // namespace stoker::cluster
