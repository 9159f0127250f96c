#pragma once

#include <string>

#include "stoker/cluster/spark_log/log_diagnosis.h"

namespace stoker::cli {

/// What `stoker doctor --spark-event-log` prints for people. The log's own text is made printable.
std::string log_diagnosis_text(const cluster::LogDiagnosis& diagnosis);

}  // namespace stoker::cli
