#include "stoker/table/parquet/geo_parquet.h"

#include <arrow/type.h>

#include "stoker/table/columns/annotations.h"
#include "stoker/table/parquet/footer_json.h"

namespace stoker {

void annotate_from_geo_parquet(arrow::FieldVector& fields, const std::string& value) {
  nlohmann::json file = parse_footer_json(value);
  if (!file.contains("columns")) return;
  const nlohmann::json columns = std::move(file["columns"]);
  file.erase("columns");
  for (std::shared_ptr<arrow::Field>& field : fields) {
    nlohmann::json column = member_or_null(columns, field->name());
    if (!column.is_object()) continue;
    column.erase("bbox");
    column.erase("covering");
    column["geometry_types"] = nlohmann::json::array();  // This stands for any.
    annotate(field, annotation::kGeoColumn, column.dump());
    annotate(field, annotation::kGeoFile, file.dump());
  }
}

std::optional<std::string> format_geo_parquet(const arrow::FieldVector& fields) {
  nlohmann::json file;
  nlohmann::json columns;
  for (const std::shared_ptr<arrow::Field>& field : fields) {
    const std::string column = annotation_of(*field, annotation::kGeoColumn);
    if (column.empty()) continue;
    columns[field->name()] = parse_footer_json(column);
    file = parse_footer_json(annotation_of(*field, annotation::kGeoFile));
  }
  if (!file.is_object()) return std::nullopt;
  nlohmann::json& primary = file["primary_column"];
  if (!primary.is_string() || !columns.contains(primary.get<std::string>())) {
    primary = columns.begin().key();
  }
  file["columns"] = std::move(columns);
  return format_footer_json(file);
}

}  // namespace stoker
