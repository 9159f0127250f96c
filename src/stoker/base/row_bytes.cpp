#include "stoker/base/row_bytes.h"

#include <algorithm>

#include <arrow/array/array_base.h>
#include <arrow/type_traits.h>
#include <arrow/util/byte_size.h>

namespace stoker {

int64_t count_leaves(const arrow::FieldVector& fields) {
  int64_t leaves = 0;
  for (const auto& field : fields) {
    leaves += std::max<int64_t>(count_leaves(field->type()->fields()), 1);
  }
  return leaves;
}

int64_t referenced_bytes(const arrow::ArrayData& column) {
  if (column.type->id() == arrow::Type::DICTIONARY)
    return column.length * column.type->byte_width();
  if (arrow::is_binary_view_like(column.type->id())) {
    const auto* views = column.GetValues<arrow::BinaryViewType::c_type>(1);
    int64_t bytes = column.length * arrow::BinaryViewType::kSize;
    for (int64_t row = 0; row < column.length; ++row) {
      if (column.IsValid(row)) bytes += views[row].size();
    }
    return bytes;
  }
  if (column.type->id() == arrow::Type::STRUCT) {
    int64_t bytes = 0;
    for (const auto& field : column.child_data) {
      bytes += referenced_bytes(*field->Slice(column.offset, column.length));
    }
    return bytes;
  }
  // Arrow cannot measure every layout. The others are counted as a word a row.
  return arrow::util::ReferencedBufferSize(column).ValueOr(column.length *
                                                           int64_t{sizeof(int64_t)});
}

int64_t referenced_bytes(const arrow::ArrayVector& columns) {
  int64_t bytes = 0;
  for (const auto& column : columns) bytes += referenced_bytes(*column->data());
  return bytes;
}

int64_t rows_that_fit(const arrow::ArrayVector& columns, int64_t first, int64_t max_rows,
                      int64_t max_bytes) {
  int64_t rows = max_rows;
  for (; rows > 1; rows /= 2) {
    int64_t bytes = 0;
    for (const auto& column : columns)
      bytes += referenced_bytes(*column->data()->Slice(first, rows));
    if (bytes <= max_bytes) break;
  }
  return rows;
}

}  // namespace stoker
