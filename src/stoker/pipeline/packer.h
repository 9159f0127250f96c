#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "stoker/backend/backend.h"
#include "stoker/pipeline/batch.h"
#include "stoker/pipeline/length_groups.h"

namespace stoker {

/// One model's queue, which all its lanes pull from: prepared sequences of every stream, oldest
/// first. It only chooses the sequences of a model batch; the lane's thread copies them. For a back
/// end that pads, it chooses those of a like length.
class Packer {
 public:
  explicit Packer(const BackendInfo& backend) : backend_(backend) {}

  /// The rows must have a sequence, and must live until all of them have been run.
  void push(BranchRows& rows);

  bool empty() const { return sequences_ == 0; }

  /// Whether the queue is enough to fill `count` model batches.
  bool fills(int count) const;

  /// Takes as many sequences as fit a model batch, and at least one. The queue must not be empty.
  /// A batch ends early, or late, rather than between sequences that share many tokens.
  std::vector<Slice> take();

  /// Likewise when no more sequences will come: batches shrink with the queue, so that the lanes
  /// that compute side by side finish together.
  std::vector<Slice> take_last();

 private:
  std::vector<Slice> take(int64_t max_tokens, int64_t max_sequences);
  std::vector<Slice> take_in_order(int64_t max_tokens, int64_t max_sequences);

  const BackendInfo& backend_;
  std::deque<Slice> queue_;
  LengthGroups groups_;  ///< In the place of `queue_`, if the back end pads.
  int64_t tokens_ = 0;
  int64_t sequences_ = 0;
};

/// The slices' sequences, end to end.
ModelBatch gather(std::span<const Slice> slices);

/// Where the results of a slice belong, in its batch's outputs.
ResultSpan outputs_of(const Slice& slice);

/// Moves the results of the gathered slices to where they belong.
void scatter(ModelOutputs& outputs, const ModelBatch& gathered, std::span<const Slice> slices);

}  // namespace stoker
