#include "stoker/table/json/json_parser.h"

#include "stoker/base/strings.h"
#include "stoker/table/limits.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

static_assert(RecordCursor::kPadding >= simdjson::SIMDJSON_PADDING);

std::string describe_json_fault(simdjson::error_code error, std::string_view row) {
  if (!is_utf8(row)) return std::string(kNotUtf8);
  switch (error) {
    case simdjson::INCORRECT_TYPE:
      return "not a JSON object";
    case simdjson::DEPTH_ERROR:
      return fmt::format("nested deeper than the limit of {} levels", kMaxNesting);
    case simdjson::UNCLOSED_STRING:
      return "not valid JSON: a string is not closed";
    case simdjson::STRING_ERROR:
      return "not valid JSON: a string has a wrong escape or half of a surrogate pair";
    case simdjson::UNESCAPED_CHARS:
      return "not valid JSON: a string has a control character that is not escaped";
    case simdjson::NUMBER_ERROR:
      return "not valid JSON: a number is malformed";
    default:
      return "not valid JSON: it is cut off or its punctuation is wrong";
  }
}

}  // namespace

JsonRowParser::JsonRowParser() {
  // simdjson counts the document as a level.
  if (parser_.allocate(1024, kMaxNesting + 1) != simdjson::SUCCESS) throw std::bad_alloc();
}

std::optional<simdjson::dom::object> JsonRowParser::parse(std::string_view row) {
  // Files that were joined with `cat` keep their byte order marks.
  if (row.starts_with(kByteOrderMark)) row.remove_prefix(kByteOrderMark.size());
  sanitized_.lost.clear();

  simdjson::dom::object object;
  simdjson::error_code error =
      parser_.parse(row.data(), row.size(), /*realloc_if_needed=*/false).get(object);
  if (error == simdjson::NUMBER_ERROR || error == simdjson::TAPE_ERROR) {
    sanitized_ = sanitize_json_numbers(row);
    error = parser_.parse(sanitized_.text.data(), sanitized_.text.size()).get(object);
  }
  if (error == simdjson::SUCCESS) return object;
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  fault_ = describe_json_fault(error, row);
  return std::nullopt;
}

bool join_text_pieces(simdjson::dom::array list, std::string& text) {
  text.clear();
  bool has_object = false;
  bool is_marked = false;  // A list of comments has only objects with a `text`, too.
  for (const simdjson::dom::element piece : list) {
    std::string_view part;
    if (piece.get(part) != simdjson::SUCCESS && piece["text"].get(part) != simdjson::SUCCESS) {
      return false;
    }
    has_object |= piece.is_object();
    is_marked |= piece.is_string() || piece["type"].is_string();
    text += part;
  }
  return has_object && is_marked;
}

}  // namespace stoker
