#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/base/error.h"
#include "stoker/options/options.h"

namespace stoker {

/// What one reader of a table wants of it.
struct ColumnRequest : ColumnOptions {
  std::string name = {};  ///< For messages; empty for a single unnamed model.

  /// Asked only where the input could be read either way, because answering may mean loading a
  /// model. An empty one stands for no.
  std::function<bool()> takes_images = {};

  /// `message` with the request's name before it.
  std::string named(std::string_view message) const {
    const std::string prefix = name.empty() ? "" : fmt::format("model {}: ", name);
    return (message.starts_with(prefix) ? "" : prefix) + std::string(message);
  }

  /// Returns `work()`, and names the request in the errors that it throws.
  auto naming_errors(const auto& work) const {
    try {
      return work();
    } catch (const UsageError& error) {
      throw UsageError("{}", named(error.what()));
    } catch (const InputError& error) {
      throw InputError("{}", named(error.what()));
    }
  }
};

/// What a table is opened with. Each request gets the values and errors that it would get alone.
struct ReadOptions : InputOptions {
  std::vector<ColumnRequest> requests = {{}};  ///< At least one.
};

}  // namespace stoker
