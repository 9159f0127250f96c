#include "stoker/table/columns/image_column.h"

#include <algorithm>
#include <array>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

bool is_bytes_and_path(const arrow::Field& column) {
  if (column.type()->id() != arrow::Type::STRUCT) return false;
  const auto& type = static_cast<const arrow::StructType&>(*column.type());
  return type.GetFieldByName("bytes") && type.GetFieldByName("path");
}

bool is_bytes(const arrow::Field& column) {
  return arrow::is_binary(column.type()->id()) || column.type()->id() == arrow::Type::BINARY_VIEW;
}

bool is_named_as_paths(const arrow::Field& column) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"path", "image", "image_path", "picture", "file", "file_name", "filename", "file_path"});
  return is_string_type(*column.type()) && std::ranges::count(kNames, fold_name(column.name())) > 0;
}

}  // namespace

std::optional<InputColumn> choose_image_column(const arrow::FieldVector& columns,
                                               const ColumnRequest& request,
                                               const std::set<std::string>& ignored) {
  if (request.columns || !request.template_inputs.empty() || !request.takes_images)
    return std::nullopt;
  if (request.column) {
    const std::optional<ColumnPath> path = find_column_path(columns, *request.column);
    if (!path || !is_bytes_and_path(field_of(columns, *path)) || !request.takes_images()) {
      return std::nullopt;
    }
    return InputColumn{*request.column, *path};
  }

  for (const auto is_candidate : {is_bytes_and_path, is_bytes, is_named_as_paths}) {
    std::vector<InputColumn> found;
    for (int column = 0; column < std::ssize(columns); ++column) {
      const arrow::Field& field = *columns[column];
      if (is_candidate(field) && !ignored.contains(field.name())) {
        found.push_back({field.name(), {column, {}}});
      }
    }
    if (found.empty()) continue;
    if (!request.takes_images()) break;
    if (found.size() == 1) return found.front();
    throw UsageError(R"(several columns could hold images, such as "{}" and "{}"; give --column)",
                     found[0].name, found[1].name);
  }
  return std::nullopt;
}

}  // namespace stoker
