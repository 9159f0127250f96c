#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/text_rewriter.h"
#include "stoker/text/tokenizer.h"
#include "stoker/text/tokenizer_spec.h"
#include "stoker/text/word_cache.h"

namespace stoker::text {

/// A spec's added tokens, ready to be looked for.
struct AddedTokenMatchers {
  explicit AddedTokenMatchers(const TokenizerSpec& spec);

  AddedTokenMatcher raw;
  AddedTokenMatcher normalized;
};

/// Where a token came from, before any trimming.
struct TokenSource {
  TextSpan span;
  int32_t leading_spaces = 0;
  int32_t trailing_spaces = 0;
  int32_t length = 0;  ///< In characters, as a WordPiece vocabulary would spell it.
};

/// Finds the first tokens of a text: added tokens, then normalization, added tokens again, words,
/// and the pieces of each word. It belongs to one thread, and must not outlive its arguments.
class TextScanner {
 public:
  /// BPE and Unigram take a longer word in slices of this many bytes, to bound time and memory.
  static constexpr size_t kLongestWord = 1 << 20;

  TextScanner(const TokenizerSpec& spec, const AddedTokenMatchers& matchers, WordCache cache = {});

  /// For a scanner that replaces this one, which must not scan again.
  WordCache take_cache() { return std::move(cache_); }

  /// Stops once it has at least `wanted` tokens. If `partial`, `text` is the start of a longer one,
  /// and only those tokens are given that the rest cannot change. `filter` is told places in
  /// `text`.
  void scan(std::string_view text, bool partial, size_t wanted, bool with_sources,
            const TokenFilter& filter = {});

  std::span<const int32_t> ids() const { return {ids_.data(), count_}; }
  std::span<const TokenSource> sources() const { return sources_; }

 private:
  /// A word whose place in the cache is being fetched from memory while the next words are found.
  struct QueuedWord {
    WordCache::Key key;
    WordCache::Bucket* bucket;
    std::string_view body;
    bool marked;
  };

  // Each of these returns whether the scan goes on.
  bool scan_raw_stretch(std::string_view text, bool partial, size_t offset,
                        const TokenFilter& filter);
  bool scan_parts(size_t step, size_t begin, size_t end, bool partial);
  bool scan_words(size_t begin, size_t end, bool partial);
  bool add_word(Word word, size_t settled);
  bool queue_word(std::string_view body, bool marked);
  bool add_queued_words();
  bool add_slice(const Word& word);
  bool add_token(std::string_view text, std::span<const int32_t> origins, size_t begin, size_t end,
                 int32_t id);

  /// Fills `pieces_`, and returns the text that they cover.
  std::string_view segment(std::string_view body, bool marked);
  bool add_pieces();

  /// The end of the ids so far, with room for `count` more.
  int32_t* room_for_ids(size_t count);

  const TokenizerSpec& spec_;
  const AddedTokenMatchers& matchers_;
  std::unique_ptr<WordSegmenter> segmenter_;
  WordCache cache_;
  std::array<QueuedWord, 32> queue_{};
  size_t queued_ = 0;

  size_t wanted_ = 0;
  bool with_sources_ = false;
  bool with_origins_ = false;
  bool is_first_stretch_ = false;  ///< Whether the rewriter holds the start of the text.
  std::vector<int32_t> ids_;
  size_t count_ = 0;
  std::vector<TokenSource> sources_;

  TextRewriter rewriter_;
  std::vector<int32_t> raw_origins_;         ///< For each byte of the text.
  std::vector<int32_t> normalized_origins_;  ///< For each byte of the rewriter's text.
  std::string marked_word_;
  std::vector<int32_t> word_origins_;
  std::vector<Piece> pieces_;
};

}  // namespace stoker::text
