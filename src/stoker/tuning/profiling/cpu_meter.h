#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "stoker/base/clock.h"
#include "stoker/tuning/findings.h"

namespace stoker::tuning {

/// Reads from Linux how much processor time this process got and was denied, since the meter was
/// made. A figure that the kernel does not give stays 0.
class CpuMeter {
 public:
  /// `root` is where /proc and /sys are.
  explicit CpuMeter(std::filesystem::path root = "/") : root_(std::move(root)), start_(read()) {}

  /// A thread's waits are counted only while it exists.
  CpuUse use() const;

 private:
  /// Seconds since the machine or the thread started.
  struct Counters {
    double own = 0;
    double busy = 0;
    double stolen = 0;
    double throttled = 0;
    std::map<std::string, double> waited;  ///< By thread.
  };
  Counters read() const;

  std::filesystem::path root_;
  Counters start_;
  Stopwatch watch_;
};

}  // namespace stoker::tuning
