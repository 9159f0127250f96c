#include "stoker/job/update/part_reader.h"

#include <algorithm>

#include <arrow/array/util.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"
#include "stoker/table/arrays.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/partitioned/partition_keys.h"

namespace stoker {
namespace {

InputFile part_as_input(Storage& storage, const std::string& path) {
  return {path, path, unwrap<InputError>(storage.open(path)->GetSize(), path)};
}

}  // namespace

PartReader::PartReader(const std::shared_ptr<Storage>& storage, const std::string& folder,
                       const std::string& path)
    : context_{{}, storage, [](std::string_view) {}, never_, nullptr},
      input_(part_as_input(*storage, join_path(folder, path))),
      file_(make_parquet_file(context_, input_, std::make_shared<LatestFooter>())),
      columns_(file_->read_schema()->fields()),
      folder_values_(partition_values(folder_of(path))) {
  for (const std::string& name : split(folder_of(path), '/')) {
    if (const auto key = parse_folder_key(name))
      columns_.push_back(arrow::field(key->key, arrow::utf8()));
  }
}

void PartReader::select(arrow::FieldVector fields, Extent extent) {
  reader_.reset();
  selected_ = arrow::schema(std::move(fields));
  const arrow::Schema all(columns_);
  column_of_field_ = transformed(selected_->field_names(),
                                 [&](const std::string& name) { return all.GetFieldIndex(name); });
  std::set<int> stored(column_of_field_.begin(), column_of_field_.end());
  std::erase_if(stored, [&](int column) {
    return column < 0 || column >= std::ssize(columns_) - std::ssize(folder_values_);
  });
  selection_ = {.fields = {stored.begin(), stored.end()}};
  reader_ = file_->read(extent, selection_);
}

std::shared_ptr<arrow::RecordBatch> PartReader::next(int64_t max_rows, int64_t max_bytes) {
  const std::optional<FileRows> rows =
      reader_->next(max_rows, std::min<int64_t>(max_bytes, 256 << 20));
  if (!rows) return nullptr;
  const auto stored_count = std::ssize(columns_) - std::ssize(folder_values_);
  arrow::ArrayVector columns;
  for (const int column : column_of_field_) {
    const arrow::Field& field = *selected_->field(static_cast<int>(columns.size()));
    const std::string subject = fmt::format("column \"{}\" of {}", field.name(), input_.path);
    if (column < 0) {
      columns.push_back(unwrap(arrow::MakeArrayOfNull(field.type(), rows->count), subject));
    } else if (column < stored_count) {
      const auto place =
          std::ranges::lower_bound(selection_.fields, column) - selection_.fields.begin();
      columns.push_back(cast_exactly(rows->columns[place], field.type(), subject));
    } else {
      const auto value = parse_partition_value(folder_values_[column - stored_count], field.type());
      columns.push_back(unwrap(arrow::MakeArrayFromScalar(*value, rows->count), subject));
    }
  }
  return arrow::RecordBatch::Make(selected_, rows->count, std::move(columns));
}

std::optional<std::vector<ColumnPath>> find_model_inputs(const arrow::FieldVector& columns,
                                                         const std::vector<std::string>& names) {
  std::vector<ColumnPath> paths;
  for (const std::string& name : names) {
    std::optional<ColumnPath> path = find_column_path(columns, name);
    if (!path) return std::nullopt;
    paths.push_back(std::move(*path));
  }
  return paths;
}

arrow::ArrayVector model_inputs(const arrow::ArrayVector& columns,
                                const std::vector<ColumnPath>& paths) {
  return transformed(paths,
                     [&](const ColumnPath& path) { return field_at(columns[path.column], path); });
}

}  // namespace stoker
