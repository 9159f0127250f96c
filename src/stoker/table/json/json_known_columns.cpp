#include "stoker/table/json/json_known_columns.h"

#include <algorithm>
#include <set>

#include <arrow/type.h>

#include "stoker/base/strings.h"
#include "stoker/table/columns/image_column.h"
#include "stoker/table/files/file_names.h"
#include "stoker/table/text/text_file.h"

namespace stoker {
namespace {

/// Whether JSON could have given the type. Other formats' are merged as between any two files.
bool is_type_of_json(const arrow::DataType& type) {
  using enum arrow::Type::type;
  if (type.id() == LIST || type.id() == STRUCT) {
    const auto is_json = [](const auto& field) { return is_type_of_json(*field->type()); };
    return type.num_fields() > 0 && std::ranges::all_of(type.fields(), is_json);
  }
  return is_string_type(type) || type.id() == INT64 || type.id() == UINT64 || type.id() == DOUBLE ||
         type.id() == BOOL;
}

/// The member of `object` with that name, or else one with another spelling of it; or -1.
int index_of_member(const JsonType& object, std::string_view name) {
  const auto exact = object.child_by_name.find(name);
  if (exact != object.child_by_name.end()) return exact->second;
  const auto [first, last] = object.children_by_folded_name.equal_range(fold_name(name));
  return first == last ? -1 : first->second;
}

/// Likewise, unless that member is another of the `known` fields.
int index_of_known(const JsonType& object, const std::string& name,
                   const arrow::StructType& known) {
  const int index = index_of_member(object, name);
  if (index < 0 || object.children[index].name == name) return index;
  return known.GetFieldByName(object.children[index].name) ? -1 : index;
}

/// Replaces the member at `index`, or adds one if that is -1.
JsonType& put_member(JsonType& object, int index, JsonType member) {
  if (index < 0) {
    index = static_cast<int>(object.children.size());
    object.children.emplace_back();
    object.children_by_folded_name.emplace(fold_name(member.name), index);
  }
  object.child_by_name[member.name] = index;
  return object.children[index] = std::move(member);
}

JsonType place_of_kind(const std::string& name, JsonType::Kind kind) {
  JsonType place;
  place.name = name;
  place.kind = kind;
  place.joins_pieces = kind == JsonType::Kind::kString && fold_name(name) == "text";
  return place;
}

/// `seen` is what the sample has at the place.
JsonType known_place(const std::string& name, const arrow::DataType& type, const JsonType& seen) {
  using enum JsonType::Kind;
  const JsonType unseen;
  switch (type.id()) {
    case arrow::Type::INT64:
      return place_of_kind(name, seen.kind == kDouble ? kDouble : kInteger);
    case arrow::Type::UINT64:  // It has integers that no double holds.
      return place_of_kind(name, kUnsigned);
    case arrow::Type::DOUBLE:
      return place_of_kind(name, kDouble);
    case arrow::Type::BOOL:
      return place_of_kind(name, kBoolean);
    case arrow::Type::LIST: {
      JsonType list = place_of_kind(name, kArray);
      list.children.push_back(
          known_place("", *type.field(0)->type(), seen.kind == kArray ? seen.children[0] : unseen));
      return list;
    }
    case arrow::Type::STRUCT: {
      JsonType object = place_of_kind(name, kObject);
      object.has_several_texts = seen.has_several_texts;
      for (const auto& field : type.fields()) {
        const int index =
            index_of_known(seen, field->name(), static_cast<const arrow::StructType&>(type));
        put_member(
            object, -1,
            known_place(field->name(), *field->type(), index < 0 ? unseen : seen.children[index]));
      }
      return object;
    }
    default:
      // The type does not say whether the earlier strings were objects, so the sample decides.
      return place_of_kind(
          name, seen.kind == kObject || seen.kind == kObjectAsText ? kObjectAsText : kString);
  }
}

/// The place that a request names, or null.
JsonType* find_named_place(JsonType& row, const std::string& name) {
  const std::optional<ColumnPath> path = find_column_path(row.arrow_type()->fields(), name);
  if (!path) return nullptr;
  JsonType* place = &row.children[path->column];
  for (const std::string& key : path->fields)
    place = &place->children[place->child_by_name.at(key)];
  return place;
}

/// Makes a place for strings at the dotted `name`, whatever the sample had on the way there.
void add_named_place(JsonType& row, const std::string& name) {
  JsonType* place = &row;
  for (const std::string& key : split(name, '.')) {
    if (place->kind != JsonType::Kind::kObject) {
      *place = place_of_kind(place->name, JsonType::Kind::kObject);
    }
    const int index = index_of_member(*place, key);
    place = index >= 0 ? &place->children[index]
                       : &put_member(*place, -1, place_of_kind(key, JsonType::Kind::kString));
  }
}

/// The folded names of the columns that are not keys of the rows.
std::set<std::string> columns_beside_rows(const std::vector<const TextFile*>& files) {
  std::set<std::string> names = {std::string(kExtraColumn)};
  for (const TextFile* file : files) {
    for (const std::string& folder : split(file->file().path, '/')) {
      if (const auto key = parse_folder_key(folder)) names.insert(fold_name(key->key));
    }
  }
  return names;
}

}  // namespace

void fit_known_columns(JsonType& row, const std::vector<const TextFile*>& files,
                       std::span<const ColumnRequest> requests) {
  const ReadOptions& options = files.front()->context().options;
  const arrow::StructType known(options.known_columns);
  const std::set<std::string> beside = columns_beside_rows(files);
  for (const auto& field : known.fields()) {
    const std::string& name = field->name();
    if (name == kExtraColumn || !is_type_of_json(*field->type())) continue;
    const int index = index_of_known(row, name, known);
    if (index < 0 && is_string_type(*field->type()) && beside.contains(fold_name(name))) continue;
    put_member(row, index,
               known_place(name, *field->type(), index < 0 ? JsonType() : row.children[index]));
  }

  // The earlier rows had the requested columns too, even those that `--keep` leaves out.
  const auto is_left_out = [&](const std::string& name) {
    return options.keep && !find_column_path(known.fields(), name) &&
           !find_field(known.fields(), name.substr(0, name.find('.')));
  };
  for (const ColumnRequest& request : requests) {
    for (const std::string& name : named_columns(request)) {
      if (is_left_out(name) && !beside.contains(fold_name(name)) && !find_named_place(row, name)) {
        add_named_place(row, name);
      }
    }
    for (const std::string& name : named_text_columns(request)) {
      JsonType* place = find_named_place(row, name);
      if (!place || (place->kind != JsonType::Kind::kObjectAsText && !is_left_out(name))) continue;
      if (choose_image_column({arrow::field(name, place->arrow_type())}, request)) continue;
      if (place->kind != JsonType::Kind::kString)
        *place = place_of_kind(place->name, JsonType::Kind::kString);
    }
  }
}

}  // namespace stoker
