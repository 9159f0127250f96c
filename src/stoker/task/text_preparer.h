#pragma once

#include <memory>
#include <optional>
#include <string>

#include "stoker/model/model.h"
#include "stoker/task/task.h"

namespace stoker {

/// The most tokens that are ever read of one text.
inline constexpr int kMostTextTokens = 1 << 20;

inline constexpr const char* kNotUtf8 = "the text is not valid UTF-8";

/// Text that goes before every row's own.
struct Prompt {
  std::string text;
  int unpooled_tokens = 0;  ///< As in TokenBatch.
};

/// How a row's text becomes sequences.
struct TextReading {
  Prompt prompt = {};

  /// If set, a long text is not cut but covered by windows that share this many tokens, or half of
  /// what the prompt leaves if that is less. Each has the special tokens and the prompt.
  std::optional<int> window_overlap = {};

  /// Whether to fill in `PreparedRows::texts` and `spans`.
  bool with_spans = false;
};

/// A preparer that makes sequences of each row's text, within the model's limit. Each sequence has
/// at least one token to pool; a row that would have none is an error row.
std::unique_ptr<Preparer> make_text_preparer(const Model& model, SharedEncoders& encoders,
                                             TextReading reading = {});

}  // namespace stoker
