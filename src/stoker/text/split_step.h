#pragma once

#include <string_view>

#include "stoker/text/pattern.h"

namespace stoker::text {

/// A pre-tokenizer that cuts a text into parts at its delimiters. Later steps see each part alone.
struct SplitStep {
  /// What becomes of a delimiter.
  enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

  Pattern pattern;
  Behavior behavior = Behavior::kIsolated;
  /// Whether the delimiters are what lies between the matches.
  bool invert = false;

  bool operator==(const SplitStep&) const = default;

  /// Calls `visit(begin, end, partial)` for each part until it returns false. Of a `partial` text,
  /// the last part visited may go on. Returns whether all of the text was visited.
  template <class Visit>
  bool for_each_part(std::string_view text, bool partial, Visit visit) const {
    size_t begin = 0;
    size_t end = 0;
    bool ends_in_delimiter = false;
    const auto finish_part = [&](bool open) {
      const bool removed = ends_in_delimiter && behavior == Behavior::kRemoved;
      return begin == end || removed || visit(begin, end, open);
    };
    const auto advance = [&](size_t to, bool is_delimiter) {
      if (to == end) return true;
      if (!joins(ends_in_delimiter, is_delimiter)) {
        if (!finish_part(false)) return false;
        begin = end;
      }
      end = to;
      ends_in_delimiter = is_delimiter;
      return true;
    };
    while (end < text.size()) {
      const Pattern::Match match = pattern.find(text, end, partial);
      if (!advance(match.begin, invert) || !advance(match.end, !invert)) return false;
      if (match.begin == match.end) break;
    }
    return finish_part(partial) && !partial;
  }

 private:
  bool joins(bool left_is_delimiter, bool right_is_delimiter) const {
    if (left_is_delimiter == right_is_delimiter) return behavior == Behavior::kContiguous;
    return behavior ==
           (left_is_delimiter ? Behavior::kMergedWithNext : Behavior::kMergedWithPrevious);
  }
};

}  // namespace stoker::text
