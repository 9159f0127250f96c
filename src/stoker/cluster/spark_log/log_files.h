#pragma once

#include <string>
#include <vector>

#include "stoker/table/storage/storage.h"

namespace stoker::cluster {

struct LogPart {
  std::string path;
  bool follows_gap = false;
};

struct LogFiles {
  std::vector<LogPart> parts;  ///< In the order of their events.
  std::vector<std::string> warnings;
};

/// `path` is a single log, the folder of one that Spark or Databricks rolled, or a folder above
/// just one of those, such as a Databricks cluster's. Throws InputError otherwise, and for a codec
/// that cannot be read.
LogFiles find_log_files(Storage& storage, const std::string& path);

}  // namespace stoker::cluster
