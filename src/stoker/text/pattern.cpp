#include "stoker/text/pattern.h"

#include <algorithm>

namespace stoker::text {

Pattern character_pattern(Property property) {
  const auto find = [=](std::string_view text, size_t at, bool /*partial*/) {
    const size_t begin = at = skip_run(text, at, property, 0);
    if (at < text.size()) next_character(text, at);
    return Pattern::Match{begin, at};
  };
  return {"property " + std::to_string(property), find};
}

Pattern literal_pattern(const std::string& literal) {
  const auto find = [=](std::string_view text, size_t at, bool partial) -> Pattern::Match {
    const size_t begin = text.find(literal, at);
    if (begin != std::string_view::npos) return {begin, begin + literal.size()};
    const size_t unsettled = partial ? std::min(literal.size() - 1, text.size() - at) : 0;
    const size_t end = character_start(text, text.size() - unsettled);
    return {end, end};
  };
  return {"literal " + literal, find};
}

}  // namespace stoker::text
