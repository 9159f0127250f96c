#pragma once

#include <memory>
#include <string>

#include "stoker/backend/cuda/startup_check.h"
#include "stoker/model/transformer/transformer.h"
#include "stoker/options/options.h"

namespace stoker::cuda {

/// One model, as it is to run on each GPU.
struct Workload {
  Transformer transformer;
  int max_sequence_tokens = 0;
  ComputeOptions options;
  std::string prefix = {};  ///< Of messages about this model alone: "model topic: ", or nothing.

  // `make_backends` fills these in.
  std::shared_ptr<const StartupCheck> check = nullptr;
  std::string widened_because = {};  ///< If not empty, 16 bits failed the check, and fp32 runs.

  Precision precision() const {
    if (!widened_because.empty()) return Precision::kFp32;
    return options.precision == Precision::kAuto ? Precision::kFp16 : options.precision;
  }
};

}  // namespace stoker::cuda
