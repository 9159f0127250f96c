#include "stoker/table/columns/column_types.h"

#include <arrow/result.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/parquet/variants.h"

namespace stoker {
namespace {

/// `type` with the layout of `known` at each depth where that holds the same values.
std::shared_ptr<arrow::DataType> in_layout_of(const std::shared_ptr<arrow::DataType>& known,
                                              const std::shared_ptr<arrow::DataType>& type) {
  using arrow::Type;
  const auto is_text = [](Type::type id) {
    return arrow::is_string(id) || id == Type::STRING_VIEW;
  };
  const auto is_bytes = [](Type::type id) {
    return arrow::is_binary(id) || id == Type::BINARY_VIEW;
  };
  const auto is_list = [](Type::type id) { return id == Type::LIST || id == Type::LARGE_LIST; };
  const Type::type id = without_dictionary(type)->id();
  if (is_text(id) && is_text(known->id())) return known;
  if ((is_text(id) || is_bytes(id) || id == Type::FIXED_SIZE_BINARY) && is_bytes(known->id())) {
    return known;
  }

  const bool are_lists = is_list(known->id()) && (is_list(id) || id == Type::FIXED_SIZE_LIST);
  if (type->id() == Type::DICTIONARY || (id != known->id() && !are_lists)) return type;
  if (id == Type::STRUCT) {
    arrow::FieldVector fields = type->fields();
    for (auto& field : fields) {
      const auto own = static_cast<const arrow::StructType&>(*known).GetFieldByName(field->name());
      if (own) field = field->WithType(in_layout_of(own->type(), field->type()));
    }
    return arrow::struct_(fields);
  }
  if (id == Type::MAP) {
    const auto& ours = static_cast<const arrow::MapType&>(*known);
    const auto& theirs = static_cast<const arrow::MapType&>(*type);
    return std::make_shared<arrow::MapType>(
        ours.key_field()->WithType(in_layout_of(ours.key_type(), theirs.key_type())),
        ours.item_field()
            ->WithType(in_layout_of(ours.item_type(), theirs.item_type()))
            ->WithNullable(theirs.item_field()->nullable()),
        theirs.keys_sorted());
  }
  if (!are_lists && id != Type::FIXED_SIZE_LIST) return type;
  const auto as_known = [&](const auto& /*element*/, int) {
    const arrow::Field& own = *known->field(0);
    return type->field(0)
        ->WithName(own.name())
        ->WithType(in_layout_of(own.type(), type->field(0)->type()));
  };
  return with_children(arrow::field("", are_lists ? known : type), as_known)->type();
}

}  // namespace

std::shared_ptr<arrow::DataType> without_dictionary(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() != arrow::Type::DICTIONARY) return type;
  return static_cast<const arrow::DictionaryType&>(*type).value_type();
}

std::shared_ptr<arrow::Field> plain_field(const arrow::Field& field) {
  return arrow::field(field.name(), without_dictionary(field.type()));
}

std::shared_ptr<arrow::DataType> common_type(const std::shared_ptr<arrow::DataType>& first,
                                             const std::shared_ptr<arrow::DataType>& second) {
  if (first->Equals(second)) return first;
  if (is_string_type(*first) && is_string_type(*second)) return arrow::large_utf8();

  // pandas stores integers as doubles in a file where one is missing. An integer that a double
  // cannot hold fails its cast later.
  arrow::Field::MergeOptions options = arrow::Field::MergeOptions::Permissive();
  options.promote_decimal_to_float = false;
  const auto merged = arrow::field("", unshredded_type(first))
                          ->MergeWith(arrow::field("", unshredded_type(second)), options);
  return merged.ok() ? (*merged)->type() : nullptr;
}

std::shared_ptr<arrow::DataType> widened_type(const std::shared_ptr<arrow::DataType>& known,
                                              const std::shared_ptr<arrow::DataType>& other) {
  const auto common = common_type(known, in_layout_of(known, other));
  return common && common->Equals(known) ? known : common;
}

}  // namespace stoker
