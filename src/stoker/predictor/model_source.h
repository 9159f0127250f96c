#pragma once

#include <string>

namespace stoker {

/// Where a model came from, for people.
struct ModelSource {
  std::string model = {};     ///< As the user named it.
  std::string revision = {};  ///< Its commit on the Hub, a function's `--version`, or empty.
};

}  // namespace stoker
