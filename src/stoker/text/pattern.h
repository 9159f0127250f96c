#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "stoker/text/unicode.h"

namespace stoker::text {

/// What a step looks for in a text. No match is empty. It keeps no state, so threads share it.
struct Pattern {
  /// Positions count bytes.
  struct Match {
    size_t begin;
    size_t end;
  };

  /// Tells patterns apart.
  std::string name;

  /// The leftmost match that starts at `at` or later. If the text is `partial`, that is only a
  /// match which the rest cannot change. If there is none, the result is empty, and lies where one
  /// could first start: for a whole text, at its end.
  std::function<Match(std::string_view text, size_t at, bool partial)> find;

  bool operator==(const Pattern& other) const { return name == other.name; }
};

/// Matches each character that has `property`.
Pattern character_pattern(Property property);

/// Matches `literal`, which is not empty.
Pattern literal_pattern(const std::string& literal);

/// Matches a regular expression in Oniguruma's syntax. Throws ModelError for one that is not
/// supported. Its `find` throws BadText if a search takes too many steps or too much memory.
Pattern regex_pattern(const std::string& expression);

}  // namespace stoker::text
