#pragma once

#include "stoker/job/output/destination.h"

namespace stoker {

/// A folder of Parquet parts, of which this run writes those that its shard still lacks.
std::unique_ptr<Destination> open_folder_destination(const JobDefinition& job,
                                                     const std::shared_ptr<Storage>& storage,
                                                     const Notify& notify);

}  // namespace stoker
