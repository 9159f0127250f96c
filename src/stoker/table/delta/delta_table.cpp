#include "stoker/table/delta/delta_table.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"

namespace stoker {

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

  FoundInput input;
  input.declared_schema = listing.schema;
  for (int64_t row = 0; row < files.num_rows(); ++row) {
    const std::string path = paths->GetString(row);
    FoundFile& found = input.files.emplace_back();
    // A shallow clone names the files of another table in full.
    found.file = {.path = is_url(path) || path.starts_with('/') ? canonical_path(path)
                                                                : join_path(folder, path),
                  .relative_path = path,
                  .size = sizes->Value(row)};
    found.format = InputFormat::kParquet;
    for (int column = 2; column < files.num_columns(); ++column) {
      found.constants.push_back(
          {files.column_name(column), unwrap(files.column(column)->GetScalar(row), folder)});
    }
  }
  return input;
}

}  // namespace stoker
