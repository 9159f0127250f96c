#pragma once

// The JSON that programs put in a Parquet file's footer. Like them, stoker does without a value
// that it cannot parse.

#include <string>

#include <nlohmann/json.hpp>

namespace stoker {

/// Null for text that is not JSON. What is nested too deeply to be copied or printed is left out.
inline nlohmann::json parse_footer_json(const std::string& text) {
  const auto is_shallow = [](int depth, auto, auto&) { return depth < 500; };
  nlohmann::json parsed = nlohmann::json::parse(text, is_shallow, /*allow_exceptions=*/false);
  if (parsed.is_discarded()) return nullptr;
  return parsed;
}

/// A column's name need not be UTF-8.
inline std::string format_footer_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

inline const nlohmann::json& member_or_null(const nlohmann::json& object, const std::string& name) {
  static const nlohmann::json kAbsent;
  return object.contains(name) ? object[name] : kAbsent;
}

}  // namespace stoker
