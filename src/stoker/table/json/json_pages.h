#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "stoker/table/text/record_cursor.h"

namespace stoker {

/// Finds the rows of `--rows-at`. The text is pages: objects one after another, or in an array. The
/// scanner passes over all but the rows a token at a time, so a page can be of any size.
///
/// A path is the keys that lead to a value, with dots between them; an array on the way is entered.
/// The rows are the elements of the array at the path or, inside an array, the object at the path.
/// An array of strings gives rows `{"text": ...}`.
class JsonPageScanner final : public RecordScanner {
 public:
  /// An array that was passed over.
  struct Array {
    std::string path;
    int64_t objects = 0;
    bool is_nested = false;  ///< It lies inside an element of another.
  };

  /// With no `rows_at` the scanner only gathers `arrays`. A page that lacks the path has no rows,
  /// unless it seems to have them elsewhere, which one of `text_keys` in it shows: that throws
  /// InputError.
  JsonPageScanner(std::optional<std::string> rows_at, std::set<std::string> text_keys);

  std::optional<Record> scan(std::string_view text, bool is_all) override;
  void check_end() const override;
  Entry entry() const override { return Entry::kImpossible; }

  int64_t finished_pages() const { return finished_pages_; }
  bool has_found_path() const { return has_found_path_; }

  /// The first few, less those of an API's errors.
  const std::vector<Array>& arrays() const { return arrays_; }

 private:
  enum class Expected { kValue, kKey, kColon, kComma };

  /// An object or array that is open.
  struct Level {
    bool is_object = false;
    size_t path_length = 0;
    int array = -1;              ///< An index into `arrays_`.
    bool is_inner_page = false;  ///< An element of an array on the way to the rows.
    bool outer_has_path = false;
  };

  std::optional<Record> scan_value(std::string_view text, bool is_all);
  Record take_row(std::string_view row);
  void take_key(std::string_view quoted);
  void open(bool is_object);
  void close(bool is_object);
  void finish_page();
  void refuse_text_elsewhere() const;
  bool is_at_path() const { return open_objects_ > 0 && path_ == rows_at_; }
  bool is_in_array() const { return std::ssize(levels_) > open_objects_; }

  std::optional<std::string> rows_at_;
  std::set<std::string> text_keys_;

  std::vector<Level> levels_;
  int64_t open_objects_ = 0;
  std::string path_;
  Expected expected_ = Expected::kValue;
  bool in_rows_ = false;
  std::optional<bool> rows_are_strings_;
  std::string row_of_string_;

  bool page_has_path_ = false;
  bool path_is_no_array_ = false;
  std::string text_elsewhere_;  ///< The path of the page's first of `text_keys_`.

  int64_t finished_pages_ = 0;
  bool has_found_path_ = false;
  std::vector<Array> arrays_;
};

/// Names `arrays`, as the end of a message.
std::string list_json_arrays(const std::vector<JsonPageScanner::Array>& arrays);

}  // namespace stoker
