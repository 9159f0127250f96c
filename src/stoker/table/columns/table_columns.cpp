#include "stoker/table/columns/table_columns.h"

#include <algorithm>
#include <map>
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
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/carried_field.h"
#include "stoker/table/columns/column_types.h"
#include "stoker/table/columns/image_column.h"
#include "stoker/table/columns/template_inputs.h"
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
                           const ReadOptions& options, const Notify& notify)
    : input_(input), knows_only_kept_(options.keep && options.joins_earlier_rows()) {
  gather_layouts(schemas);
  if (layouts_.empty() && !input.declared_schema && options.known_columns.empty()) {
    invent_columns(options);
  } else {
    gather_columns(options.known_columns);
    invent_requested_columns(options);
  }
  for (const ColumnRequest& request : options.requests) {
    requests_.push_back(naming_model(
        request.name, [&] { return choose_inputs(request, requests_.size(), notify); }));
  }
  choose_carried(options);
  for (Layout& layout : layouts_) select_fields(layout);

  for (size_t index = 0; index < requests_.size(); ++index) {
    const ColumnRequest& request = options.requests[index];
    naming_model(request.name, [&] {
      for (Layout& layout : layouts_) {
        find_inputs(layout, requests_[index], needs_each_input(request));
      }
    });
    for (size_t file = 0; file < input.files.size(); ++file) {
      const InputColumn* missing = missing_input(file, index);
      if (!missing) continue;
      notify(request.named(
          fmt::format("{} has no column \"{}\", only {}: the rows of such files are error rows",
                      input.files[file].file.path, missing->name,
                      list_columns(layouts_[layout_of_file_[file]].schema->fields()))));
      changed_rules_.emplace(kMissingColumnRule);
      break;
    }
  }
}

/// An input with nothing in it has whatever columns are asked for.
void TableColumns::invent_columns(const ReadOptions& options) {
  const auto add = [&](const std::string& name) {
    if (!find_field(columns_, name)) columns_.push_back(arrow::field(name, arrow::utf8()));
  };
  for (const ColumnRequest& request : options.requests) {
    if (request.template_inputs.empty() && (!request.columns || request.columns->empty()))
      add(request.column.value_or("text"));
    std::ranges::for_each(request.columns.value_or(std::vector<std::string>()), add);
    for (const NamedInput& input : further_inputs(request)) add(input.name);
  }
  std::ranges::for_each(options.keep.value_or(std::vector<std::string>()), add);
  conflicts_.resize(columns_.size());
  are_invented_ = true;
}

/// Earlier files may have had a column that these lack and that `--keep` left out.
void TableColumns::invent_requested_columns(const ReadOptions& options) {
  const bool has_only_known = layouts_.empty() && !options.known_columns.empty();
  if (!knows_only_kept_ && !has_only_known) return;
  for (const ColumnRequest& request : options.requests) {
    for (const std::string& name : named_columns(request)) {
      if (find_column_path(columns_, name)) continue;
      absent_columns_.insert(static_cast<int>(columns_.size()));
      columns_.push_back(arrow::field(name, arrow::utf8()));
      conflicts_.emplace_back();
    }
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

void TableColumns::gather_columns(const arrow::FieldVector& known) {
  std::unordered_map<std::string, int> by_name;
  std::unordered_map<std::string, int> by_folded_name;
  std::vector<std::string_view> first_source;
  const auto add = [&](const std::shared_ptr<arrow::Field>& field, std::string_view source) {
    if (columns_.size() > kMaxColumns) {
      throw InputError("with {}, the input has more than the limit of {} columns", source,
                       kMaxColumns);
    }
    by_name.emplace(field->name(), columns_.size());
    by_folded_name.emplace(fold_name(field->name()), columns_.size());
    columns_.push_back(field);
    conflicts_.emplace_back();
    first_source.push_back(source);
    return static_cast<int>(columns_.size()) - 1;
  };
  if (input_.declared_schema) {
    for (const auto& field : input_.declared_schema->fields()) {
      std::shared_ptr<arrow::Field> column = plain_field(*field);
      // A variant is one even if no file has it.
      annotate(column, annotation::kSparkType, annotation_of(*field, annotation::kSparkType));
      add(column, "the table's schema");
    }
  }
  for (const auto& field : known) add(plain_field(*field), kEarlierRows);

  std::vector<bool> is_stored(known.size());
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
        column = add(field, path);
      }
      layout.column_of_field.push_back(column);
      if (input_.declared_schema || !conflicts_[column].empty()) continue;

      const bool is_known = column < std::ssize(known);
      if (is_known && !is_stored[column]) {
        is_stored[column] = true;
        if (stored->metadata() && stored->metadata()->Contains(kWidensKnown)) {
          columns_[column] = columns_[column]->WithType(field->type());
        }
      }
      const auto type =
          (is_known ? widened_type : common_type)(columns_[column]->type(), field->type());
      if (!used.insert(column).second) {
        conflicts_[column] = fmt::format("{} has two columns named \"{}\"", path, field->name());
      } else if (!type) {
        conflicts_[column] = fmt::format("the column \"{}\" is {} in {} but {} in {}",
                                         field->name(), columns_[column]->type()->ToString(),
                                         first_source[column], field->type()->ToString(), path);
      } else {
        columns_[column] = columns_[column]->WithType(type);
      }
    }
  }

  for (const FoundFile& found : input_.files) {
    for (const auto& [name, value] : found.constants) {
      const auto column = by_folded_name.find(fold_name(name));
      if (column == by_folded_name.end()) {
        folder_columns_.insert(add(arrow::field(name, value->type), found.file.path));
      } else if (column->second < std::ssize(known) && !is_stored[column->second]) {
        folder_columns_.insert(column->second);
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

TableColumns::Request TableColumns::choose_inputs(const ColumnRequest& request, size_t index,
                                                  const Notify& notify) const {
  std::set<std::string> ignored = {std::string(kExtraColumn)};
  for (const int column : absent_columns_) ignored.insert(columns_[column]->name());
  for (const Layout& layout : layouts_) {
    const auto& metadata = layout.schema->metadata();
    for (int64_t entry = 0; metadata && entry < metadata->size(); ++entry) {
      if (metadata->key(entry) == ignored_by_key(index)) ignored.insert(metadata->value(entry));
    }
  }

  Request chosen{.inputs = {}, .reads_text = false};
  if (request.columns) {
    chosen.inputs = require_columns(columns_, *request.columns, ignored);
    if (request.columns->empty() && knows_only_kept_) sort_as_stored(chosen.inputs);
  } else if (const auto images = choose_image_column(columns_, request, ignored)) {
    chosen.inputs = {*images};
  } else {
    chosen.reads_text = true;
    if (request.template_inputs.empty()) chosen.inputs = {choose_text(request, ignored, notify)};
  }
  for (const NamedInput& input : further_inputs(request)) chosen.inputs.push_back(find_text(input));
  for (const auto& [name, path] : chosen.inputs) {
    if (!conflicts_[path.column].empty()) throw InputError("{}", conflicts_[path.column]);
  }
  return chosen;
}

void TableColumns::sort_as_stored(std::vector<InputColumn>& inputs) const {
  std::vector<size_t> ranks(columns_.size(), columns_.size());
  size_t next = 0;
  for (const Layout& layout : layouts_) {
    for (const int column : layout.column_of_field) {
      if (ranks[column] == columns_.size()) ranks[column] = next++;
    }
  }
  std::ranges::stable_sort(inputs, {},
                           [&](const InputColumn& input) { return ranks[input.path.column]; });
}

InputColumn TableColumns::choose_text(const ColumnRequest& request,
                                      const std::set<std::string>& ignored,
                                      const Notify& notify) const {
  std::string name = request.column.value_or("text");
  if (!request.column && !are_invented_) {
    arrow::FieldVector stored = columns_;
    for (const int column : folder_columns_) stored[column] = nullptr;
    for (const int column : columns_marked(kNeverGuessed)) stored[column] = nullptr;
    std::erase_if(stored,
                  [&](const auto& column) { return !column || ignored.contains(column->name()); });
    name = guess_text_column(stored, request.pair_column, ignored);
    if (stored.size() > 1) {
      notify(request.named(fmt::format("reading the text of column \"{}\"", name)));
    }
  }
  return find_text({name});
}

InputColumn TableColumns::find_text(const NamedInput& input) const {
  const InputFormat format = input_.files.empty() ? InputFormat::kAuto : input_.files[0].format;
  const bool has_header = format == InputFormat::kCsv || format == InputFormat::kTsv;
  const std::optional<ColumnPath> path = find_column_path(columns_, input.name);
  if (path && !conflicts_[path->column].empty()) throw InputError("{}", conflicts_[path->column]);
  return require_text(
      columns_, input,
      has_header ? "; if that is not its header, see --no-header, --skip-rows and --delimiter"
      : format == InputFormat::kText ? "; if it is a table, give --input-format"
                                     : "");
}

void TableColumns::choose_carried(const ReadOptions& options) {
  const arrow::FieldVector& known = options.known_columns;
  carried_ = kept_columns(columns_, options.keep, known.size());
  std::erase_if(carried_, [&](int column) { return absent_columns_.contains(column); });
  for (const int column : columns_marked(kAlwaysKept)) {
    if (std::ranges::count(carried_, column) == 0) carried_.push_back(column);
  }
  std::vector<std::vector<StoredField>> stored(columns_.size());
  for (size_t column = 0; column < known.size(); ++column) {
    stored[column].push_back({known[column].get(), kEarlierRows});
  }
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

  Selection& selection = layout.selection;
  std::vector<std::vector<std::pair<size_t, const ColumnPath*>>> requests_of(columns_.size());
  for (const Request& request : requests_) {
    for (const auto& [name, path] : request.inputs) {
      requests_of[path.column].emplace_back(selection.requests.size(), &path);
    }
    selection.requests.push_back({.reads_text = request.reads_text});
  }

  layout.selected_of_column.assign(columns_.size(), -1);
  for (int field = 0; field < std::ssize(layout.column_of_field); ++field) {
    const int column = layout.column_of_field[field];
    if (column < 0 || (!is_carried[column] && requests_of[column].empty())) continue;
    for (const auto& [request, path] : requests_of[column]) {
      selection.requests[request].inputs.push_back({field, path->fields});
    }
    if (!is_carried[column]) selection.uncarried_fields.push_back(field);
    layout.selected_of_column[column] = static_cast<int>(selection.fields.size());
    selection.fields.push_back(field);
  }
}

void TableColumns::find_inputs(Layout& layout, const Request& request, bool needs_each) {
  std::vector<const InputColumn*>& missing = layout.missing_inputs.emplace_back();
  if (input_.declared_schema) return;
  const FoundFile& found = input_.files[layout.first_file];
  for (const InputColumn& input : request.inputs) {
    const auto& [name, path] = input;
    if (const int selected = layout.selected_of_column[path.column]; selected >= 0) {
      const arrow::Field& field = *layout.schema->field(layout.selection.fields[selected]);
      if (const auto spelled = spell_fields(field.type().get(), path.fields)) {
        if (*spelled == path.fields) continue;
        layout.respelled_inputs.insert(path);
        changed_rules_.emplace("the model's field of a struct is matched without letter case");
        continue;
      }
    }
    // A column can be added to a folder of Parquet over time. In text it is a file with no header.
    if (!is_columnar(found.format) && !folder_columns_.contains(path.column)) {
      throw InputError("{} has no column \"{}\", only {}", found.file.path, name,
                       list_columns(layout.schema->fields()));
    }
    if (needs_each) missing.push_back(&input);
  }
}

const InputColumn* TableColumns::missing_input(size_t file, size_t request) const {
  if (layout_of_file_[file] < 0) return nullptr;
  for (const InputColumn* input : layouts_[layout_of_file_[file]].missing_inputs[request]) {
    const auto supplies = [&](const FileConstant& constant) {
      return fold_name(constant.name) == fold_name(columns_[input->path.column]->name());
    };
    if (std::ranges::none_of(input_.files[file].constants, supplies)) return input;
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

  const Layout& layout = layouts_[layout_of_file_[file]];
  const auto input_at = [&](const ColumnPath& path) {
    auto values = field_at(values_of(path.column), path);
    if (!layout.respelled_inputs.contains(path)) return values;
    return cast_exactly(field_at(rows.columns[layout.selected_of_column[path.column]], path),
                        values->type(), found.file.path);
  };
  InputRows result{
      .carried = arrow::RecordBatch::Make(carried_schema_, rows.count, std::move(carried)),
      .inputs = {},
      .errors = std::move(rows.errors)};
  std::map<ColumnPath, std::shared_ptr<arrow::Array>> by_path;
  rows.request_errors.resize(requests_.size());
  for (size_t index = 0; index < requests_.size(); ++index) {
    RequestedColumns& requested = result.inputs.emplace_back();
    for (const auto& [name, path] : requests_[index].inputs) {
      std::shared_ptr<arrow::Array>& values = by_path[path];
      if (!values) values = input_at(path);
      requested.columns.push_back(requests_[index].reads_text ? scalars_as_text(values) : values);
    }
    requested.errors = std::move(rows.request_errors[index]);
    if (const InputColumn* missing = missing_input(file, index)) {
      const std::string reason = printable(fmt::format("{}: the file has no column \"{}\"",
                                                       found.file.relative_path, missing->name));
      requested.errors.clear();
      for (int64_t row = 0; row < rows.count; ++row) requested.errors.push_back({row, reason});
    }
  }
  blank_error_rows(found.format, result);
  std::erase_if(result.errors, [&](const RowError& error) {
    return std::ranges::all_of(result.inputs, [&](const RequestedColumns& requested) {
      return std::ranges::binary_search(requested.errors, error.row, {}, &RowError::row);
    });
  });
  return result;
}

void TableColumns::blank_error_rows(InputFormat format, InputRows& rows) const {
  // Requests with the same error rows go on sharing their arrays.
  using Array = std::shared_ptr<arrow::Array>;
  std::map<std::set<int64_t>, std::map<Array, Array>> blanked_by_rows;
  for (size_t index = 0; index < requests_.size(); ++index) {
    // The JSON reader decides which of its error rows keep their text.
    if (requests_[index].reads_text && format == InputFormat::kJsonLines) continue;
    std::set<int64_t> error_rows;
    for (const RowError& error : rows.errors) error_rows.insert(error.row);
    for (const RowError& error : rows.inputs[index].errors) error_rows.insert(error.row);
    if (error_rows.empty()) continue;
    std::map<Array, Array>& blanked = blanked_by_rows[error_rows];
    for (Array& values : rows.inputs[index].columns) {
      Array& with_nulls = blanked[values];
      if (!with_nulls) with_nulls = with_nulls_at(*values, error_rows);
      values = with_nulls;
    }
  }
}

}  // namespace stoker
