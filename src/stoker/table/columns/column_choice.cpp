#include "stoker/table/columns/column_choice.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include <arrow/array/array_nested.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/template_inputs.h"

namespace stoker {
namespace {

/// Bytes count too: old Parquet files do not say that theirs are strings.
bool can_be_text(const arrow::DataType& type) {
  return is_string_type(type) || type.id() == arrow::Type::NA ||
         arrow::is_base_binary_like(type.id()) || arrow::is_binary_view_like(type.id()) ||
         (type.id() == arrow::Type::DICTIONARY &&
          can_be_text(*static_cast<const arrow::DictionaryType&>(type).value_type()));
}

/// The first column of each name, so that choosing thousands of them takes linear time.
std::unordered_map<std::string_view, int> index_by_exact_name(const arrow::FieldVector& columns) {
  std::unordered_map<std::string_view, int> index;
  for (int column = 0; column < std::ssize(columns); ++column) {
    index.emplace(columns[column]->name(), column);
  }
  return index;
}

}  // namespace

const arrow::Field& field_of(const arrow::FieldVector& columns, const ColumnPath& path) {
  const arrow::Field* field = columns[path.column].get();
  for (const std::string& name : path.fields) {
    field = field->type()->field(*find_field(field->type()->fields(), name)).get();
  }
  return *field;
}

InputColumn require_text(const arrow::FieldVector& columns, const NamedInput& input,
                         std::string_view hint) {
  const auto& [name, flag, takes_scalars] = input;
  const std::optional<ColumnPath> path = find_column_path(columns, name);
  if (!path) {
    throw UsageError("{} \"{}\" is not in the input, whose columns are {}{}", flag, name,
                     list_columns(columns), hint);
  }
  std::string full_name = columns[path->column]->name();
  for (const std::string& field : path->fields) full_name += "." + field;
  const arrow::DataType& type = *field_of(columns, *path).type();
  if (!can_be_text(type) && !(takes_scalars && holds_scalars(type))) {
    throw UsageError("{} \"{}\" holds {}, not text; the input's columns are {}", flag, full_name,
                     type.ToString(), list_columns(columns));
  }
  return {full_name, *path};
}

std::vector<NamedInput> further_inputs(const ColumnRequest& request) {
  if (request.pair_column && request.template_inputs.empty())
    return {{*request.pair_column, "--pair-column"}};
  return request.template_inputs;
}

std::vector<InputColumn> require_columns(const arrow::FieldVector& columns,
                                         const std::vector<std::string>& names,
                                         const std::set<std::string>& ignored) {
  std::vector<InputColumn> inputs;
  const auto by_name = index_by_exact_name(columns);
  std::unordered_set<std::string_view> taken;
  for (const std::string& name : names) {
    const auto exact = by_name.find(name);
    std::optional<ColumnPath> path =
        exact == by_name.end() ? find_column_path(columns, name) : ColumnPath{exact->second, {}};
    if (!path) {
      throw UsageError("the model reads \"{}\", but the input's columns are {}; see --columns",
                       name, list_columns(columns));
    }
    if (!taken.insert(name).second) throw UsageError("--columns has \"{}\" twice", name);
    inputs.push_back({name, std::move(*path)});
  }
  for (int column = 0; names.empty() && column < std::ssize(columns); ++column) {
    const std::string& name = columns[column]->name();
    if (!ignored.contains(name)) inputs.push_back({name, {column, {}}});
  }
  if (inputs.empty()) throw UsageError("the input has no column for the model to read");
  return inputs;
}

bool needs_each_input(const ColumnOptions& request) {
  const bool takes_all = request.columns && request.columns->empty();
  return !takes_all || (!request.prepare && request.batch_format != BatchFormat::kArrow);
}

std::vector<std::string> named_columns(const ColumnRequest& request) {
  std::vector<std::string> names = request.columns.value_or(std::vector<std::string>());
  if (request.column) names.push_back(*request.column);
  for (const NamedInput& input : further_inputs(request)) names.push_back(input.name);
  return names;
}

std::vector<std::string> named_text_columns(const ColumnOptions& request) {
  std::vector<std::string> names;
  if (request.column && !request.columns) names.push_back(*request.column);
  if (request.pair_column) names.push_back(*request.pair_column);
  return names;
}

std::vector<std::string> names_of(const std::vector<InputColumn>& inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &InputColumn::name);
  return names;
}

std::vector<int> kept_columns(const arrow::FieldVector& columns,
                              const std::optional<std::vector<std::string>>& keep, size_t known) {
  std::vector<int> kept(keep ? known : columns.size());
  std::iota(kept.begin(), kept.end(), 0);
  if (!keep) return kept;
  const auto by_name = index_by_exact_name(columns);
  std::unordered_set<int> taken(kept.begin(), kept.end());
  for (const std::string& name : *keep) {
    const auto exact = by_name.find(name);
    const std::optional<int> column =
        exact == by_name.end() ? find_field(columns, name) : exact->second;
    if (!column) {
      throw UsageError("--keep takes whole columns, and \"{}\" is not one; the input has {}", name,
                       list_columns(columns));
    }
    if (taken.insert(*column).second) kept.push_back(*column);
  }
  return kept;
}

std::shared_ptr<arrow::Array> field_at(std::shared_ptr<arrow::Array> column,
                                       const ColumnPath& path) {
  for (const std::string& name : path.fields) {
    if (column->type_id() == arrow::Type::NA) break;
    const auto& parent = static_cast<const arrow::StructArray&>(*column);
    column = unwrap(parent.GetFlattenedField(*find_field(parent.type()->fields(), name)), name);
  }
  return column;
}

}  // namespace stoker
