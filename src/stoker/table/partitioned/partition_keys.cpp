#include "stoker/table/partitioned/partition_keys.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/string.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/arrays.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/stored_types.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

/// The limit of Linux's file systems. It holds for buckets too, so that their folders can be
/// copied.
constexpr size_t kMaxFolderNameBytes = 255;

bool is_plain_in_folder_name(char byte) {
  // Spark would read each escaped byte of a UTF-8 sequence as a character of its own.
  const auto code = static_cast<unsigned char>(byte);
  return code >= 0x80 || std::isalnum(code) || byte == '-' || byte == '_' || byte == '.';
}

void append_folder_text(std::string_view text, bool escapes_first, std::string& folder) {
  for (size_t at = 0; at < text.size(); ++at) {
    // Azure drops a last dot, and Hadoop hides a name that ends with "._COPYING_".
    const bool is_odd_dot = text[at] == '.' && (at + 1 == text.size() || text[at + 1] == '_');
    if (is_plain_in_folder_name(text[at]) && !is_odd_dot && (at > 0 || !escapes_first)) {
      folder += text[at];
    } else {
      folder += fmt::format("%{:02X}", static_cast<unsigned char>(text[at]));
    }
  }
}

/// What the names of a column's folders begin with, such as "day=".
std::string folder_prefix(const std::string& name, FolderFormat format) {
  const bool is_hidden = name.starts_with('_') || is_marker(name, /*is_folder=*/true);
  std::string prefix;
  if (format == FolderFormat::kDelta) {
    append_folder_text(name, is_hidden, prefix);
  } else if (!is_hidden && name.find_first_of("/\\=%:?*[") == name.npos &&
             printable(name) == name) {
    prefix = name;  // DuckDB and Polars would take an escape for part of the name.
  } else {
    throw UsageError(
        "--partition-by cannot name folders after \"{}\", as readers mistake a name that begins "
        "with _ or . or holds a control character or one of / \\ = % : ? * [; rename the column, "
        "or use --output-format delta",
        printable(name));
  }
  prefix += '=';
  if (name.empty() || prefix.size() + kNullPartition.size() > kMaxFolderNameBytes) {
    throw UsageError("--partition-by cannot name folders after \"{:.60}\", as it is {}", name,
                     name.empty() ? "empty" : "too long");
  }
  return prefix;
}

void require_key_column(const arrow::Field& field) {
  const auto type = without_dictionary(field.type());
  const bool is_number = arrow::is_integer(type->id()) &&
                         !annotation_of(field, annotation::kSparkType).starts_with("\"interval");
  if (!is_string_type(*type) && !is_number && !arrow::is_date(type->id()) &&
      type->id() != arrow::Type::BOOL && type->id() != arrow::Type::NA) {
    throw UsageError(
        "--partition-by takes columns of text, integers, booleans or dates, and \"{}\" holds {}",
        field.name(), type->ToString());
  }
}

/// Why a folder cannot stand for this value, or "".
std::string_view fault_of_key(const arrow::DataType& type, std::string_view text) {
  if (text == kNullPartition) return "readers take that name for null";
  if (!is_utf8(text)) return "it is not UTF-8";
  if (arrow::is_date(type.id()) && (text.size() != 10 || text < "0001")) {
    return "readers know only the years 1 to 9999";
  }
  return {};
}

std::shared_ptr<arrow::DataType> without_shared_buffers(
    const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() == arrow::Type::STRING_VIEW) return arrow::utf8();
  if (type->id() == arrow::Type::BINARY_VIEW) return arrow::binary();
  return without_dictionary(type);
}

}  // namespace

PartitionKeys::PartitionKeys(std::shared_ptr<arrow::Schema> schema,
                             const std::vector<std::string>& names, FolderFormat format)
    : schema_(std::move(schema)), stored_schema_(schema_) {
  if (names.empty()) return;
  for (const std::string& name : names) {
    const std::optional<int> column = find_field(schema_->fields(), name);
    if (!column) {
      throw UsageError(
          "--partition-by takes whole columns, and \"{}\" is not one; the output has {}", name,
          list_columns(schema_->fields()));
    }
    if (std::ranges::count(key_columns_, *column) > 0) continue;
    require_key_column(*schema_->field(*column));
    key_columns_.push_back(*column);
    names_.push_back(schema_->field(*column)->name());
    prefixes_.push_back(folder_prefix(names_.back(), format));
  }

  arrow::FieldVector others;
  for (int column = 0; column < schema_->num_fields(); ++column) {
    if (std::ranges::count(key_columns_, column) > 0) continue;
    stored_columns_.push_back(column);
    others.push_back(schema_->field(column));
  }
  if (others.empty()) throw UsageError("--partition-by must leave a column for the files to hold");
  stored_schema_ = stoker::stored_schema(arrow::Schema(others), without_shared_buffers);
}

std::string PartitionKeys::null_folder() const {
  std::string folder;
  for (const std::string& prefix : prefixes_) {
    folder += fmt::format("{}{}{}", folder.empty() ? "" : "/", prefix, kNullPartition);
  }
  return folder;
}

std::vector<std::string> PartitionKeys::folders_of(const arrow::RecordBatch& rows) const {
  std::vector<std::string> folders(rows.num_rows());
  std::string text;
  for (size_t key = 0; key < key_columns_.size(); ++key) {
    const int column = key_columns_[key];
    const arrow::Field& field = *schema_->field(column);
    const auto type = without_dictionary(field.type());
    const ValueFormatter format = make_formatter(field, rows.column(column));
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      std::string& folder = folders[row];
      if (!folder.empty()) folder += '/';
      const size_t start = folder.size();
      folder += prefixes_[key];
      text.clear();
      // Delta's protocol reads an empty text as null, and Spark fails on a folder named "key=".
      if (format(row, text) == TextKind::kNull || text.empty()) {
        folder += kNullPartition;
        continue;
      }
      // DuckDB 1 takes this word for null, unless it is escaped.
      append_folder_text(text, arrow::internal::AsciiEqualsCaseInsensitive(text, "null"), folder);
      const std::string_view fault = folder.size() - start > kMaxFolderNameBytes
                                         ? "the name would pass 255 bytes"
                                         : fault_of_key(*type, text);
      if (fault.empty()) continue;
      throw OutputError("--partition-by cannot name a folder for \"{:.60}\" in column \"{}\": {}",
                        printable(text), field.name(), fault);
    }
  }
  return folders;
}

std::shared_ptr<arrow::RecordBatch> PartitionKeys::without_keys(
    const arrow::RecordBatch& rows) const {
  constexpr std::string_view kSubject = "--partition-by";
  const auto others = unwrap<OutputError>(rows.SelectColumns(stored_columns_), kSubject);
  return stored_rows(*others, stored_schema_, kSubject);
}

std::vector<std::optional<std::string>> partition_values(std::string_view folder) {
  std::vector<std::optional<std::string>> values;
  for (const std::string& name : split(folder, '/')) {
    if (std::optional<FolderKey> key = parse_folder_key(name)) {
      values.push_back(std::move(key->value));
    }
  }
  return values;
}

std::shared_ptr<arrow::Scalar> parse_partition_value(const std::optional<std::string>& text,
                                                     const std::shared_ptr<arrow::DataType>& type) {
  if (!text) return arrow::MakeNullScalar(type);
  constexpr std::string_view kSubject = "the value in a partition's name";
  const auto texts = unwrap(arrow::MakeArrayFromScalar(arrow::StringScalar(*text), 1), kSubject);
  const auto values = cast_exactly(texts, without_dictionary(type), kSubject);
  if (type->id() != arrow::Type::DICTIONARY) return unwrap(values->GetScalar(0), kSubject);
  const auto& index_type = static_cast<const arrow::DictionaryType&>(*type).index_type();
  return std::make_shared<arrow::DictionaryScalar>(
      arrow::DictionaryScalar::ValueType{unwrap(arrow::MakeScalar(index_type, 0), kSubject),
                                         values},
      type);
}

}  // namespace stoker
