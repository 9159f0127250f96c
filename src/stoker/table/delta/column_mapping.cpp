#include "stoker/table/delta/column_mapping.h"

#include <unordered_map>

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/string.h>

#include "stoker/base/error.h"
#include "stoker/table/columns/annotations.h"
#include "stoker/table/delta/wrapped_file.h"
#include "stoker/table/parquet/footer_json.h"
#include "stoker/table/parquet/spark_schema.h"

namespace stoker {
namespace {

constexpr std::string_view kPhysicalNameKey = "delta.columnMapping.physicalName";
constexpr std::string_view kColumnIdKey = "delta.columnMapping.id";
constexpr std::string_view kParquetFieldIdKey = "PARQUET:field_id";

std::string physical_name_of(const arrow::Field& field) {
  const std::string name = annotation_of(field, kPhysicalNameKey);
  return name.empty() ? field.name() : name;
}

/// Readers of an output with such keys would take it for a mapped table.
bool is_mapping_key(std::string_view key) {
  return key.starts_with("delta.columnMapping.") || key.starts_with("parquet.field.") ||
         key == kParquetFieldIdKey;
}

std::shared_ptr<arrow::Field> logical_field(const std::shared_ptr<arrow::Field>& declared) {
  auto field = with_children(declared, [](const auto& child, int) { return logical_field(child); });
  if (!declared->metadata()) return field;
  for (const std::string& key : declared->metadata()->keys()) {
    const bool is_variant_mark = key == annotation::kSparkType && is_variant(*declared);
    if (is_mapping_key(key) || (key.starts_with("stoker:") && !is_variant_mark)) {
      annotate(field, key, "");
    }
  }
  return field->HasMetadata() ? field : field->RemoveMetadata();
}

void gather_physical_names(const arrow::FieldVector& fields, const std::string& prefix,
                           std::map<std::string, std::string>& names) {
  for (const auto& field : fields) {
    const std::string path = prefix + field->name();
    if (std::string name = physical_name_of(*field); name != field->name()) {
      names[path] = std::move(name);
    }
    gather_physical_names(field->type()->fields(), path + '.', names);
  }
}

/// A field of a file that is one of the table's.
struct FieldMatch {
  int index = 0;  ///< Among the stored fields of its parent.
  const arrow::Field* declared = nullptr;

  /// In stored order. Nothing if the stored type stays as it is.
  std::optional<std::vector<FieldMatch>> children = {};
};

struct FieldMatcher {
  /// Of the columns of a file, or the members of a struct.
  std::vector<FieldMatch> match_members(const arrow::FieldVector& stored,
                                        const arrow::FieldVector& declared) const {
    // Delta's names ignore letter case.
    using arrow::internal::AsciiToLower;
    std::unordered_map<std::string, const arrow::Field*> by_key;
    for (const auto& field : declared) {
      by_key.emplace(by_id ? annotation_of(*field, kColumnIdKey)
                           : AsciiToLower(is_mapped ? physical_name_of(*field) : field->name()),
                     field.get());
    }
    std::vector<FieldMatch> matches;
    bool has_keys = stored.empty();
    for (int index = 0; index < std::ssize(stored); ++index) {
      const arrow::Field& field = *stored[index];
      const std::string key =
          by_id ? annotation_of(field, kParquetFieldIdKey) : AsciiToLower(field.name());
      if (by_id && key.empty()) continue;
      has_keys = true;
      if (const auto found = by_key.extract(key)) {
        matches.push_back(match(index, *field.type(), *found.mapped()));
      }
    }
    if (!has_keys) {
      throw InputError("{} has no field id for \"{}\", but its Delta table maps columns by id",
                       path, stored.front()->name());
    }
    return matches;
  }

  FieldMatch match(int index, const arrow::DataType& stored, const arrow::Field& declared,
                   bool is_map_entry = false) const {
    FieldMatch found{.index = index, .declared = &declared};
    const arrow::DataType& type = *declared.type();
    const auto both_are = [&](arrow::Type::type id) {
      return stored.id() == id && type.id() == id;
    };
    if (is_map_entry || both_are(arrow::Type::MAP) ||
        (arrow::is_list(stored.id()) && arrow::is_list(type.id()))) {
      found.children.emplace();
      for (int child = 0; child < type.num_fields(); ++child) {
        found.children->push_back(match(child, *stored.field(child)->type(), *type.field(child),
                                        both_are(arrow::Type::MAP)));
      }
    } else if (both_are(arrow::Type::STRUCT) && !is_variant(declared)) {
      found.children = match_members(stored.fields(), type.fields());
    }
    return found;
  }

  bool is_mapped = false;
  bool by_id = false;
  const std::string& path;
};

std::shared_ptr<arrow::Field> matched_field(std::shared_ptr<arrow::Field> field,
                                            const FieldMatch& match) {
  field = field->WithName(match.declared->name());
  // The log says what is a variant. Not every writer marks it in the file as well.
  if (is_variant(*match.declared)) annotate(field, annotation::kSparkType, R"("variant")");
  if (auto spark = parse_footer_json(annotation_of(*field, annotation::kSparkMetadata));
      spark.is_object()) {
    std::erase_if(spark.get_ref<nlohmann::json::object_t&>(),
                  [](const auto& entry) { return is_mapping_key(entry.first); });
    annotate(field, annotation::kSparkMetadata, spark.empty() ? "" : format_footer_json(spark));
  }
  if (!match.children) return field;

  arrow::FieldVector children;
  for (const FieldMatch& child : *match.children) {
    children.push_back(matched_field(field->type()->field(child.index), child));
  }
  if (field->type()->id() == arrow::Type::STRUCT) return field->WithType(arrow::struct_(children));
  return with_children(field, [&](const auto&, int index) { return children[index]; });
}

/// Shares the buffers of `stored`.
std::shared_ptr<arrow::ArrayData> matched_values(const std::shared_ptr<arrow::ArrayData>& stored,
                                                 const FieldMatch& match) {
  if (!match.children) return stored;
  const std::shared_ptr<arrow::ArrayData> values = stored->Copy();
  values->type = matched_field(arrow::field("", stored->type), match)->type();
  values->child_data.clear();
  for (const FieldMatch& child : *match.children) {
    values->child_data.push_back(matched_values(stored->child_data.at(child.index), child));
  }
  return values;
}

class MappedReader final : public WrappedReader {
 public:
  MappedReader(std::unique_ptr<ExtentReader> stored, std::vector<FieldMatch> columns)
      : WrappedReader(std::move(stored)), columns_(std::move(columns)) {}

  std::optional<FileRows> next(int64_t max_rows, int64_t max_bytes) override {
    std::optional<FileRows> rows = stored().next(max_rows, max_bytes);
    for (size_t index = 0; rows && index < columns_.size(); ++index) {
      std::shared_ptr<arrow::Array>& column = rows->columns[index];
      column = arrow::MakeArray(matched_values(column->data(), columns_[index]));
    }
    return rows;
  }

 private:
  std::vector<FieldMatch> columns_;
};

}  // namespace

/// The matches are made again for each reader, since a table can have very many files.
class ColumnMapping::File final : public WrappedFile {
 public:
  File(std::unique_ptr<TableFile> stored, const ColumnMapping& mapping)
      : WrappedFile(std::move(stored)), mapping_(mapping) {}

  std::shared_ptr<arrow::Schema> read_schema() const override {
    const std::shared_ptr<arrow::Schema> schema = stored().read_schema();
    arrow::FieldVector fields;
    for (const FieldMatch& column : match_columns(*schema)) {
      fields.push_back(matched_field(schema->field(column.index), column));
    }
    return arrow::schema(std::move(fields));
  }

  std::unique_ptr<ExtentReader> read(Extent extent, const Selection& selection) const override {
    std::vector<FieldMatch> all = match_columns(*stored().read_schema());
    std::vector<FieldMatch> selected;
    Selection physical;  // Parquet's reader heeds only the fields.
    for (const int field : selection.fields) {
      physical.fields.push_back(selected.emplace_back(std::move(all.at(field))).index);
    }
    return std::make_unique<MappedReader>(stored().read(extent, physical), std::move(selected));
  }

 private:
  std::vector<FieldMatch> match_columns(const arrow::Schema& schema) const {
    const FieldMatcher matcher{.is_mapped = mapping_.mode_ != Mode::kNone,
                               .by_id = mapping_.mode_ == Mode::kId,
                               .path = file().path};
    return matcher.match_members(schema.fields(), mapping_.fields_);
  }

  const ColumnMapping& mapping_;
};

ColumnMapping::ColumnMapping(const arrow::Schema& schema, const std::string& table)
    : fields_(schema.fields()) {
  if (!schema.metadata()) return;
  const std::string mode = schema.metadata()->Get("delta.columnMapping.mode").ValueOr("none");
  if (mode != "none" && mode != "name" && mode != "id") {
    throw InputError("the Delta table {} maps its columns by \"{}\", which stoker cannot do", table,
                     mode);
  }
  mode_ = mode == "name" ? Mode::kName : mode == "id" ? Mode::kId : Mode::kNone;
  annotate_from_spark_schema(fields_, schema.metadata()->Get("schemaString").ValueOr(""));
  has_variants_ = any_field(fields_, is_variant);
}

std::shared_ptr<arrow::Schema> ColumnMapping::logical_schema() const {
  arrow::FieldVector fields;
  for (const auto& field : fields_) fields.push_back(logical_field(field));
  return arrow::schema(std::move(fields));
}

std::map<std::string, std::string> ColumnMapping::physical_names() const {
  std::map<std::string, std::string> names;
  if (mode_ != Mode::kNone) gather_physical_names(fields_, "", names);
  return names;
}

std::unique_ptr<TableFile> ColumnMapping::apply(std::unique_ptr<TableFile> file) const {
  if (mode_ == Mode::kNone && !has_variants_) return file;
  return std::make_unique<File>(std::move(file), *this);
}

}  // namespace stoker
