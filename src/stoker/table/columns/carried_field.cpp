#include "stoker/table/columns/carried_field.h"

#include <algorithm>
#include <array>

#include <arrow/type.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/annotations.h"

namespace stoker {
namespace {

/// What the files must agree on, since their values could not be read without it; "" if nothing.
/// Of other annotations they may disagree, as JSON and plain text do, and it is then left out.
std::string meaning_of(const arrow::Field& field) {
  if (is_variant(field)) return "VARIANT";
  constexpr std::array kOpaque{"UUID", "BSON", "INTERVAL", "GEOMETRY", "GEOGRAPHY"};
  std::string meaning = annotation_of(field, annotation::kParquetType);
  if (std::ranges::count(kOpaque, meaning) == 0) meaning.clear();
  const std::string spark_type = annotation_of(field, annotation::kSparkType);
  if (spark_type.starts_with("\"interval")) meaning = spark_type;
  for (const std::string_view key : {annotation::kCrs, annotation::kEdges, annotation::kGeoColumn,
                                     annotation::kExtensionName, annotation::kExtensionMetadata}) {
    const std::string value = annotation_of(field, key);
    if (!value.empty()) meaning += (meaning.empty() ? "" : " ") + value;
  }
  return meaning;
}

std::string shown_meaning(const arrow::Field& field) {
  const std::string meaning = meaning_of(field);
  return meaning.empty() ? field.type()->ToString() : fmt::format("{:.200}", meaning);
}

void refuse_disagreement(const std::string& column, const std::vector<StoredField>& stored) {
  const auto refuse = [&](const std::string& reason) {
    throw InputError("the column \"{}\" {}; --keep can leave that column out", column, reason);
  };
  const StoredField& first = stored.front();
  for (const auto& [other, path] : stored) {
    if (annotation_of(*other, annotation::kParquetType) == "UNKNOWN") {
      refuse(fmt::format("of {} has a Parquet type that this release does not know", path));
    }
    if (meaning_of(*other) != meaning_of(*first.field)) {
      refuse(fmt::format("holds {} in {} but {} in {}", shown_meaning(*first.field), first.path,
                         shown_meaning(*other), path));
    }
  }
}

bool agree_on(const std::vector<StoredField>& stored, std::string_view key) {
  const std::string value = annotation_of(*stored.front().field, key);
  return std::ranges::all_of(
      stored, [&](const StoredField& other) { return annotation_of(*other.field, key) == value; });
}

std::shared_ptr<arrow::Field> merge_annotations(const std::string& column,
                                                std::shared_ptr<arrow::Field> field,
                                                std::vector<StoredField> stored,
                                                bool is_map_entry = false) {
  if (field->type()->id() != arrow::Type::NA) {
    std::erase_if(stored,
                  [](StoredField one) { return one.field->type()->id() == arrow::Type::NA; });
  }
  if (stored.empty()) return field;
  refuse_disagreement(column, stored);

  const arrow::Field& first = *stored.front().field;
  for (const std::string_view key :
       {annotation::kParquetType, annotation::kCrs, annotation::kEdges, annotation::kGeoColumn,
        annotation::kSparkType, annotation::kSparkZone, annotation::kExtensionName,
        annotation::kExtensionMetadata}) {
    annotate(field, key, agree_on(stored, key) ? annotation_of(first, key) : "");
  }
  if (is_variant(first) && !is_variant(*field))
    annotate(field, annotation::kParquetType, "VARIANT");
  // Spark too takes comments and the like from one of the files.
  for (const std::string_view key :
       {annotation::kGeoFile, annotation::kSparkMetadata, annotation::kSparkVersion}) {
    const auto has_key = [&](StoredField one) { return !annotation_of(*one.field, key).empty(); };
    const auto found = std::ranges::find_if(stored, has_key);
    if (found != stored.end()) annotate(field, key, annotation_of(*found->field, key));
  }
  const bool has_one_calendar =
      agree_on(stored, annotation::kSparkCalendar) &&
      (field->type()->id() == arrow::Type::DATE32 || agree_on(stored, annotation::kSparkZone));
  annotate(field, annotation::kSparkCalendar,
           has_one_calendar ? annotation_of(first, annotation::kSparkCalendar) : "mixed");

  // A map's entry is a struct whose two names differ from one program to another.
  const bool is_by_name = field->type()->id() == arrow::Type::STRUCT && !is_map_entry;
  return with_children(field, [&](const auto& child, int index) {
    std::vector<StoredField> children;
    for (const auto& [parent, path] : stored) {
      const arrow::DataType& type = *parent->type();
      const int at = is_by_name && type.id() == arrow::Type::STRUCT
                         ? static_cast<const arrow::StructType&>(type).GetFieldIndex(child->name())
                         : index;
      if (at >= 0 && at < type.num_fields()) children.push_back({type.field(at).get(), path});
    }
    return merge_annotations(column, child, std::move(children),
                             field->type()->id() == arrow::Type::MAP);
  });
}

}  // namespace

std::shared_ptr<arrow::Field> carried_field(const std::shared_ptr<arrow::Field>& column,
                                            const std::vector<StoredField>& stored) {
  const bool is_plain = std::ranges::none_of(stored, [](StoredField one) {
    return one.field->HasMetadata() ||
           any_field(one.field->type()->fields(), &arrow::Field::HasMetadata);
  });
  return is_plain ? column : merge_annotations(column->name(), column, stored);
}

bool depend_on_annotations(const arrow::FieldVector& fields) {
  return any_field(fields, [](const arrow::Field& field) {
    const auto has = [&](std::string_view key) { return !annotation_of(field, key).empty(); };
    return has(annotation::kParquetType) || has(annotation::kGeoColumn) ||
           has(annotation::kSparkType) || has(annotation::kExtensionName) ||
           annotation_of(field, annotation::kSparkMetadata).find("__COLLATIONS") !=
               std::string::npos;
  });
}

}  // namespace stoker
