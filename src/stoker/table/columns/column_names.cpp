#include "stoker/table/columns/column_names.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/string.h>
#include <utf8proc.h>

#include "stoker/base/error.h"

namespace stoker {
namespace {

/// pandas writes its index as `__index_level_0__` or, in CSV, with no name, which we read as `_c0`.
bool is_named_as_id(const std::string& name) {
  const std::string folded = fold_name(name);
  return folded == "id" || folded == "id_str" || folded == "uuid" || folded == "_c0" ||
         folded.ends_with("_id") || folded.ends_with(" id") || name.ends_with("Id") ||
         name.starts_with("__index_level_");
}

void collect_names(const arrow::FieldVector& fields, const std::string& prefix, bool only_strings,
                   std::vector<std::string>& names) {
  for (const auto& field : fields) {
    if (!only_strings || is_string_type(*field->type())) names.push_back(prefix + field->name());
    if (field->type()->id() == arrow::Type::STRUCT) {
      collect_names(field->type()->fields(), prefix + field->name() + ".", true, names);
    }
  }
}

}  // namespace

std::string_view trimmed_cell(std::string_view text, std::string_view spaces) {
  const size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

std::string fold_name(std::string_view name) {
  const auto is_plain = [](char byte) { return '!' <= byte && byte <= '~'; };
  if (std::ranges::all_of(name, is_plain)) return arrow::internal::AsciiToLower(name);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE | UTF8PROC_COMPAT |
                                     UTF8PROC_IGNORE));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (length >= 0) name = {reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)};
  return std::string(trimmed_cell(name));
}

std::optional<int> find_field(const arrow::FieldVector& fields, std::string_view name) {
  const auto exact = std::ranges::find(fields, name, &arrow::Field::name);
  if (exact != fields.end()) return static_cast<int>(exact - fields.begin());

  const std::string folded = fold_name(name);
  std::optional<int> found;
  for (int index = 0; index < std::ssize(fields); ++index) {
    if (fold_name(fields[index]->name()) != folded) continue;
    if (found) return std::nullopt;
    found = index;
  }
  return found;
}

std::optional<ColumnPath> find_column_path(const arrow::FieldVector& columns,
                                           std::string_view name) {
  if (const std::optional<int> column = find_field(columns, name)) return ColumnPath{*column, {}};

  // A name can hold dots of its own, so each dot is tried.
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    const std::optional<int> column = find_field(columns, name.substr(0, dot));
    if (!column || columns[*column]->type()->id() != arrow::Type::STRUCT) continue;
    const arrow::FieldVector& fields = columns[*column]->type()->fields();
    if (std::optional<ColumnPath> inner = find_column_path(fields, name.substr(dot + 1))) {
      inner->fields.insert(inner->fields.begin(), fields[inner->column]->name());
      return ColumnPath{*column, std::move(inner->fields)};
    }
  }
  return std::nullopt;
}

std::string guess_text_column(const arrow::FieldVector& columns,
                              const std::optional<std::string>& except,
                              const std::set<std::string>& ignored) {
  const auto is_ignored = [&](const std::string& name) {
    return is_error_column(name) || ignored.contains(name);
  };
  std::vector<std::string> names;
  collect_names(columns, "", true, names);
  std::erase_if(names, is_ignored);
  if (except)
    std::erase_if(names, [&](const auto& name) { return fold_name(name) == fold_name(*except); });
  if (names.empty()) {
    // pandas gives a column that holds only missing values no type.
    for (const auto& column : columns) {
      if (column->type()->id() == arrow::Type::NA) names.push_back(column->name());
    }
    std::erase_if(names, is_ignored);
  }
  if (names.empty()) {
    throw UsageError("the input has no column of strings for --column; its columns are {}",
                     list_columns(columns));
  }
  if (!std::ranges::all_of(names, is_named_as_id)) std::erase_if(names, is_named_as_id);
  if (names.size() > 1) {
    throw UsageError("several columns hold text; name one with --column: {}", quoted_list(names));
  }
  return names.front();
}

bool is_string_type(const arrow::DataType& type) {
  if (type.id() == arrow::Type::RUN_END_ENCODED) return is_string_type(*type.field(1)->type());
  return arrow::is_string(type.id()) || type.id() == arrow::Type::STRING_VIEW;
}

std::string quoted_list(const std::vector<std::string>& names) {
  constexpr size_t kMaxNames = 40;
  constexpr size_t kMaxLength = 80;
  std::string text;
  for (size_t index = 0; index < std::min(names.size(), kMaxNames); ++index) {
    text += fmt::format("{}\"{:.{}}\"", index == 0 ? "" : ", ", names[index], kMaxLength);
  }
  if (names.size() > kMaxNames) text += fmt::format(" and {} more", names.size() - kMaxNames);
  return text;
}

std::string list_columns(const arrow::FieldVector& columns) {
  std::vector<std::string> names;
  collect_names(columns, "", false, names);
  return quoted_list(names);
}

}  // namespace stoker
