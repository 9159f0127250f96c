#include "stoker/table/json/json_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace stoker {
namespace {

constexpr size_t kUnfinished = std::string_view::npos;
constexpr std::string_view kJsonSpace = " \t\r\n";
constexpr std::string_view kAfterJsonWord = " \t\r\n,:[]{}\"";

/// Past the string that opens at `from`.
size_t find_string_end(std::string_view text, size_t from) {
  for (size_t at = from + 1; at < text.size(); ++at) {
    if (text[at] == '"') return at + 1;
    if (text[at] == '\n') throw InputError("a string in this JSON value is not closed on its line");
    if (text[at] == '\\') ++at;
  }
  return kUnfinished;
}

/// A bracket that opens no objects is a stray line, such as a log's "[INFO] ...".
bool opens_array_of_objects(std::string_view text) {
  const size_t second = skip_json_space(text, 1);
  return text.starts_with('[') &&
         (second == text.size() || text[second] == '{' || text[second] == ']');
}

/// Rows that may span lines: the elements of arrays, or values one after another.
class JsonValueScanner final : public RecordScanner {
 public:
  explicit JsonValueScanner(bool is_script) : is_script_(is_script) {}

  std::optional<Record> scan(std::string_view text, bool is_all) override {
    if (const size_t space = skip_json_space(text, 0); space > 0) return json_record(text, space);

    const char first = text.front();
    if (is_script_ && !in_array_) {
      const size_t length = first == ';' ? 1 : measure_js_assignment(text);
      if (length == kUnfinished && !is_all) return std::nullopt;
      if (length > 0 && length != kUnfinished) return json_record(text, length);
    }
    if (first == ',' || first == (in_array_ ? ']' : '[')) {
      if (first != ',') in_array_ = !in_array_;
      return json_record(text, 1);
    }
    const std::optional<size_t> length = measure_json_value(text, is_all);
    return length ? std::optional(json_record(text, *length, /*is_row=*/true)) : std::nullopt;
  }

  void check_end() const override {
    if (in_array_) throw InputError("the JSON array is cut off");
  }

  Entry entry() const override { return Entry::kImpossible; }

 private:
  bool is_script_;
  bool in_array_ = false;
};

/// Whether `word` is a number by its form, but too large for the type that it would be read as.
bool is_out_of_range(std::string_view word) {
  const auto overflows = [&](auto value) {
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    return end == word.end() && error == std::errc::result_out_of_range;
  };
  return overflows(double{}) ||
         (word.starts_with('-') ? overflows(int64_t{}) : overflows(uint64_t{}));
}

}  // namespace

size_t skip_json_space(std::string_view text, size_t from) {
  return std::min(text.find_first_not_of(kJsonSpace, from), text.size());
}

size_t find_json_value_end(std::string_view text, size_t from) {
  if (text[from] == '"') return find_string_end(text, from);
  if (text[from] != '{' && text[from] != '[') return text.find_first_of(kAfterJsonWord, from + 1);
  int64_t depth = 0;
  for (size_t at = from; at < text.size();) {
    const char byte = text[at];
    at = byte == '"' ? find_string_end(text, at) : at + 1;
    if (byte == '{' || byte == '[') ++depth;
    if ((byte == '}' || byte == ']') && --depth == 0) return at;
  }
  return kUnfinished;
}

std::optional<size_t> measure_json_value(std::string_view text, bool is_all) {
  const size_t end = find_json_value_end(text, 0);
  if (end != kUnfinished) return end;
  if (is_all) throw InputError("the JSON value that begins here is cut off");
  return std::nullopt;
}

Record json_record(std::string_view text, size_t length, bool is_row) {
  const std::string_view content = text.substr(0, length);
  return {length, std::ranges::count(content, '\n'), content, is_row};
}

size_t measure_js_assignment(std::string_view text) {
  constexpr size_t kLongestTarget = 256;
  const auto is_in_target = [](unsigned char byte) {
    return std::isalnum(byte) || std::string_view("_$. ").find(byte) != std::string_view::npos;
  };
  const std::string_view start = text.substr(0, kLongestTarget);
  const size_t length = std::ranges::find_if_not(start, is_in_target) - start.begin();
  if (length == start.size()) return length < kLongestTarget ? kUnfinished : 0;
  return length > 0 && start[length] == '=' ? length + 1 : 0;
}

bool is_js_assignment(std::string_view start) {
  start.remove_prefix(skip_json_space(start, 0));
  const size_t length = measure_js_assignment(start);
  if (length == 0 || length == kUnfinished) return false;
  // A log's stray first line can look like `config = {...}`.
  const std::string_view value = start.substr(skip_json_space(start, length));
  return opens_array_of_objects(value) ||
         std::ranges::any_of(std::array{"window.", "var ", "let ", "const ", "module.", "export "},
                             [&](const char* word) { return start.starts_with(word); });
}

std::unique_ptr<RecordScanner> make_json_scanner(std::string_view start) {
  const size_t first = skip_json_space(start, 0);
  const size_t second = skip_json_space(start, first + 1);
  const std::string_view gap = start.substr(first, second - first);

  const bool is_indented = gap.starts_with('{') && gap.find('\n') != std::string_view::npos &&
                           start.substr(second).starts_with('"');
  const bool is_script = is_js_assignment(start);
  if (is_script || is_indented || opens_array_of_objects(start.substr(first))) {
    return std::make_unique<JsonValueScanner>(is_script);
  }
  return std::make_unique<LineScanner>(start, /*blank_lines_are_rows=*/false);
}

std::vector<std::string_view> split_json_members(std::string_view object) {
  std::vector<std::string_view> members;
  for (size_t at = skip_json_space(object, object.find('{') + 1); object[at] != '}';) {
    const size_t colon = object.find(':', find_string_end(object, at));
    const size_t end = find_json_value_end(object, skip_json_space(object, colon + 1));
    members.push_back(object.substr(at, end - at));
    at = skip_json_space(object, end);
    if (object[at] == ',') at = skip_json_space(object, at + 1);
  }
  return members;
}

SanitizedJson sanitize_json_numbers(std::string_view row) {
  SanitizedJson sanitized;
  for (size_t at = 0; at < row.size();) {
    size_t end = at + 1;
    if (row[at] == '"') {
      end = find_string_end(row, at);
    } else if (kAfterJsonWord.find(row[at]) == std::string_view::npos) {
      end = row.find_first_of(kAfterJsonWord, at);
    }
    const std::string_view word = row.substr(at, end - at);
    const bool is_lost = word == "Infinity" || word == "-Infinity" || is_out_of_range(word);
    if (is_lost) sanitized.lost.push_back(word.data());
    sanitized.text += is_lost || word == "NaN" ? "null" : word;
    at += word.size();
  }
  return sanitized;
}

}  // namespace stoker
