#include "stoker/text/utf8.h"
#include "stoker/text/word_models.h"

namespace stoker::text {
namespace {

/// Takes the longest piece again and again. A word that cannot be covered is unknown as a whole.
class WordPieceSegmenter final : public WordSegmenter {
 public:
  explicit WordPieceSegmenter(const WordModel& model)
      : model_(model), continuation_(model.vocabulary.walk(model.continuation_prefix)) {}

  void segment(std::string_view word, std::vector<Piece>& pieces) override {
    if (too_long(word) || !cover(word, pieces)) pieces = {{*model_.unknown_id, word.size()}};
  }

 private:
  bool too_long(std::string_view word) const {
    const size_t limit = model_.max_word_characters;
    return word.size() > limit && (word.size() / 4 > limit || count_characters(word) > limit);
  }

  bool cover(std::string_view word, std::vector<Piece>& pieces) const {
    Vocabulary::Node from = Vocabulary::kRoot;
    for (size_t at = 0; at < word.size(); at = pieces.back().end, from = continuation_) {
      const auto piece = model_.vocabulary.longest_match(word, at, from);
      if (!piece) return false;
      pieces.push_back(*piece);
    }
    return true;
  }

  const WordModel& model_;
  Vocabulary::Node continuation_;
};

}  // namespace

std::unique_ptr<WordSegmenter> make_word_piece_segmenter(const WordModel& model) {
  return std::make_unique<WordPieceSegmenter>(model);
}

}  // namespace stoker::text
