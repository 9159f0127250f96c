#include "stoker/table/columns/column_types.h"

#include <arrow/result.h>
#include <arrow/type.h>

#include "stoker/table/columns/column_names.h"
#include "stoker/table/parquet/variants.h"

namespace stoker {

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

}  // namespace stoker
