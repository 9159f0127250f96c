#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "stoker/text/utf8.h"
#include "stoker/text/word_models.h"

namespace stoker::text {
namespace {

/// What serde_json makes of the shortest decimal form of `value`: it rounds the digits to a double,
/// and rounds again when it divides by a power of ten.
double round_twice(double value) {
  std::array<char, 24> text{};  // Too small for a divisor that a double cannot hold exactly.
  const auto [end, error] =
      std::to_chars(text.begin(), text.end(), std::abs(value), std::chars_format::fixed);
  if (error != std::errc() || std::abs(value) > 1e15) return value;
  uint64_t digits = 0;
  double divisor = 1;
  bool past_point = false;
  for (const char* c = text.begin(); c != end; ++c) {
    if (past_point) divisor *= 10;
    past_point = past_point || *c == '.';
    if (*c != '.') digits = digits * 10 + (*c - '0');
  }
  return std::copysign(static_cast<double>(digits) / divisor, value);
}

/// Finds the likeliest sequence of pieces by Viterbi's algorithm. Scores are added in the
/// reference's order and precision, because rounding decides between equally likely sequences.
class UnigramSegmenter final : public WordSegmenter {
 public:
  explicit UnigramSegmenter(const WordModel& model) : model_(model) {}

  void segment(std::string_view word, std::vector<Piece>& pieces) override {
    const int32_t unknown = *model_.unknown_id;
    paths_.assign(word.size() + 1, {});
    for (size_t begin = 0, next = 0; begin < word.size(); begin = next) {
      next_character(word, next);
      bool known = false;
      model_.vocabulary.for_each_match(word, begin, Vocabulary::kRoot, [&](Piece piece) {
        extend(begin, piece, model_.scores[piece.id]);
        known = known || piece.end == next;
      });
      if (!known) extend(begin, {unknown, next}, model_.unknown_score);
    }

    for (size_t end = word.size(); end > 0; end = paths_[end].last_begin) {
      const int32_t id = paths_[end].last_id;
      const bool fused = id == unknown && !pieces.empty() && pieces.back().id == unknown;
      if (!fused) pieces.push_back({id, end});
    }
    std::reverse(pieces.begin(), pieces.end());
  }

 private:
  static constexpr int32_t kUnreached = -1;

  /// The best way found to cover the word up to some byte.
  struct Path {
    double score = 0;
    uint32_t last_begin = 0;
    int32_t last_id = kUnreached;
  };

  void extend(size_t begin, Piece piece, double piece_score) {
    const double score = piece_score + paths_[begin].score;
    Path& path = paths_[piece.end];
    if (path.last_id == kUnreached || score > path.score) {
      path = {score, static_cast<uint32_t>(begin), piece.id};
    }
  }

  const WordModel& model_;
  std::vector<Path> paths_;
};

}  // namespace

std::unique_ptr<WordSegmenter> make_unigram_segmenter(const WordModel& model) {
  return std::make_unique<UnigramSegmenter>(model);
}

void finish_scores(WordModel& model, bool read_by_tokenizers) {
  constexpr double kUnknownPenalty = 10;
  if (read_by_tokenizers) std::ranges::transform(model.scores, model.scores.begin(), round_twice);
  model.unknown_score = std::ranges::min(model.scores) - kUnknownPenalty;
}

}  // namespace stoker::text
