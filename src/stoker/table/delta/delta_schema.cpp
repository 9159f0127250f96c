#include "stoker/table/delta/delta_schema.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/columns/column_names.h"
#include "stoker/table/parquet/variants.h"

namespace stoker {
namespace {

[[noreturn]] void refuse_for_delta(std::string_view column, std::string_view what) {
  throw OutputError("a Delta table cannot hold column '{}', which has {}; leave it out with --keep",
                    column, what);
}

/// `prefix` leads to the fields of a struct.
void refuse_names_alike_to_delta(const arrow::FieldVector& fields, std::string_view prefix) {
  std::map<std::string, std::string_view> seen;
  for (const auto& field : fields) {
    // The dots keep the spaces at either end, which do tell names apart.
    const auto [other, is_new] = seen.emplace(fold_name("." + field->name() + "."), field->name());
    if (is_new) continue;
    throw OutputError(
        "a Delta table cannot hold both '{0}{1}' and '{0}{2}', since its names ignore letter case; "
        "leave a column out with --keep",
        prefix, other->second, field->name());
  }
}

/// For a type with no fields. Null if Delta has none for its values.
std::shared_ptr<arrow::DataType> delta_leaf_type(const arrow::Field& field) {
  using Type = arrow::Type;
  const std::shared_ptr<arrow::DataType>& type = field.type();
  if (arrow::is_decimal(type->id())) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
    const int scale = std::max(decimal.scale(), 0);
    const int precision = std::max(decimal.precision() - decimal.scale(), 0) + scale;
    if (precision > arrow::Decimal128Type::kMaxPrecision) return nullptr;
    return arrow::decimal128(precision, scale);
  }
  if (type->id() == Type::TIMESTAMP) {
    const bool is_instant = !static_cast<const arrow::TimestampType&>(*type).timezone().empty() ||
                            annotation_of(field, annotation::kSparkType) == R"("timestamp")";
    return arrow::timestamp(arrow::TimeUnit::MICRO, is_instant ? "UTC" : "");
  }
  const std::string stored = annotation_of(field, annotation::kParquetType);
  if (stored == "ENUM" || stored == "JSON") return arrow::utf8();
  // clang-format off
  switch (type->id()) {
    case Type::BOOL: case Type::INT8: case Type::INT16: case Type::INT32: case Type::INT64:
    case Type::FLOAT: case Type::DOUBLE: return type;
    case Type::UINT8: return arrow::int16();
    case Type::UINT16: return arrow::int32();
    case Type::UINT32: return arrow::int64();
    case Type::UINT64: return arrow::decimal128(20, 0);
    case Type::HALF_FLOAT: return arrow::float32();
    case Type::DATE32: case Type::DATE64: return arrow::date32();
    case Type::NA: case Type::STRING: case Type::LARGE_STRING: case Type::STRING_VIEW:
      return arrow::utf8();
    case Type::BINARY: case Type::LARGE_BINARY: case Type::BINARY_VIEW:
    case Type::FIXED_SIZE_BINARY: return arrow::binary();
    default: return nullptr;
  }
  // clang-format on
}

/// `field` with the type of its values in place of a dictionary or an extension type.
std::shared_ptr<arrow::Field> decoded_for_delta(std::shared_ptr<arrow::Field> field) {
  const std::shared_ptr<arrow::DataType> type = field->type();
  const auto* extension = dynamic_cast<const arrow::ExtensionType*>(type.get());
  const std::string name =
      extension ? extension->extension_name() : annotation_of(*field, annotation::kExtensionName);
  if (name.ends_with("parquet.variant")) annotate(field, annotation::kParquetType, "VARIANT");
  if (extension) return decoded_for_delta(field->WithType(extension->storage_type()));
  if (type->id() != arrow::Type::DICTIONARY) return field;
  return decoded_for_delta(
      field->WithType(static_cast<const arrow::DictionaryType&>(*type).value_type()));
}

std::shared_ptr<arrow::Field> delta_field(const std::shared_ptr<arrow::Field>& encoded,
                                          const std::string& column) {
  const std::shared_ptr<arrow::Field> field = decoded_for_delta(encoded);
  if (annotation_of(*field, annotation::kParquetType) == "INTERVAL" ||
      annotation_of(*field, annotation::kSparkType).starts_with(R"("interval)")) {
    refuse_for_delta(column, "intervals");
  }

  // Other annotations would give a file's columns types that the table's schema does not have.
  auto plain = field->RemoveMetadata();
  for (const std::string_view key :
       {annotation::kSparkVersion, annotation::kSparkCalendar, annotation::kSparkZone}) {
    annotate(plain, key, annotation_of(*field, key));
  }

  std::shared_ptr<arrow::DataType> type = field->type();
  if (type->id() == arrow::Type::STRUCT) {
    if (type->num_fields() == 0) refuse_for_delta(column, "a struct with no fields");
    refuse_names_alike_to_delta(type->fields(), column + ".");
    if (is_variant(*field)) {
      annotate(plain, annotation::kParquetType, "VARIANT");
      type = unshredded_type(type);
    }
  } else if (arrow::is_list(type->id()) || arrow::is_list_view(type->id())) {
    type = arrow::list(type->field(0));
  } else if (type->id() != arrow::Type::MAP) {
    type = delta_leaf_type(*field);
    if (!type) refuse_for_delta(column, "values of type " + field->type()->ToString());
  }
  return with_children(plain->WithType(type),
                       [&](const auto& child, int) { return delta_field(child, column); });
}

/// The same lists with 32-bit offsets. Only a view's elements are copied.
arrow::Result<std::shared_ptr<arrow::Array>> as_plain_lists(std::shared_ptr<arrow::Array> lists) {
  if (arrow::is_list_view(lists->type_id())) {
    // FromListView misplaces the nulls of a slice.
    arrow::MemoryPool* pool = arrow::default_memory_pool();
    ARROW_ASSIGN_OR_RAISE(const auto whole, arrow::Concatenate({lists}));
    if (const auto* views = dynamic_cast<const arrow::ListViewArray*>(whole.get())) {
      return arrow::ListArray::FromListView(*views, pool);
    }
    ARROW_ASSIGN_OR_RAISE(lists, arrow::LargeListArray::FromListView(
                                     static_cast<const arrow::LargeListViewArray&>(*whole), pool));
  }
  return arrow::compute::Cast(*lists, arrow::list(lists->type()->field(0)));
}

std::shared_ptr<arrow::Array> delta_values(std::shared_ptr<arrow::Array> array,
                                           const arrow::Field& field, std::string_view subject) {
  using Type = arrow::Type;
  const std::shared_ptr<arrow::DataType>& type = field.type();
  if (array->type()->Equals(type)) return array;
  const auto continue_with = [&](arrow::Result<std::shared_ptr<arrow::Array>> step) {
    return delta_values(unwrap<OutputError>(std::move(step), subject), field, subject);
  };

  const Type::type id = array->type_id();
  if (id == Type::NA) return continue_with(arrow::MakeArrayOfNull(type, array->length()));
  if (id == Type::EXTENSION) {
    return continue_with(static_cast<const arrow::ExtensionArray&>(*array).storage());
  }
  if (id == Type::DICTIONARY) {
    const auto& encoded = static_cast<const arrow::DictionaryArray&>(*array);
    return continue_with(arrow::compute::Take(*encoded.dictionary(), *encoded.indices()));
  }
  if (type->num_fields() == 0) return continue_with(arrow::compute::Cast(*array, type));
  if (type->id() == Type::LIST && id != Type::LIST) return continue_with(as_plain_lists(array));
  if (is_variant(field)) array = unshredded(array, subject);

  // Copied, since the children of a slice also hold the values of other rows.
  const auto data = unwrap<OutputError>(arrow::Concatenate({array}), subject)->data()->Copy();
  for (int index = 0; index < type->num_fields(); ++index) {
    auto& child = data->child_data.at(index);
    child = delta_values(arrow::MakeArray(child), *type->field(index), subject)->data();
  }
  data->type = type;
  return arrow::MakeArray(data);
}

}  // namespace

std::shared_ptr<arrow::Schema> delta_schema(const arrow::Schema& schema) {
  refuse_names_alike_to_delta(schema.fields(), "");
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) fields.push_back(delta_field(field, field->name()));
  return arrow::schema(std::move(fields));
}

std::shared_ptr<arrow::RecordBatch> delta_rows(const arrow::RecordBatch& rows,
                                               const std::shared_ptr<arrow::Schema>& schema) {
  arrow::ArrayVector columns = rows.columns();
  for (int index = 0; index < schema->num_fields(); ++index) {
    const arrow::Field& field = *schema->field(index);
    columns.at(index) = delta_values(
        columns.at(index), field,
        fmt::format("a Delta table cannot hold a value of column '{}', which --keep can leave out",
                    field.name()));
  }
  return arrow::RecordBatch::Make(schema, rows.num_rows(), std::move(columns));
}

}  // namespace stoker
