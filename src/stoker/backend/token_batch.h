#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace stoker {

/// Token sequences laid end to end, with no padding. No sequence is empty.
///
/// An image is a sequence too: a class token and a token for each patch, all with id 0.
struct TokenBatch {
  std::vector<int32_t> ids;

  /// Each token's type, for pairs of texts. Empty means that every token has type 0.
  std::vector<int32_t> types;

  /// Sequence s is ids[offsets[s]] up to, but not including, ids[offsets[s + 1]].
  std::vector<int32_t> offsets = {0};

  /// How many tokens at the start of every sequence are left out of pooling: a prompt, for a model
  /// that does not include it.
  int32_t unpooled_tokens = 0;

  /// For images: [sequences, height, width, RGB], resized and cropped but not yet normalised.
  std::vector<uint8_t> pixels = {};

  /// For a language model: how many tokens at the end of each sequence are scored. There is at
  /// least one, and one before them. A sequence's result is the sum of their log-probabilities.
  std::vector<int32_t> scored = {};

  /// For a language model, whose labels would each repeat a row's prompt: how many tokens at the
  /// start of each sequence are left out of `ids`, because they are those of the sequence before.
  /// It is 0 for a row's first sequence. Empty means that all are whole.
  std::vector<int32_t> elided = {};

  /// The instruction that a job's sequences are expected to begin with, or null. They hold these
  /// tokens themselves, so it changes no result: a back end may keep their keys and values.
  std::shared_ptr<const std::vector<int32_t>> prefix = {};

  int sequences() const { return static_cast<int>(offsets.size()) - 1; }
  int tokens() const { return offsets.back(); }
  int length(int sequence) const { return offsets[sequence + 1] - offsets[sequence]; }

  /// Like `length`, it leaves out elided tokens.
  std::span<const int32_t> sequence(int index) const {
    return std::span(ids).subspan(offsets[index], length(index));
  }

  int elided_tokens(int sequence) const { return elided.empty() ? 0 : elided[sequence]; }
  std::vector<int32_t> elided_ids(int sequence) const;

  /// Results have a row for each sequence, or for each token.
  int first_result_row(int sequence, bool per_token) const {
    return per_token ? offsets[sequence] : sequence;
  }
  int result_rows(bool per_token) const { return first_result_row(sequences(), per_token); }

  /// The pixels of `count` sequences from `first` on. Empty for text.
  std::span<const uint8_t> images(int first, int count) const;

  /// Appends an image of `length` tokens, and returns its `bytes` of pixels, to be written.
  std::span<uint8_t> add_image(int length, size_t bytes);

  /// The index in `ids` of the token that Pooling::kCls takes: the first one that is pooled or,
  /// if none is, the very first.
  int cls_token(int sequence) const {
    return offsets[sequence] + (unpooled_tokens < length(sequence) ? unpooled_tokens : 0);
  }

  /// Writes each token's row in the position table, by the rule of Embeddings::padding_id.
  void write_positions(std::optional<int> padding_id, int32_t* positions) const;

  /// Appends `count` sequences of `other`, from `first` on. The first of them becomes whole.
  void append(const TokenBatch& other, int first, int count);
};

}  // namespace stoker
