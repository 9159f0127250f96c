#include "stoker/text/unicode.h"

#include <algorithm>
#include <iterator>

namespace stoker::text {
namespace {

/// Holds until the next run's `first`.
struct PropertyRun {
  char32_t first;
  Properties properties;
};

/// Every `stride`-th character from `first` to `last` has its lower case at `distance` from it.
struct LowercaseRun {
  char32_t first;
  char32_t last;
  uint32_t stride;
  int32_t distance;
};

#include "stoker/text/unicode_data.inc"

detail::CommonProperties expand_common_properties() noexcept {
  detail::CommonProperties table{};
  for (const PropertyRun* run = kPropertyRuns; run->first < table.size(); ++run) {
    const size_t end = std::min<size_t>(run[1].first, table.size());
    std::fill(table.begin() + run->first, table.begin() + end, run->properties);
  }
  return table;
}

}  // namespace

const detail::CommonProperties detail::kCommonProperties = expand_common_properties();

Properties detail::rare_properties(char32_t c) {
  return std::prev(std::ranges::upper_bound(kPropertyRuns, c, {}, &PropertyRun::first))->properties;
}

std::span<const RegexClassRun> regex_class_runs() { return kRegexClassRuns; }

char32_t to_lowercase(char32_t c) {
  const LowercaseRun* run = std::ranges::lower_bound(kLowercaseRuns, c, {}, &LowercaseRun::last);
  const bool listed =
      run != std::end(kLowercaseRuns) && c >= run->first && (c - run->first) % run->stride == 0;
  return listed ? c + run->distance : c;
}

std::string_view trim_end(std::string_view text, Property property) {
  while (!text.empty()) {
    const size_t last = character_start(text, text.size() - 1);
    if (!has(character_at(text, last), property)) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace stoker::text
