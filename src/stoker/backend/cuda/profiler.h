#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "stoker/backend/cuda/context.h"
#include "stoker/backend/cuda/startup_check.h"

namespace stoker::cuda {

/// Times every kernel of one model's forward passes on a stream, by the GPU's clock, for
/// STOKER_CUDA_PROFILE. One thread at a time may use it, inside a Context::Scope.
class Profiler {
 public:
  /// The stream must outlive this. Throws OutputError if `file` cannot be written.
  Profiler(Stream& stream, const std::string& file, CheckOutcome check);
  Profiler(const Profiler&) = delete;

  /// Appends one line of JSON to the file.
  ~Profiler();

  void begin_pass();

  /// Waits for the stream.
  void end_pass();

 private:
  struct Total {
    int64_t launches = 0;
    double seconds = 0;
  };

  void record_event();

  Stream& stream_;
  std::ofstream file_;
  CheckOutcome check_;
  std::vector<std::string> kernels_;  ///< Of this pass. Kernel i runs between events i and i + 1.
  std::vector<Event> events_;
  std::map<std::string, Total> totals_;
};

}  // namespace stoker::cuda
