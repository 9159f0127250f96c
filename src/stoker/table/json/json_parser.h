#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <simdjson.h>

#include "stoker/table/json/json_text.h"

namespace stoker {

/// Parses rows one at a time, so that a bad one harms no other.
class JsonRowParser {
 public:
  JsonRowParser();

  /// The row's object, valid until the next call, or nothing if it is not one. `row` is a record's
  /// content, and so has padding after it.
  std::optional<simdjson::dom::object> parse(std::string_view row);

  /// Why `parse` gave nothing.
  std::string_view fault() const { return fault_; }

  /// The places in the row of numbers that the object has as null (see SanitizedJson).
  const std::vector<const char*>& lost_numbers() const { return sanitized_.lost; }

 private:
  simdjson::dom::parser parser_;
  SanitizedJson sanitized_;
  std::string fault_;
};

/// Whether `list` is one text in pieces, as Telegram writes a message that has formatting or a
/// link: strings, and objects that have a `type` and a `text`. If so, `text` gets them joined.
bool join_text_pieces(simdjson::dom::array list, std::string& text);

}  // namespace stoker
