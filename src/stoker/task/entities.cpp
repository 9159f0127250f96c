#include "stoker/task/entities.h"

#include <algorithm>
#include <cmath>

#include "stoker/text/unicode.h"

namespace stoker {
namespace {

/// Consecutive words that belong together, be they an entity or not.
struct WordRun {
  std::string_view kind;
  int32_t start = 0;
  int32_t end = 0;
  int words = 0;
  double confidences = 0;
};

std::vector<WordRun> group_words(std::span<const TaggedToken> tokens,
                                 const std::vector<Tag>& tags) {
  std::vector<WordRun> runs;
  bool is_open = false;
  for (const auto& [span, logits] : tokens) {
    if (runs.empty() || !span.continues_word) {
      const auto best = std::ranges::max_element(logits);
      const Tag& tag = tags[best - logits.begin()];
      if (!is_open || tag.begins || tag.kind != runs.back().kind) {
        runs.push_back({.kind = tag.kind, .start = span.begin});
      }
      is_open = !tag.ends;
      double total = 0;
      for (const double logit : logits) total += std::exp(logit - *best);
      runs.back().confidences += 1 / total;
      ++runs.back().words;
    }
    runs.back().end = std::max(span.end, runs.back().start);
  }
  return runs;
}

/// Finds the bytes at which code points begin, quickly if they are asked for in order.
class CodePointCursor {
 public:
  explicit CodePointCursor(std::string_view text) : text_(text) {}

  size_t byte_of(int32_t code_point) {
    for (; at_ > code_point; --at_) byte_ = text::character_start(text_, byte_ - 1);
    for (; at_ < code_point && byte_ < text_.size(); ++at_) text::next_character(text_, byte_);
    return byte_;
  }

 private:
  std::string_view text_;
  int32_t at_ = 0;
  size_t byte_ = 0;
};

}  // namespace

std::vector<Entity> find_entities(std::string_view text, std::span<const TaggedToken> tokens,
                                  const std::vector<Tag>& tags) {
  std::vector<Entity> entities;
  CodePointCursor cursor(text);
  for (const WordRun& run : group_words(tokens, tags)) {
    if (run.kind.empty()) continue;
    const size_t begin = cursor.byte_of(run.start);
    const std::string_view spaced = text.substr(begin, cursor.byte_of(run.end) - begin);
    const std::string_view name = text::trim(spaced);
    if (name.empty()) continue;
    const int32_t start =
        run.start + text::count_characters(spaced.substr(0, text::skip_spaces(spaced, 0)));
    const int32_t end = start + text::count_characters(name);
    entities.push_back(
        {name, run.kind, static_cast<float>(run.confidences / run.words), start, end});
  }
  return entities;
}

}  // namespace stoker
