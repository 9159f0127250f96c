#pragma once

#include <cstdint>
#include <string>

namespace stoker {

/// The files that `--input` reaches and that are not read, for one reason.
struct PassedOver {
  std::string reason;  ///< Follows "a file" or "3 files", as "of 0 bytes" does.
  int64_t files = 0;   ///< A folder that is not entered counts as one.
  std::string example;
};

}  // namespace stoker
