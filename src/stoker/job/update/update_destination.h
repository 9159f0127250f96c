#pragma once

#include <memory>

#include "stoker/job/update/commits.h"
#include "stoker/job/update/donors.h"

namespace stoker {

/// What these refer to must outlive the destination.
struct UpdateContext {
  JobDefinition job;  ///< Its input has the files of the plan's work.
  std::shared_ptr<Storage> storage;
  const OutputState& state;
  Commits& commits;
  const Notify& notify;
  OpenHeldInput open_held_input;
};

/// This shard's share of a proposed plan. The run that completes the plan commits it.
std::unique_ptr<Destination> open_update_destination(UpdateContext context, Manifest plan);

/// For an output that is up to date.
std::unique_ptr<Destination> finished_destination(int64_t rows);

}  // namespace stoker
