#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

class TextFile;

// See ChangedRules.
inline constexpr std::string_view kJsonSpellingRule =
    "JSON keys that differ only in letter case or spaces are one column";
inline constexpr std::string_view kJsonPiecesRule = "a JSON text in pieces is joined";

/// The type that a place in the rows was given.
struct JsonType {
  enum class Kind {
    kString,
    kInteger,
    kUnsigned,
    kDouble,
    kBoolean,
    kObject,
    kArray,
    kObjectAsText,  ///< An object with no keys, or with so many that they are data.
  };

  std::string name;
  Kind kind = Kind::kString;
  std::vector<JsonType> children;  ///< An object's members, or an array's one element.

  /// Has each spelling that the sample had.
  std::map<std::string, int, std::less<>> child_by_name;

  /// Two members share a folded name only if one object had both.
  std::multimap<std::string, int> children_by_folded_name;

  bool has_several_texts = false;  ///< One object had two keys that `is_json_text_key`.
  bool joins_pieces = false;       ///< See `join_text_pieces`.

  // What the sample had here, which tells a row's text from a page's query or cursor.
  int64_t values = 0;
  bool strings_vary = false;
  bool strings_have_words = false;

  std::shared_ptr<arrow::DataType> arrow_type() const;

  /// Itself and all below it.
  size_t count_fields() const;
};

/// Whether `key` is one that posts commonly have their text under, such as `body` or `full_text`.
bool is_json_text_key(std::string_view key);

/// Whether the input has a column `name` that is not a key of its rows: `_extra`, or the key of a
/// folder above the file at `path`.
bool is_column_beside_json(std::string_view name, std::string_view path);

struct JsonSample {
  JsonType row;  ///< It has no children if there are no rows.
  std::string first_path;
  bool has_one_row_a_file = false;
  bool search_was_cut_short = false;  ///< Later rows may have a column that a request names.
  bool has_late_rows = false;         ///< Rows after the first ones count, for such a column.
  bool follows_known_rows = false;    ///< Earlier rows have shown that these are no wrappers.
};

/// The type of a row, from the first rows of `files` taken as one, and from the first row to have
/// each column that `requests` name. Each place gets the kind of value that it holds most often
/// there, whatever its strings look like. A key named `_extra` is left out. Throws InputError if
/// there are rows and none is an object. See also `fit_known_columns`.
JsonSample sample_json_rows(const std::vector<const TextFile*>& files,
                            std::span<const ColumnRequest> requests);

/// The columns of `sample`, which has some, that `request` will read. Throws as TableColumns would
/// if they are not there, and also if the rows may be wrappers around the real ones: the message
/// then names `--rows-at`, or says what kind of table the file is.
std::vector<InputColumn> choose_json_inputs(const JsonSample& sample, const ColumnRequest& request,
                                            const std::optional<std::string>& rows_at);

}  // namespace stoker
