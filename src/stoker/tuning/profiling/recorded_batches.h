#pragma once

// What passed through a back end, so that the model can run without the job and the job without it.

#include <memory>
#include <vector>

#include "stoker/backend/backend.h"

namespace stoker::tuning {

/// The first batches of a run, as far as a bound on memory allows, and their results.
struct RecordedBatches {
  std::vector<ModelBatch> batches;
  std::vector<float> token_results;     ///< Of a model with a result for each token.
  std::vector<SequenceResult> results;  ///< Of a user's own model, less any that failed.
};

/// `backend`, which also writes to `recorded`. Read that only once no lane runs. `token_width` is
/// the floats in a token's result, and 0 if the results are those of sequences.
std::shared_ptr<const Backend> make_recording_backend(std::shared_ptr<const Backend> backend,
                                                      int token_width, RecordedBatches& recorded);

/// A back end like `info`'s that costs nothing, since it gives the recorded results in turn. It
/// serves where random results would not: a user's columns have types of their own, and random
/// labels would make an entity of every word. `recorded` must outlive it.
std::shared_ptr<const Backend> make_playback_backend(const BackendInfo& info, int token_width,
                                                     const RecordedBatches& recorded);

}  // namespace stoker::tuning
