#pragma once

#include <cstdint>
#include <string_view>

#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

/// Adds to the history's losses if the message of a failed task or a lost executor blames memory.
void count_memory_loss(std::string_view message, int64_t stage, SparkHistory& history);

}  // namespace stoker::cluster
