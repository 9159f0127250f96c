#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "stoker/cluster/spark_log/history.h"

namespace stoker::cluster {

struct ShortageSign {
  Shortage shortage = Shortage::kUnknown;
  std::string line;  ///< That shows it, cut short.
};

/// What the message of a failed task or a lost executor says about memory, if anything.
std::optional<ShortageSign> find_shortage(std::string_view message);

}  // namespace stoker::cluster
