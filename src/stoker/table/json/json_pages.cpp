#include "stoker/table/json/json_pages.h"

#include <algorithm>
#include <utility>

#include <simdjson.h>

#include "stoker/base/strings.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/json/json_text.h"

namespace stoker {
namespace {

constexpr size_t kMaxPageLevels = 1024;
constexpr size_t kMaxListedArrays = 20;
constexpr size_t kLongestPageKey = 1024;

[[noreturn]] void refuse_page_token(std::string_view text) {
  throw InputError(
      "not valid JSON at `{}`: the value before it is cut off, or its punctuation is "
      "wrong",
      printable(text.substr(0, std::min<size_t>(text.find('\n'), 20))));
}

bool is_path_of_errors(std::string_view path) { return path.starts_with("error"); }

}  // namespace

JsonPageScanner::JsonPageScanner(std::optional<std::string> rows_at,
                                 std::set<std::string> text_keys)
    : rows_at_(std::move(rows_at)), text_keys_(std::move(text_keys)) {}

std::optional<Record> JsonPageScanner::scan(std::string_view text, bool is_all) {
  if (const size_t space = skip_json_space(text, 0); space > 0) return json_record(text, space);

  const char first = text.front();
  if (levels_.empty() && first != '{' && first != '[') {
    // Files that were joined with `cat` keep their byte order marks.
    if (first == kByteOrderMark[0] && text.size() < kByteOrderMark.size() && !is_all) {
      return std::nullopt;
    }
    if (text.starts_with(kByteOrderMark)) return json_record(text, kByteOrderMark.size());
    const size_t length = first == ',' || first == ';' ? 1 : measure_js_assignment(text);
    if (length == std::string_view::npos && !is_all) return std::nullopt;
    if (length == 0 || length == std::string_view::npos) {
      throw InputError("--rows-at needs JSON objects, and this is not one");
    }
    return json_record(text, length);
  }

  if (first == '}' || first == ']') {
    const bool is_object = first == '}';
    const Expected at_start = is_object ? Expected::kKey : Expected::kValue;
    if (levels_.back().is_object != is_object ||
        (expected_ != Expected::kComma && expected_ != at_start)) {
      refuse_page_token(text);
    }
    close(is_object);
  } else if (expected_ == Expected::kComma && first == ',') {
    expected_ = levels_.back().is_object ? Expected::kKey : Expected::kValue;
  } else if (expected_ == Expected::kColon && first == ':') {
    expected_ = Expected::kValue;
  } else if (expected_ == Expected::kKey && first == '"') {
    const std::optional<size_t> length = measure_json_value(text, is_all);
    if (!length) return std::nullopt;
    take_key(text.substr(0, *length));
    return json_record(text, *length);
  } else if (expected_ == Expected::kValue && first != ',' && first != ':') {
    return scan_value(text, is_all);
  } else {
    refuse_page_token(text);
  }
  return json_record(text, 1);
}

std::optional<Record> JsonPageScanner::scan_value(std::string_view text, bool is_all) {
  const char first = text.front();
  const bool is_row = in_rows_ || (first == '{' && is_at_path() && is_in_array());
  if (!is_row && (first == '{' || first == '[')) {
    open(first == '{');
    return json_record(text, 1);
  }

  const std::optional<size_t> length = measure_json_value(text, is_all);
  if (!length) return std::nullopt;
  expected_ = Expected::kComma;
  const std::string_view value = text.substr(0, *length);
  if (is_at_path()) {
    page_has_path_ = has_found_path_ = true;
    path_is_no_array_ |= !is_row && value != "null";
  }
  return is_row ? take_row(value) : json_record(text, *length);
}

Record JsonPageScanner::take_row(std::string_view row) {
  Record record = json_record(row, row.size(), /*is_row=*/true);
  if (row == "null") return record;
  if (!rows_are_strings_) rows_are_strings_ = row.front() == '"';
  if (*rows_are_strings_ && row.front() == '"') {
    row_of_string_ = fmt::format("{{\"text\":{}}}{:{}}", row, "", RecordCursor::kPadding);
    record.content = row_of_string_;
    record.content.remove_suffix(RecordCursor::kPadding);
  }
  return record;
}

void JsonPageScanner::take_key(std::string_view quoted) {
  std::string_view key = quoted.substr(1, quoted.size() - 2);
  std::optional<simdjson::dom::parser> parser;
  if (key.find('\\') != std::string_view::npos) {
    std::string_view unescaped;
    if (parser.emplace().parse(quoted.data(), quoted.size()).get(unescaped) == simdjson::SUCCESS) {
      key = unescaped;
    }
  }
  path_.resize(levels_.back().path_length);
  if (open_objects_ > 1) path_ += '.';
  path_ += key.substr(0, kLongestPageKey);
  expected_ = Expected::kColon;

  if (!page_has_path_ && text_elsewhere_.empty() && !text_keys_.empty() &&
      (open_objects_ == 1 || is_in_array()) && !is_path_of_errors(path_) &&
      text_keys_.contains(fold_name(key))) {
    text_elsewhere_ = path_;
  }
}

void JsonPageScanner::open(bool is_object) {
  if (levels_.size() == kMaxPageLevels) {
    throw InputError("this JSON is nested deeper than {} levels", kMaxPageLevels);
  }
  Level level{.is_object = is_object, .path_length = path_.size()};
  if (is_at_path()) {
    page_has_path_ = has_found_path_ = true;
    (is_object ? path_is_no_array_ : in_rows_) = true;
  } else if (is_object) {
    if (!levels_.empty() && levels_.back().array >= 0) ++arrays_[levels_.back().array].objects;
    level.is_inner_page = rows_at_ && open_objects_ > 0 && !levels_.back().is_object &&
                          rows_at_->starts_with(path_ + '.');
    if (level.is_inner_page) {
      level.outer_has_path = std::exchange(page_has_path_, false);
      text_elsewhere_.clear();
    }
  } else if (open_objects_ > 0 && !is_path_of_errors(path_)) {
    const auto known = std::ranges::find(arrays_, path_, &Array::path);
    const size_t index = known - arrays_.begin();
    if (index < kMaxListedArrays) {
      if (known == arrays_.end()) arrays_.push_back({.path = path_, .is_nested = is_in_array()});
      level.array = static_cast<int>(index);
    }
  }
  levels_.push_back(level);
  open_objects_ += is_object ? 1 : 0;
  expected_ = is_object ? Expected::kKey : Expected::kValue;
}

void JsonPageScanner::close(bool is_object) {
  if (levels_.back().is_inner_page) {
    refuse_text_elsewhere();
    page_has_path_ |= levels_.back().outer_has_path;
  }
  path_.resize(levels_.back().path_length);
  levels_.pop_back();
  in_rows_ = false;
  expected_ = levels_.empty() ? Expected::kValue : Expected::kComma;
  if (is_object && --open_objects_ == 0) finish_page();
}

void JsonPageScanner::finish_page() {
  ++finished_pages_;
  if (path_is_no_array_) {
    throw InputError("--rows-at \"{}\" is not an array in the object that ends here; {}", *rows_at_,
                     list_json_arrays(arrays_));
  }
  refuse_text_elsewhere();
  page_has_path_ = false;
  text_elsewhere_.clear();
}

void JsonPageScanner::refuse_text_elsewhere() const {
  if (page_has_path_ || text_elsewhere_.empty()) return;
  throw InputError(
      "the object that ends here has nothing at --rows-at \"{}\", but has a text at \"{}\"",
      *rows_at_, printable(text_elsewhere_));
}

void JsonPageScanner::check_end() const {
  if (levels_.empty()) return;
  throw InputError("the JSON {} is cut off", levels_.back().is_object ? "object" : "array");
}

std::string list_json_arrays(const std::vector<JsonPageScanner::Array>& arrays) {
  if (arrays.empty()) return "no key there holds an array";
  std::vector<std::string> paths;
  paths.reserve(arrays.size());
  for (const JsonPageScanner::Array& array : arrays) paths.push_back(printable(array.path));
  return "the arrays there are " + quoted_list(paths);
}

}  // namespace stoker
