#pragma once

// Two texts in one sequence, for the tasks of a cross-encoder.

#include <cstdint>
#include <string_view>
#include <vector>

#include "stoker/backend/token_batch.h"
#include "stoker/model/model.h"
#include "stoker/text/shared_encoders.h"

namespace stoker {

/// The tokens of one text of a pair, with no special ones.
struct PairText {
  std::vector<int32_t> ids;

  int size() const { return static_cast<int>(ids.size()); }
};

/// Tokenizes the texts of pairs on one thread. It must outlive neither argument.
class PairTextEncoder {
 public:
  PairTextEncoder(const Model& model, SharedEncoders& encoders)
      : tokenizer_(*model.tokenizer),
        encoder_(encoders.encoder_for(tokenizer_, model.max_tokens)) {}

  /// Fills `tokens` with at most `most` of them. `text` must be valid UTF-8.
  void encode(std::string_view text, int most, PairText& tokens);

 private:
  const Tokenizer& tokenizer_;
  TextEncoder& encoder_;
};

/// Puts the model's special tokens and token types around two texts. Immutable.
class PairFrame {
 public:
  /// Throws ModelError if the model cannot take pairs, and UsageError if its limit is too low.
  explicit PairFrame(const Model& model);

  /// How many tokens the two texts can have between them; at least 2.
  int room() const { return room_; }

  /// Appends a sequence with `first_size` and `second_size` of the texts' tokens, from the end that
  /// the tokenizer keeps. False if it would be empty.
  bool append(const PairText& first, int first_size, const PairText& second, int second_size,
              TokenBatch& batch) const;

  /// The tokens of a pair whose first text begins with `start`, as far as those.
  std::vector<int32_t> opening(const PairText& start) const;

 private:
  PairLayout layout_;
  int room_;
  bool truncates_left_;
  bool has_types_ = false;
};

}  // namespace stoker
