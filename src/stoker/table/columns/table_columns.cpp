#include "stoker/table/columns/table_columns.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>

#include "stoker/base/arrow_status.h"
#include "stoker/base/strings.h"
#include "stoker/table/arrays.h"
#include "stoker/table/columns/carried_field.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/image_column.h"
#include "stoker/table/limits.h"

namespace stoker {
namespace {

/// `path` as `type` spells it, or nothing if it leads nowhere. A field of no type holds only nulls,
/// and so could have any fields.
std::optional<std::vector<std::string>> spell_fields(const arrow::DataType* type,
                                                     std::vector<std::string> path) {
  for (std::string& name : path) {
    if (type->id() == arrow::Type::NA) break;
    const std::optional<int> field = find_field(type->fields(), name);
    if (!field) return std::nullopt;
    name = type->field(*field)->name();
    type = type->field(*field)->type().get();
  }
  return path;
}

}  // namespace

TableColumns::TableColumns(const FoundInput& input,
                           const std::vector<std::shared_ptr<arrow::Schema>>& schemas,
                           const ReadOptions& options, const Notify& notify,
                           const TakesImages& takes_images)
    : input_(input), reads_text_(!options.columns) {
  gather_layouts(schemas);
  if (layouts_.empty() && !input.declared_schema) {
    // An input with nothing in it has whatever columns are asked for.
    std::vector<std::string> names = options.keep.value_or(std::vector<std::string>());
    std::vector<std::string> read = options.columns.value_or(std::vector<std::string>());
    if (read.empty()) read = {options.column.value_or("text")};
    if (options.pair_column) read.push_back(*options.pair_column);
    names.insert(names.begin(), read.begin(), read.end());
    for (const std::string& name : names) {
      if (!find_field(columns_, name)) columns_.push_back(arrow::field(name, arrow::utf8()));
    }
    stored_columns_ = 1;
    conflicts_.resize(columns_.size());
  } else {
    gather_columns();
  }
  if (const auto images = choose_image_column(columns_, options, takes_images)) {
    inputs_ = {*images};
    reads_text_ = false;
  } else {
    inputs_ = reads_text_ ? std::vector{choose_text(options, notify)}
                          : require_columns(columns_, *options.columns, kExtraColumn);
  }
  if (options.pair_column) inputs_.push_back(require_pair_column(columns_, *options.pair_column));
  for (const auto& [name, path] : inputs_) {
    if (!conflicts_[path.column].empty()) throw InputError("{}", conflicts_[path.column]);
  }
  choose_carried(options);

  for (Layout& layout : layouts_) {
    select_fields(layout);
    if (!input.declared_schema) find_inputs(layout, needs_each_input(options));
  }
  for (size_t file = 0; file < input.files.size(); ++file) {
    const InputColumn* lacked = lacked_input(file);
    if (!lacked) continue;
    notify(fmt::format("{} has no column \"{}\", only {}: the rows of such files are error rows",
                       input.files[file].file.path, lacked->name,
                       list_columns(layouts_[layout_of_file_[file]].schema->fields())));
    changed_rules_.emplace(kLackedColumnRule);
    break;
  }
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
    if (is_new) layouts_.push_back({.schema = schema, .first_file = file});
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

std::set<int> TableColumns::columns_marked(std::string_view key) const {
  std::set<int> columns;
  for (const Layout& layout : layouts_) {
    for (int field = 0; field < layout.schema->num_fields(); ++field) {
      const auto& metadata = layout.schema->field(field)->metadata();
      const int column = layout.column_of_field[field];
      if (column >= 0 && metadata && metadata->Contains(key)) columns.insert(column);
    }
  }
  return columns;
}

InputColumn TableColumns::choose_text(const ReadOptions& options, const Notify& notify) const {
  std::string name;
  if (options.column) {
    name = *options.column;
  } else {
    arrow::FieldVector stored(columns_.begin(), columns_.begin() + std::ptrdiff_t(stored_columns_));
    for (const int column : columns_marked(kNeverGuessed)) stored[column] = nullptr;
    std::erase_if(stored,
                  [](const auto& column) { return !column || column->name() == kExtraColumn; });
    name = guess_text_column(stored, options.pair_column);
    if (stored.size() > 1) notify(fmt::format("reading the text of column \"{}\"", name));
  }

  const InputFormat format = input_.files.empty() ? InputFormat::kAuto : input_.files[0].format;
  const bool has_header = format == InputFormat::kCsv || format == InputFormat::kTsv;
  const ColumnPath path = require_column_path(
      columns_, name,
      has_header ? "; if that is not its header, see --no-header, --skip-rows and --delimiter"
      : format == InputFormat::kText ? "; if it is a table, give --input-format"
                                     : "");
  if (!conflicts_[path.column].empty()) throw InputError("{}", conflicts_[path.column]);
  return {require_text(columns_, path), path};
}

void TableColumns::choose_carried(const ReadOptions& options) {
  carried_ = kept_columns(columns_, options.keep);
  for (const int column : columns_marked(kAlwaysKept)) {
    if (std::ranges::count(carried_, column) == 0) carried_.push_back(column);
  }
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

void TableColumns::select_fields(Layout& layout) const {
  std::vector<bool> is_carried(columns_.size());
  for (const int column : carried_) is_carried[column] = true;

  std::vector<bool> is_input(columns_.size());
  for (const InputColumn& input : inputs_) is_input[input.path.column] = true;

  Selection& selection = layout.selection;
  layout.selected_of_column.assign(columns_.size(), -1);
  for (int field = 0; field < std::ssize(layout.column_of_field); ++field) {
    const int column = layout.column_of_field[field];
    if (column < 0 || (!is_carried[column] && !is_input[column])) continue;
    if (reads_text_) {
      for (const auto& [name, path] : inputs_) {
        if (path.column == column)
          selection.text_fields.push_back({field, path.fields, is_carried[column]});
      }
    } else if (is_input[column]) {
      selection.value_fields.push_back(field);
    }
    layout.selected_of_column[column] = static_cast<int>(selection.fields.size());
    selection.fields.push_back(field);
  }
}

void TableColumns::find_inputs(Layout& layout, bool needs_each) {
  const FoundFile& found = input_.files[layout.first_file];
  for (int index = 0; index < std::ssize(inputs_); ++index) {
    const auto& [name, path] = inputs_[index];
    if (const int selected = layout.selected_of_column[path.column]; selected >= 0) {
      const arrow::Field& field = *layout.schema->field(layout.selection.fields[selected]);
      if (const auto spelled = spell_fields(field.type().get(), path.fields)) {
        if (*spelled == path.fields) continue;
        layout.respelled_inputs.push_back(index);
        changed_rules_.emplace("the model's field of a struct is matched without letter case");
        continue;
      }
    }
    // A column can be added to a folder of Parquet over time. In text it is a file with no header.
    if (!is_columnar(found.format) && path.column < static_cast<int>(stored_columns_)) {
      throw InputError("{} has no column \"{}\", only {}", found.file.path, name,
                       list_columns(layout.schema->fields()));
    }
    if (needs_each) layout.lacked_inputs.push_back(index);
  }
}

const InputColumn* TableColumns::lacked_input(size_t file) const {
  if (layout_of_file_[file] < 0) return nullptr;
  for (const int index : layouts_[layout_of_file_[file]].lacked_inputs) {
    const auto supplies = [&](const FileConstant& constant) {
      return fold_name(constant.name) == fold_name(columns_[inputs_[index].path.column]->name());
    };
    if (std::ranges::none_of(input_.files[file].constants, supplies)) return &inputs_[index];
  }
  return nullptr;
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
  const FoundFile& found = input_.files[file];
  if (is_columnar(found.format)) repair_strings_of(file, carried, rows.errors);
  if (const InputColumn* lacked = lacked_input(file)) {
    const std::string reason =
        fmt::format("{}: the file has no column \"{}\"", found.file.relative_path, lacked->name);
    rows.errors.clear();
    for (int64_t row = 0; row < rows.count; ++row) rows.errors.push_back({row, printable(reason)});
  }

  arrow::ArrayVector inputs;
  for (const auto& [name, path] : inputs_) inputs.push_back(field_at(values_of(path.column), path));
  const Layout& layout = layouts_[layout_of_file_[file]];
  for (const int index : layout.respelled_inputs) {
    const auto& [name, path] = inputs_[index];
    inputs[index] =
        cast_exactly(field_at(rows.columns[layout.selected_of_column[path.column]], path),
                     inputs[index]->type(), found.file.path);
  }
  // The JSON reader decides which of its error rows keep their text.
  if (!rows.errors.empty() && (!reads_text_ || found.format != InputFormat::kJsonLines)) {
    for (auto& values : inputs) values = with_nulls_at(*values, rows.errors);
  }
  return {.carried = arrow::RecordBatch::Make(carried_schema_, rows.count, std::move(carried)),
          .inputs = std::move(inputs),
          .errors = std::move(rows.errors)};
}

}  // namespace stoker
