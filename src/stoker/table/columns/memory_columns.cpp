#include "stoker/table/columns/memory_columns.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/image_column.h"
#include "stoker/table/columns/template_inputs.h"

namespace stoker {
namespace {

std::string names_and_types(const arrow::Schema& schema) {
  std::string text;
  for (const auto& field : schema.fields()) text += (text.empty() ? "" : ", ") + field->ToString();
  return text;
}

void require_unique(const arrow::FieldVector& columns, int column) {
  const std::string& name = columns[column]->name();
  if (std::ranges::count(columns, name, &arrow::Field::name) == 1) return;
  throw InputError("the input has two columns named \"{}\"", name);
}

std::vector<InputColumn> choose_inputs(const arrow::FieldVector& columns,
                                       const ColumnRequest& request) {
  std::vector<InputColumn> inputs;
  if (request.columns) {
    inputs = require_columns(columns, *request.columns);
  } else if (const auto images = choose_image_column(columns, request)) {
    inputs = {*images};
  } else if (request.template_inputs.empty()) {
    inputs = {require_text(
        columns,
        {request.column ? *request.column : guess_text_column(columns, request.pair_column)})};
  }
  for (const NamedInput& input : further_inputs(request))
    inputs.push_back(require_text(columns, input));
  for (const InputColumn& input : inputs) require_unique(columns, input.path.column);
  return inputs;
}

}  // namespace

MemoryColumns::MemoryColumns(std::shared_ptr<arrow::Schema> schema, const ReadOptions& options)
    : schema_(std::move(schema)) {
  arrow::FieldVector columns;
  for (const auto& field : schema_->fields()) columns.push_back(plain_field(*field));
  for (const ColumnRequest& request : options.requests) {
    inputs_.push_back(naming_model(request.name, [&] { return choose_inputs(columns, request); }));
    fills_template_.push_back(!request.template_inputs.empty());
  }
  carried_ = kept_columns(columns, options.keep);
  arrow::FieldVector carried;
  for (const int column : carried_) {
    if (options.keep) require_unique(columns, column);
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
  std::map<ColumnPath, std::shared_ptr<arrow::Array>> by_path;
  std::vector<RequestedColumns> inputs(inputs_.size());
  for (size_t request = 0; request < inputs_.size(); ++request) {
    for (const auto& [name, path] : inputs_[request]) {
      std::shared_ptr<arrow::Array>& values = by_path[path];
      if (!values) values = field_at(batch.column(path.column), path);
      inputs[request].columns.push_back(fills_template_[request] ? scalars_as_text(values)
                                                                 : values);
    }
  }
  return {
      .carried = arrow::RecordBatch::Make(carried_schema_, batch.num_rows(), std::move(carried)),
      .inputs = std::move(inputs),
      .errors = {}};
}

}  // namespace stoker
