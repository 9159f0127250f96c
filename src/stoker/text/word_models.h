#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/text/merge_table.h"
#include "stoker/text/vocabulary.h"

namespace stoker::text {

/// The rules that cut one word into tokens.
struct WordModel {
  enum class Kind { kWordPiece, kBytePairs, kUnigram };

  Kind kind = Kind::kWordPiece;
  Vocabulary vocabulary;
  /// Only BPE can do without, and then drops the characters that it has no token for.
  std::optional<int32_t> unknown_id;

  // WordPiece
  std::string continuation_prefix = "##";
  size_t max_word_characters = 100;

  // BPE
  MergeTable merges;
  Vocabulary symbols;  ///< See `continuation_suffix`.
  /// The first piece of each merge whose second starts with a metaspace.
  std::vector<std::string> merged_before_metaspace;
  struct BytePairOptions {
    bool byte_level = false;     ///< Whether it starts from bytes, not characters.
    bool byte_fallback = false;  ///< Whether tokens such as <0x0A> spell an unknown character.
    bool fuses_unknown = false;
    bool ignores_merges = false;  ///< For a word that is a token as a whole.
    std::string end_of_word_suffix = {};
    /// If there is one, as in fastBPE, `merges` are of `symbols`. Each result is then sought in the
    /// vocabulary: as it is if it ends the word, and otherwise with this suffix.
    std::string continuation_suffix = {};

    bool operator==(const BytePairOptions&) const = default;
  } byte_pairs;

  // Unigram
  std::vector<double> scores;  ///< Log probabilities, by id.
  double unknown_score = 0;

  bool operator==(const WordModel&) const = default;
};

/// Applies a WordModel on one thread: it owns scratch memory.
class WordSegmenter {
 public:
  virtual ~WordSegmenter() = default;

  /// Appends the tokens of `word`, which is not empty, to the empty `pieces`.
  virtual void segment(std::string_view word, std::vector<Piece>& pieces) = 0;
};

// The segmenter must not outlive the model.
std::unique_ptr<WordSegmenter> make_word_piece_segmenter(const WordModel& model);
std::unique_ptr<WordSegmenter> make_byte_pair_segmenter(const WordModel& model);
std::unique_ptr<WordSegmenter> make_unigram_segmenter(const WordModel& model);

/// For BPE: adds to `model.merges`, which has room. Throws ModelError unless the vocabulary has
/// both pieces and what they become.
void add_merge(std::string_view left, std::string_view right, uint32_t rank, WordModel& model);

/// For BPE: bytes such that, where one comes before a metaspace, cutting the word in two there
/// changes none of its tokens.
std::bitset<256> bytes_that_end_words(const WordModel& model);

/// For Unigram: sets the score of an unknown character, after rounding the others as the reference
/// does.
///
/// When `tokenizers` reads tokenizer.json itself (`read_by_tokenizers`), its JSON parser can be off
/// in a number's last bit. That bit decides between cuts such as "!! !" and "! !!".
void finish_scores(WordModel& model, bool read_by_tokenizers);

}  // namespace stoker::text
