#include "stoker/table/read/table_columns.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/read/arrays.h"
#include "stoker/table/read/carried_field.h"
#include "stoker/table/read/column_types.h"
#include "stoker/table/read/limits.h"
#include "stoker/table/read/picture_column.h"

namespace stoker {

TableColumns::TableColumns(const FoundInput& input,
                           const std::vector<std::shared_ptr<arrow::Schema>>& schemas,
                           const Settings& settings, const Notify& notify,
                           const TakesPictures& takes_pictures)
    : input_(input), reads_text_(!settings.columns) {
  gather_layouts(schemas);
  if (layouts_.empty() && !input.declared_schema) {
    // An input with nothing in it has whatever columns are asked for.
    std::vector<std::string> names = settings.keep.value_or(std::vector<std::string>());
    std::vector<std::string> read = settings.columns.value_or(std::vector<std::string>());
    if (read.empty()) read = {settings.column.value_or("text")};
    if (settings.pair_column) read.push_back(*settings.pair_column);
    names.insert(names.begin(), read.begin(), read.end());
    for (const std::string& name : names) {
      if (!find_field(columns_, name)) columns_.push_back(arrow::field(name, arrow::utf8()));
    }
    stored_columns_ = 1;
    conflicts_.resize(columns_.size());
  } else {
    gather_columns();
  }
  if (const auto pictures = choose_picture_column(columns_, settings, takes_pictures)) {
    inputs_ = {*pictures};
    reads_text_ = false;
  } else {
    inputs_ = reads_text_ ? std::vector{choose_text(settings, notify)}
                          : require_columns(columns_, *settings.columns, kExtraColumn);
  }
  if (settings.pair_column) inputs_.push_back(require_pair_column(columns_, *settings.pair_column));
  for (const auto& [name, path] : inputs_) {
    if (!conflicts_[path.column].empty()) throw InputError("{}", conflicts_[path.column]);
  }
  choose_carried(settings);

  bool has_warned = false;
  const Notify warn_once = [&](std::string_view message) {
    if (!std::exchange(has_warned, true)) notify(message);
  };
  for (Layout& layout : layouts_) select_fields(layout, warn_once);
}

void TableColumns::gather_layouts(const std::vector<std::shared_ptr<arrow::Schema>>& schemas) {
  std::unordered_map<std::string, int> layout_by_fingerprint;
  for (size_t file = 0; file < schemas.size(); ++file) {
    const std::shared_ptr<arrow::Schema>& schema = schemas[file];
    if (!schema) {
      layout_of_file_.push_back(-1);
      continue;
    }
    if (schema->fields().size() > kMaxColumns + 1) {
      throw InputError("{} has more than the limit of {} columns", input_.files[file].file.path,
                       kMaxColumns);
    }
    const std::string& fingerprint = schema->fingerprint();
    const auto [found, is_new] = layout_by_fingerprint.try_emplace(
        (fingerprint.empty() ? schema->ToString() : fingerprint) + schema->metadata_fingerprint(),
        layouts_.size());
    if (is_new) layouts_.push_back({schema, file, {}, {}, {}});
    layout_of_file_.push_back(found->second);
  }
}

void TableColumns::gather_columns() {
  std::unordered_map<std::string, int> by_name;
  std::unordered_map<std::string, int> by_folded_name;
  std::vector<size_t> first_file;
  const auto add = [&](const std::shared_ptr<arrow::Field>& field, size_t file) {
    if (columns_.size() > kMaxColumns) {
      throw InputError("with {}, the input has more than the limit of {} columns",
                       input_.files[file].file.path, kMaxColumns);
    }
    by_name.emplace(field->name(), columns_.size());
    by_folded_name.emplace(fold_name(field->name()), columns_.size());
    columns_.push_back(field);
    conflicts_.emplace_back();
    first_file.push_back(file);
    return static_cast<int>(columns_.size()) - 1;
  };
  if (input_.declared_schema) {
    for (const auto& field : input_.declared_schema->fields()) add(plain_field(*field), 0);
  }

  for (Layout& layout : layouts_) {
    const std::string& path = input_.files[layout.first_file].file.path;
    std::unordered_set<int> used;
    for (const auto& stored : layout.schema->fields()) {
      const std::shared_ptr<arrow::Field> field = plain_field(*stored);
      int column = -1;
      if (const auto exact = by_name.find(field->name()); exact != by_name.end()) {
        column = exact->second;
      } else if (const auto alike = by_folded_name.find(fold_name(field->name()));
                 alike != by_folded_name.end() && !used.contains(alike->second) &&
                 layout.schema->GetAllFieldIndices(columns_[alike->second]->name()).empty()) {
        column = alike->second;
      } else if (!input_.declared_schema) {
        column = add(field, layout.first_file);
      }
      layout.column_of_field.push_back(column);
      if (input_.declared_schema || !conflicts_[column].empty()) continue;

      const auto type = common_type(columns_[column]->type(), field->type());
      if (!used.insert(column).second) {
        conflicts_[column] = fmt::format("{} has two columns named \"{}\"", path, field->name());
      } else if (!type) {
        conflicts_[column] = fmt::format("the column \"{}\" is {} in {} but {} in {}",
                                         field->name(), columns_[column]->type()->ToString(),
                                         input_.files[first_file[column]].file.path,
                                         field->type()->ToString(), path);
      } else {
        columns_[column] = columns_[column]->WithType(type);
      }
    }
  }

  stored_columns_ = columns_.size();
  for (size_t file = 0; file < input_.files.size(); ++file) {
    for (const FileConstant& constant : input_.files[file].constants) {
      if (!by_name.contains(constant.name) && !by_folded_name.contains(fold_name(constant.name))) {
        add(arrow::field(constant.name, constant.value->type), file);
      }
    }
  }
}

InputColumn TableColumns::choose_text(const Settings& settings, const Notify& notify) const {
  std::string name;
  if (settings.column) {
    name = *settings.column;
  } else {
    arrow::FieldVector stored(columns_.begin(), columns_.begin() + std::ptrdiff_t(stored_columns_));
    std::erase_if(stored, [](const auto& column) { return column->name() == kExtraColumn; });
    name = guess_text_column(stored, settings.pair_column);
    if (stored.size() > 1) notify(fmt::format("reading the text of column \"{}\"", name));
  }

  const InputFormat format = input_.files.empty() ? InputFormat::kAuto : input_.files[0].format;
  const bool has_header = format == InputFormat::kCsv || format == InputFormat::kTsv;
  const ColumnPath path = require_column_path(
      columns_, name,
      has_header ? "; if that is not its header, see --skip-rows and --delimiter"
      : format == InputFormat::kText ? "; if it is a table, give --input-format"
                                     : "");
  if (!conflicts_[path.column].empty()) throw InputError("{}", conflicts_[path.column]);
  return {require_text(columns_, path), path};
}

void TableColumns::choose_carried(const Settings& settings) {
  carried_ = kept_columns(columns_, settings.keep);
  std::vector<std::vector<StoredField>> stored(columns_.size());
  for (const Layout& layout : layouts_) {
    for (int field = 0; field < std::ssize(layout.column_of_field); ++field) {
      if (const int column = layout.column_of_field[field]; column >= 0) {
        stored[column].push_back(
            {layout.schema->field(field).get(), input_.files[layout.first_file].file.path});
      }
    }
  }
  arrow::FieldVector fields;
  for (const int column : carried_) {
    if (!conflicts_[column].empty()) {
      throw InputError("{}; --keep can leave that column out", conflicts_[column]);
    }
    fields.push_back(carried_field(columns_[column], stored[column]));
  }
  carried_schema_ = arrow::schema(std::move(fields));
}

void TableColumns::select_fields(Layout& layout, const Notify& notify) const {
  std::vector<bool> is_carried(columns_.size());
  for (const int column : carried_) is_carried[column] = true;

  std::vector<bool> is_input(columns_.size());
  for (const InputColumn& input : inputs_) is_input[input.path.column] = true;

  Selection& selection = layout.selection;
  layout.selected_of_column.assign(columns_.size(), -1);
  for (int field = 0; field < std::ssize(layout.column_of_field); ++field) {
    const int column = layout.column_of_field[field];
    if (column < 0 || (!is_carried[column] && !is_input[column])) continue;
    for (const auto& [name, path] : inputs_) {
      if (reads_text_ && path.column == column)
        selection.text_fields.push_back({field, path.fields, is_carried[column]});
    }
    if (is_input[column] && !reads_text_) selection.value_fields.push_back(field);
    layout.selected_of_column[column] = static_cast<int>(selection.fields.size());
    selection.fields.push_back(field);
  }
  for (const InputColumn& input : inputs_) check_supplies(layout, input, notify);
}

void TableColumns::check_supplies(const Layout& layout, const InputColumn& input,
                                  const Notify& notify) const {
  if (layout.selected_of_column[input.path.column] >= 0 || input_.declared_schema ||
      input.path.column >= static_cast<int>(stored_columns_)) {
    return;
  }
  // A column can be added to a folder of Parquet over time. In text it is a file with no header.
  const FoundFile& found = input_.files[layout.first_file];
  const std::string lack = fmt::format("{} has no column \"{}\", only {}", found.file.path,
                                       input.name, list_columns(layout.schema->fields()));
  if (!is_columnar(found.format)) throw InputError("{}", lack);
  notify(lack + ": the rows of such files get no result");
}

const Selection* TableColumns::selection(size_t file) const {
  return layout_of_file_[file] < 0 ? nullptr : &layouts_[layout_of_file_[file]].selection;
}

std::shared_ptr<arrow::Array> TableColumns::column_of(size_t file, const FileRows& rows,
                                                      int column) const {
  const arrow::Field& field = *columns_[column];
  const FoundFile& found = input_.files[file];
  const int selected = layouts_[layout_of_file_[file]].selected_of_column[column];
  std::shared_ptr<arrow::Array> values = selected < 0 ? nullptr : rows.columns[selected];
  if (values && values->type()->Equals(field.type())) return values;

  const std::string subject = fmt::format("column \"{}\" of {}", field.name(), found.file.path);
  for (const FileConstant& constant : found.constants) {
    if (!values && fold_name(constant.name) == fold_name(field.name())) {
      values = unwrap(arrow::MakeArrayFromScalar(*constant.value, rows.count), subject);
    }
  }
  if (!values) return unwrap(arrow::MakeArrayOfNull(field.type(), rows.count), subject);
  return cast_exactly(values, field.type(), subject);
}

void TableColumns::repair_strings_of(size_t file, arrow::ArrayVector& carried,
                                     std::vector<RowError>& errors) const {
  for (size_t index = 0; index < carried.size(); ++index) {
    for (const int64_t row : repair_utf8(carried[index])) {
      errors.push_back({row, printable(fmt::format("{}: the value of \"{}\" is not valid UTF-8",
                                                   input_.files[file].file.relative_path,
                                                   columns_[carried_[index]]->name()))});
    }
  }
  std::ranges::sort(errors, {},
                    [](const RowError& error) { return std::tie(error.row, error.reason); });
  errors.erase(std::ranges::unique(errors, {}, &RowError::row).begin(), errors.end());
}

InputRows TableColumns::conform(size_t file, FileRows rows) const {
  // Each column once, so that one which is both carried and read is not held twice.
  arrow::ArrayVector conformed(columns_.size());
  const auto values_of = [&](int column) {
    if (!conformed[column]) conformed[column] = column_of(file, rows, column);
    return conformed[column];
  };
  arrow::ArrayVector carried(carried_.size());
  std::ranges::transform(carried_, carried.begin(), values_of);
  if (is_columnar(input_.files[file].format)) repair_strings_of(file, carried, rows.errors);

  arrow::ArrayVector inputs;
  for (const auto& [name, path] : inputs_) {
    inputs.push_back(field_at(values_of(path.column), path));
    if (!rows.errors.empty()) inputs.back() = with_nulls_at(*inputs.back(), rows.errors);
  }
  return {.carried = arrow::RecordBatch::Make(carried_schema_, rows.count, std::move(carried)),
          .inputs = std::move(inputs),
          .errors = std::move(rows.errors)};
}

}  // namespace stoker
