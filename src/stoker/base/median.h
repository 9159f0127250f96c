#pragma once

#include <algorithm>
#include <vector>

namespace stoker {

/// The lower of the middle two, for an even count; 0 if there are no values.
template <class Number>
Number lower_median(std::vector<Number> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace stoker
