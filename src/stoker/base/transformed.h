#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace stoker {

/// What `project`, a function or a member, gives for each of the items, in order.
auto transformed(const auto& items, const auto& project) {
  std::vector<std::decay_t<decltype(std::invoke(project, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(project, item));
  return results;
}

}  // namespace stoker
