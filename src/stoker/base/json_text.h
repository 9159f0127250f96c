#pragma once

// The JSON that commands print.

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

namespace stoker {

using OrderedJson = nlohmann::ordered_json;

template <class T>
OrderedJson value_or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

/// Indented, with a final newline. A path need not be UTF-8, so invalid bytes are replaced.
inline std::string indented_json(const OrderedJson& json) {
  return json.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
}

}  // namespace stoker
