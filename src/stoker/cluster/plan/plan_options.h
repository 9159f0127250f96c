#pragma once

// The flags of `stoker plan`, and the request that they stand for.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "stoker/cluster/plan/plan_request.h"
#include "stoker/job/job.h"
#include "stoker/options/option.h"

namespace stoker::cluster {

enum class PlanFormat { kText, kJson, kConf, kDefaults, kDatabricks, kScript };

std::string_view name_of(ClusterManager manager);

/// Of JobOptions, only the members that `plan_option_groups` names have an effect.
struct PlanOptions : JobOptions {
  int nodes = 1;  ///< 0 for a single-node cluster on Databricks.
  std::optional<int> cores;
  int gpus = 0;
  std::optional<int64_t> memory;
  std::optional<int64_t> gpu_memory;
  ClusterManager cluster_manager = ClusterManager::kAuto;
  std::string discovery_script;

  Runner runner = Runner::kStoker;  ///< `--for`.
  std::optional<int> tasks_per_gpu;
  std::optional<int64_t> task_gpu_memory;
  PlanFormat format = PlanFormat::kText;
};

/// Every option, in the order of the help.
std::span<const OptionGroupOf<PlanOptions>> plan_option_groups();

/// Checks the flags, inspects the input and sizes the model, downloading it if need be. Throws
/// UsageError, InputError or ModelError.
PlanRequest gather_request(const PlanOptions& options, const JobContext& context);

}  // namespace stoker::cluster
