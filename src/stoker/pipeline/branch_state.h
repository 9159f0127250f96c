#pragma once

#include <memory>

#include "stoker/backend/backend.h"
#include "stoker/pipeline/packer.h"
#include "stoker/pipeline/pipeline.h"
#include "stoker/pipeline/reuse.h"
#include "stoker/pipeline/row_cost.h"

namespace stoker {

/// A branch in the course of one run.
struct BranchState : Branch {
  BranchState(const Branch& branch, const BackendInfo& backend)
      : Branch(branch),
        backend(backend),
        cache(reuse_bytes > 0 ? std::make_unique<ReuseCache>(reuse_bytes) : nullptr),
        packer(backend),
        cost(*task, backend) {}

  const BackendInfo& backend;
  std::unique_ptr<ReuseCache> cache;  ///< May be null.

  // These are guarded by the scheduler's mutex.
  Packer packer;
  RowCost cost;
  double taken_rows = 0;           ///< By lanes, or needing none; in proportion to their sequences.
  double part_filled_seconds = 0;  ///< For which it has waited while no branch had a full batch.
  double waited_seconds = 0;       ///< For which it has had sequences and been given no lane.
};

}  // namespace stoker
