#pragma once

// The text of Arrow values, which CSV and JSON Lines share. docs/reference/column-types.md lists
// the forms.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/type_fwd.h>

namespace stoker {

/// What a formatter appended.
enum class TextKind {
  kNull,     ///< Nothing.
  kLiteral,  ///< A number or a boolean, as JSON writes it.
  kWord,     ///< ASCII that needs no escapes, but quotes in JSON: a date, base64, "NaN".
  kString,   ///< Any bytes, as they are.
  kJson,     ///< A JSON array or object.
};

/// Appends the text of one row's value to `out`.
using ValueFormatter = std::function<TextKind(int64_t row, std::string& out)>;

/// Throws OutputError, beginning with `subject`, for a column whose values have no text.
void require_text_forms(const arrow::FieldVector& fields, std::string_view subject);

/// For an array of any type, which the formatter keeps alive. `field` has its annotations.
ValueFormatter make_formatter(const arrow::Field& field,
                              const std::shared_ptr<arrow::Array>& values);

/// Gives each row as a JSON object. Bytes of a string that are not UTF-8 become U+FFFD.
ValueFormatter make_object_formatter(const arrow::FieldVector& fields,
                                     const arrow::ArrayVector& columns);

/// For the values that are not null in an array with no children, which must outlive the formatter.
ValueFormatter make_scalar_formatter(const arrow::Array& values);

/// As `make_scalar_formatter`, but for what the annotations of `field` say the values are. The
/// formatter throws OutputError for a date that only Spark's legacy calendar could tell.
ValueFormatter make_annotated_formatter(const arrow::Field& field, const arrow::Array& values);

}  // namespace stoker
