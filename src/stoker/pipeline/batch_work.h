#pragma once

// What the stages do to a batch. Each runs on one thread and touches nothing that another does.

#include <cstdint>
#include <span>

#include "stoker/pipeline/batch.h"
#include "stoker/pipeline/branch_state.h"
#include "stoker/pipeline/preparer_pool.h"

namespace stoker {

/// Fills the batch from its stream, opening the source first if need be. At the stream's end it
/// closes the source and leaves the batch without rows.
void read_batch(Batch& batch, Streams& streams, int64_t max_rows, int64_t max_bytes);

/// Makes the batch's sequences in every branch, and room for their results.
void prepare_batch(Batch& batch, std::span<const BranchState> branches, Preparers& preparers);

/// Makes one branch's result columns, once all its sequences have been run and its ReusePlan can
/// be assembled.
void finish_rows(BranchRows& rows, const BranchState& branch);

/// Hands the output rows to the stream's sink, opening it first if need be, and lets go of them.
void write_batch(Batch& batch, Streams& streams);

void close_sink(StreamState& stream, Streams& streams);

}  // namespace stoker
