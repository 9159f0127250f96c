#include "stoker/table/delta/delta_table.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/delta/column_mapping.h"
#include "stoker/table/delta/live_rows.h"

namespace stoker {
namespace {

DeletionVector listed_vector(const arrow::StructArray& vectors, int64_t row,
                             const std::string& folder) {
  const auto text = [&](int field) {
    return dynamic_cast<const arrow::StringArray&>(*vectors.field(field)).GetString(row);
  };
  const auto number = [&](int field, int64_t if_null = 0) {
    const auto& numbers = dynamic_cast<const arrow::Int64Array&>(*vectors.field(field));
    return numbers.IsValid(row) ? numbers.Value(row) : if_null;
  };
  return {.table = folder,
          .storage_type = text(0),
          .path_or_inline = text(1),
          .offset = number(2, 1),  // A file of vectors begins with a byte for its version.
          .size_in_bytes = number(3),
          .cardinality = number(4)};
}

}  // namespace

FoundInput list_delta_table(const std::string& folder, const TableHooks& hooks) {
  if (!hooks.list_delta_table) {
    throw InputError(
        "{} is a Delta table, which this program cannot read without Python; use the `stoker` "
        "command of the Python package, with the package deltalake",
        folder);
  }
  const TableListing listing = hooks.list_delta_table(folder);
  const arrow::RecordBatch& files = *listing.files;
  if (files.num_columns() < 2 || files.column(0)->type_id() != arrow::Type::STRING ||
      files.column(1)->type_id() != arrow::Type::INT64) {
    throw Error("the listing of {} does not begin with paths and sizes", folder);
  }
  const auto paths = std::static_pointer_cast<arrow::StringArray>(files.column(0));
  const auto sizes = std::static_pointer_cast<arrow::Int64Array>(files.column(1));

  const auto mapping = std::make_shared<const ColumnMapping>(*listing.schema, folder);
  FoundInput input;
  input.declared_schema = mapping->logical_schema();
  input.physical_names = mapping->physical_names();
  if (const auto& metadata = listing.schema->metadata())
    input.table_id = metadata->Get("id").ValueOr("");
  for (int64_t row = 0; row < files.num_rows(); ++row) {
    const std::string path = paths->GetString(row);
    FoundFile& found = input.files.emplace_back();
    // A shallow clone names the files of another table in full.
    found.file = {.path = is_url(path) || path.starts_with('/') ? canonical_path(path)
                                                                : join_path(folder, path),
                  .relative_path = path,
                  .size = sizes->Value(row)};
    found.format = InputFormat::kParquet;
    found.column_mapping = mapping;
    for (int column = 2; column < files.num_columns(); ++column) {
      const std::shared_ptr<arrow::Array> values = files.column(column);
      if (values->type_id() != arrow::Type::STRUCT) {
        found.constants.push_back(
            {files.column_name(column), unwrap(values->GetScalar(row), folder)});
      } else if (values->IsValid(row)) {
        found.deletion_vector = std::make_shared<const DeletionVector>(
            listed_vector(static_cast<const arrow::StructArray&>(*values), row, folder));
        found.file.deletions_id = deletions_id(*found.deletion_vector);
      }
    }
  }
  return input;
}

std::unique_ptr<TableFile> as_in_delta_table(std::unique_ptr<TableFile> file,
                                             const FoundFile& found) {
  if (found.column_mapping) file = found.column_mapping->apply(std::move(file));
  if (found.deletion_vector) file = without_deleted_rows(std::move(file), *found.deletion_vector);
  return file;
}

}  // namespace stoker
