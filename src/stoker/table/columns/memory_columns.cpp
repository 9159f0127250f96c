#include "stoker/table/columns/memory_columns.h"

#include <algorithm>
#include <utility>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/image_column.h"

namespace stoker {
namespace {

std::string names_and_types(const arrow::Schema& schema) {
  std::string text;
  for (const auto& field : schema.fields()) text += (text.empty() ? "" : ", ") + field->ToString();
  return text;
}

}  // namespace

MemoryColumns::MemoryColumns(std::shared_ptr<arrow::Schema> schema, const ReadOptions& options,
                             bool takes_images)
    : schema_(std::move(schema)) {
  arrow::FieldVector columns;
  for (const auto& field : schema_->fields()) columns.push_back(plain_field(*field));
  if (options.columns) {
    inputs_ = require_columns(columns, *options.columns);
  } else if (const auto images =
                 choose_image_column(columns, options, [=] { return takes_images; })) {
    inputs_ = {*images};
  } else {
    const ColumnPath path = require_column_path(
        columns,
        options.column ? *options.column : guess_text_column(columns, options.pair_column));
    inputs_ = {{require_text(columns, path), path}};
  }
  if (options.pair_column) inputs_.push_back(require_pair_column(columns, *options.pair_column));
  carried_ = kept_columns(columns, options.keep);

  const auto require_unique = [&](int column) {
    const std::string& name = columns[column]->name();
    if (std::ranges::count(columns, name, &arrow::Field::name) == 1) return;
    throw InputError("the input has two columns named \"{}\"", name);
  };
  for (const InputColumn& input : inputs_) require_unique(input.path.column);
  arrow::FieldVector carried;
  for (const int column : carried_) {
    if (options.keep) require_unique(column);
    carried.push_back(schema_->field(column));
  }
  carried_schema_ = arrow::schema(std::move(carried), schema_->metadata());
}

InputRows MemoryColumns::select(const arrow::RecordBatch& batch) const {
  if (!batch.schema()->Equals(*schema_)) {
    throw InputError("a batch has the columns ({}), but the input began with ({})",
                     names_and_types(*batch.schema()), names_and_types(*schema_));
  }
  arrow::ArrayVector carried;
  carried.reserve(carried_.size());
  for (const int column : carried_) carried.push_back(batch.column(column));
  arrow::ArrayVector inputs;
  inputs.reserve(inputs_.size());
  for (const auto& [name, path] : inputs_)
    inputs.push_back(field_at(batch.column(path.column), path));
  return {
      .carried = arrow::RecordBatch::Make(carried_schema_, batch.num_rows(), std::move(carried)),
      .inputs = std::move(inputs),
      .errors = {}};
}

}  // namespace stoker
