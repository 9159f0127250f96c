#include "stoker/table/columns/stored_types.h"

#include <arrow/array/array_base.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"

namespace stoker {
namespace {

std::shared_ptr<arrow::Field> stored_field(const std::shared_ptr<arrow::Field>& field,
                                           TypeReplacement replace) {
  const std::shared_ptr<arrow::DataType> type = replace(field->type());
  if (type != field->type()) return stored_field(field->WithType(type), replace);
  return with_children(field, [&](const auto& child, int) { return stored_field(child, replace); });
}

}  // namespace

std::shared_ptr<arrow::Schema> stored_schema(const arrow::Schema& schema, TypeReplacement replace) {
  // The schema's metadata is left behind: Spark's entry, for one, would hide the added columns.
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) fields.push_back(stored_field(field, replace));
  return arrow::schema(std::move(fields));
}

std::shared_ptr<arrow::RecordBatch> stored_rows(const arrow::RecordBatch& rows,
                                                const std::shared_ptr<arrow::Schema>& schema,
                                                std::string_view subject) {
  arrow::ArrayVector columns = rows.columns();
  for (int index = 0; index < schema->num_fields(); ++index) {
    const arrow::Field& field = *schema->field(index);
    if (columns[index]->type()->Equals(field.type())) continue;
    columns[index] = unwrap<OutputError>(arrow::compute::Cast(*columns[index], field.type()),
                                         fmt::format("{}, column '{}'", subject, field.name()));
  }
  return arrow::RecordBatch::Make(schema, rows.num_rows(), std::move(columns));
}

}  // namespace stoker
