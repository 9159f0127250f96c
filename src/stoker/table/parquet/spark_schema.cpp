#include "stoker/table/parquet/spark_schema.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/core.h>

#include "stoker/table/columns/annotations.h"
#include "stoker/table/parquet/footer_json.h"

namespace stoker {
namespace {

using SparkJson = nlohmann::json;

bool is_inferred_by_spark(const std::string& name, const arrow::DataType& type) {
  constexpr std::array kPlain{"string", "binary", "boolean", "byte", "short",        "integer",
                              "long",   "float",  "double",  "date", "timestamp_ntz"};
  if (name == "timestamp") {
    return type.id() != arrow::Type::TIMESTAMP ||
           !static_cast<const arrow::TimestampType&>(type).timezone().empty();
  }
  return name.starts_with("decimal") || std::ranges::count(kPlain, name) > 0;
}

std::shared_ptr<arrow::Field> with_spark_type(std::shared_ptr<arrow::Field> field,
                                              const SparkJson& type) {
  const SparkJson& kind = member_or_null(type, "type");
  const arrow::Type::type id = field->type()->id();
  if (kind == "udt" || (type.is_string() && !is_inferred_by_spark(type, *field->type()))) {
    annotate(field, annotation::kSparkType, type.dump());
  } else if (kind == "map" && id == arrow::Type::MAP) {
    return with_children(field, [&](const auto& entries, int) {
      return with_children(entries, [&](const auto& child, int index) {
        return with_spark_type(child, member_or_null(type, index == 0 ? "keyType" : "valueType"));
      });
    });
  } else if (kind == "array" && arrow::is_list(id)) {
    return with_children(field, [&](const auto& element, int) {
      return with_spark_type(element, member_or_null(type, "elementType"));
    });
  } else if (kind == "struct" && id == arrow::Type::STRUCT) {
    std::unordered_map<std::string, const SparkJson*> by_name;
    for (const SparkJson& member : member_or_null(type, "fields")) {
      const SparkJson& name = member_or_null(member, "name");
      if (name.is_string()) by_name.emplace(name, &member);
    }
    return with_children(field, [&](std::shared_ptr<arrow::Field> child, int) {
      const auto found = by_name.find(child->name());
      if (found == by_name.end()) return child;
      const SparkJson& metadata = member_or_null(*found->second, "metadata");
      if (!metadata.empty()) annotate(child, annotation::kSparkMetadata, metadata.dump());
      return with_spark_type(child, member_or_null(*found->second, "type"));
    });
  }
  return field;
}

/// What Spark infers from the column that Arrow writes for a type with no fields; "" if it fails.
std::string inferred_spark_type(const arrow::DataType& type) {
  using Type = arrow::Type;
  if (arrow::is_string(type.id())) return "string";
  if (arrow::is_decimal(type.id())) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    if (decimal.precision() > arrow::Decimal128Type::kMaxPrecision) return "";
    return fmt::format("decimal({},{})", decimal.precision(), decimal.scale());
  }
  if (type.id() == Type::TIMESTAMP) {
    const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
    if (timestamp.unit() == arrow::TimeUnit::NANO) return "";
    return timestamp.timezone().empty() ? "timestamp_ntz" : "timestamp";
  }
  // clang-format off
  switch (type.id()) {
    case Type::BOOL: return "boolean";
    case Type::INT8: return "byte";
    case Type::INT16: case Type::UINT8: return "short";
    case Type::INT32: case Type::UINT16: case Type::NA: return "integer";
    case Type::INT64: case Type::UINT32: case Type::DURATION: return "long";
    case Type::UINT64: return "decimal(20,0)";
    case Type::FLOAT: return "float";
    case Type::DOUBLE: return "double";
    case Type::BINARY: case Type::LARGE_BINARY: case Type::FIXED_SIZE_BINARY: return "binary";
    case Type::DATE32: case Type::DATE64: return "date";
    case Type::TIME64: return type.Equals(arrow::time64(arrow::TimeUnit::MICRO)) ? "time(6)" : "";
    default: return "";
  }
  // clang-format on
}

/// Null if Spark cannot read the field.
SparkJson spark_type_of(const arrow::Field& field) {
  const std::string own = annotation_of(field, annotation::kSparkType);
  if (!own.empty()) return parse_footer_json(own);
  const std::string stored = annotation_of(field, annotation::kParquetType);
  if (stored == "VARIANT") return "variant";
  if (stored == "ENUM") return "string";
  if (stored == "UUID" || stored == "INTERVAL" || stored == "TIME_UTC") return nullptr;

  const arrow::DataType& type = *field.type();
  if (type.id() == arrow::Type::DICTIONARY) {
    return spark_type_of(
        *field.WithType(static_cast<const arrow::DictionaryType&>(type).value_type()));
  }
  if (type.id() == arrow::Type::EXTENSION) {
    const auto& extension = static_cast<const arrow::ExtensionType&>(type);
    if (extension.extension_name() == "arrow.uuid") return nullptr;
    return spark_type_of(*field.WithType(extension.storage_type()));
  }
  if (!arrow::is_nested(type.id())) {
    const std::string name = inferred_spark_type(type);
    return name.empty() ? SparkJson() : SparkJson(name);
  }

  const arrow::FieldVector& children =
      type.id() == arrow::Type::MAP ? type.field(0)->type()->fields() : type.fields();
  SparkJson members = SparkJson::array();
  for (const auto& child : children) {
    SparkJson child_type = spark_type_of(*child);
    if (child_type.is_null()) return nullptr;
    SparkJson metadata = parse_footer_json(annotation_of(*child, annotation::kSparkMetadata));
    members.push_back({{"name", child->name()},
                       {"type", std::move(child_type)},
                       {"nullable", true},
                       {"metadata", metadata.is_object() ? metadata : SparkJson::object()}});
  }
  if (type.id() == arrow::Type::STRUCT) return {{"type", "struct"}, {"fields", members}};
  if (type.id() == arrow::Type::MAP) {
    return {{"type", "map"},
            {"keyType", members[0]["type"]},
            {"valueType", members[1]["type"]},
            {"valueContainsNull", true}};
  }
  return {{"type", "array"}, {"elementType", members[0]["type"]}, {"containsNull", true}};
}

}  // namespace

void annotate_from_spark_schema(arrow::FieldVector& fields, const std::string& schema) {
  fields = with_spark_type(arrow::field("", arrow::struct_(fields)), parse_footer_json(schema))
               ->type()
               ->fields();
}

std::optional<std::string> format_spark_schema(const arrow::FieldVector& fields) {
  const bool is_needed = any_field(fields, [](const arrow::Field& field) {
    return !annotation_of(field, annotation::kSparkType).empty() ||
           !annotation_of(field, annotation::kSparkMetadata).empty();
  });
  if (!is_needed) return std::nullopt;
  const SparkJson schema = spark_type_of(arrow::Field("", arrow::struct_(fields)));
  if (schema.is_null()) return std::nullopt;
  return format_footer_json(schema);
}

}  // namespace stoker
