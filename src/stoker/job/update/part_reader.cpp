#include "stoker/job/update/part_reader.h"

#include <algorithm>

#include <arrow/array/array_nested.h>
#include <arrow/array/util.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/base/transformed.h"
#include "stoker/table/arrays.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/template_inputs.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/partitioned/partition_keys.h"

namespace stoker {
namespace {

InputFile part_as_input(Storage& storage, const std::string& path) {
  return {path, path, unwrap<InputError>(storage.open(path)->GetSize(), path)};
}

/// As `cast_exactly`, but it also undoes what Arrow cannot, at any depth: list views are stored as
/// lists, and a Delta table stores a column of no type as text.
std::shared_ptr<arrow::Array> in_job_type(const std::shared_ptr<arrow::Array>& array,
                                          const std::shared_ptr<arrow::DataType>& type,
                                          std::string_view subject) {
  if (array->type()->Equals(type)) return array;
  if (array->null_count() == array->length())
    return unwrap(arrow::MakeArrayOfNull(type, array->length()), subject);
  arrow::MemoryPool* pool = arrow::default_memory_pool();
  if (type->id() == arrow::Type::LIST_VIEW) {
    const arrow::ListArray lists(in_job_type(array, arrow::list(type->field(0)), subject)->data());
    return unwrap(arrow::ListViewArray::FromList(lists, pool), subject);
  }
  if (type->id() == arrow::Type::LARGE_LIST_VIEW) {
    const arrow::LargeListArray lists(
        in_job_type(array, arrow::large_list(type->field(0)), subject)->data());
    return unwrap(arrow::LargeListViewArray::FromList(lists, pool), subject);
  }
  const auto data = array->data()->Copy();
  const auto convert = [&](const std::shared_ptr<arrow::Field>& child, int index) {
    const auto wanted = std::ranges::find_if(type->fields(), [&](const auto& field) {
      return type->id() != arrow::Type::STRUCT || field->name() == child->name();
    });
    if (wanted == type->fields().end()) return child;
    auto& values = data->child_data.at(index);
    values = in_job_type(arrow::MakeArray(values), (*wanted)->type(), subject)->data();
    return child->WithType(values->type);
  };
  data->type = with_children(arrow::field("", data->type), convert)->type();
  return cast_exactly(arrow::MakeArray(data), type, subject);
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
      try {
        columns.push_back(in_job_type(rows->columns[place], field.type(), subject));
      } catch (const InputError& fault) {
        throw StoredValueMisfit(
            "the new files need the column \"{}\" to be {}, which cannot hold its earlier values; "
            "correct or remove those files: {}",
            field.name(), field.type()->ToString(), fault.what());
      }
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

arrow::ArrayVector model_inputs(const StoredModel& model, const arrow::ArrayVector& columns,
                                const std::vector<ColumnPath>& paths) {
  const bool has_template = model.fingerprint.contains("--template");
  return transformed(paths, [&](const ColumnPath& path) {
    const std::shared_ptr<arrow::Array> values = field_at(columns[path.column], path);
    return has_template ? scalars_as_text(values) : values;
  });
}

}  // namespace stoker
