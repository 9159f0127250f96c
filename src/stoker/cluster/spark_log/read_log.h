#pragma once

#include <string>

#include "stoker/base/cancellation.h"
#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

/// Streams the log at `path`, which `find_log_files` must take. What is damaged is left out, with a
/// warning. Throws InputError if it is not an event log, or no task ended in it.
SparkHistory read_spark_log(const std::string& path, const Cancellation& cancellation);

}  // namespace stoker::cluster
