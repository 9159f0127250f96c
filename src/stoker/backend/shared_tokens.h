#pragma once

// Under a causal mask a token's state depends only on the tokens before it. So what a sequence has
// in common with the start of the one before it, or with the job's prefix, is computed once.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "stoker/backend/model_batch.h"

namespace stoker {

/// How one sequence is divided. Each member counts tokens from its start.
struct SharedTokens {
  int with_previous = 0;
  int with_prefix = 0;
  int first_pooled = 0;  ///< The results need the last states of the tokens from here to `end`.
  int end = 0;           ///< A last token that is scored is only predicted, and never computed.

  int shared() const { return std::max(with_previous, with_prefix); }
  int own() const { return end - shared(); }
};

/// Divides a batch's sequences in turn, from `first` on, which then has none before it. A pooled
/// token is shared only by sequences that score other endings of the same tokens.
class SharedTokenFinder {
 public:
  explicit SharedTokenFinder(const TokenBatch& batch, int first = 0)
      : batch_(batch), next_(first), ids_(batch.elided_ids(first)) {}

  SharedTokens next();

  /// The whole of the sequence that was divided last.
  std::span<const int32_t> ids() const { return ids_; }

 private:
  const TokenBatch& batch_;
  int next_;
  std::vector<int32_t> ids_;
  int prefix_match_ = -1;  ///< How many of `ids_` are the prefix's; negative at first.
  SharedTokens previous_;
};

/// A masked value that is not finite spoils the tokens before it, which other rows may share. This
/// calls `run` again, alone, for each row that has such a result, with the place of its results.
void redo_spoiled_rows(const TokenBatch& batch, std::span<float> results,
                       const std::function<void(const TokenBatch&, std::span<float>)>& run);

/// How many tokens a back end computes for each sequence of a batch. A row of columns has none.
class ComputedTokens {
 public:
  ComputedTokens() = default;

  /// `shares_prefixes` is BackendInfo's.
  ComputedTokens(const ModelBatch& batch, bool shares_prefixes);

  /// Of the sequences from `first` up to `end`, if the one before them is in their batch.
  int between(int first, int end) const {
    return offsets_.empty() ? 0 : offsets_[end] - offsets_[first];
  }
  int total() const { return offsets_.empty() ? 0 : offsets_.back(); }

  /// How many more a sequence takes if it is not. It is 0 past the last one.
  int repeated(int sequence) const {
    return sequence < std::ssize(repeated_) ? repeated_[sequence] : 0;
  }

 private:
  std::vector<int32_t> offsets_;
  std::vector<int32_t> repeated_;
};

}  // namespace stoker
