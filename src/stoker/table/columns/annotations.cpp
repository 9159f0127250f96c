#include "stoker/table/columns/annotations.h"

#include <algorithm>

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

namespace stoker {
namespace {

template <class Test>
std::shared_ptr<arrow::KeyValueMetadata> metadata_except(const arrow::Field& field,
                                                         const Test& is_dropped) {
  auto kept = std::make_shared<arrow::KeyValueMetadata>();
  const auto& all = field.metadata();
  for (int64_t index = 0; all && index < all->size(); ++index) {
    if (!is_dropped(all->key(index))) kept->Append(all->key(index), all->value(index));
  }
  return kept;
}

}  // namespace

std::string annotation_of(const arrow::Field& field, std::string_view key) {
  const int index = field.metadata() ? field.metadata()->FindKey(key) : -1;
  return index < 0 ? "" : field.metadata()->value(index);
}

void annotate(std::shared_ptr<arrow::Field>& field, std::string_view key,
              const std::string& value) {
  if (annotation_of(*field, key) == value) return;
  const auto metadata = metadata_except(*field, [&](std::string_view old) { return old == key; });
  if (!value.empty()) metadata->Append(std::string(key), value);
  field = field->WithMetadata(metadata);
}

std::shared_ptr<arrow::Field> without_annotations(const std::shared_ptr<arrow::Field>& field) {
  auto plain =
      with_children(field, [](const auto& child, int) { return without_annotations(child); });
  if (!plain->metadata()) return plain;
  const auto metadata =
      metadata_except(*plain, [](std::string_view key) { return key.starts_with("stoker:"); });
  return metadata->size() == 0 ? plain->RemoveMetadata() : plain->WithMetadata(metadata);
}

bool is_variant(const arrow::Field& field) {
  // Spark 4.0 has no mark for it in Parquet's schema.
  return annotation_of(field, annotation::kParquetType) == "VARIANT" ||
         annotation_of(field, annotation::kSparkType) == R"("variant")";
}

bool any_field(const arrow::FieldVector& fields,
               const std::function<bool(const arrow::Field&)>& test) {
  return std::ranges::any_of(fields, [&](const auto& field) {
    return test(*field) || any_field(field->type()->fields(), test);
  });
}

std::shared_ptr<arrow::Field> with_children(
    const std::shared_ptr<arrow::Field>& field,
    const std::function<std::shared_ptr<arrow::Field>(const std::shared_ptr<arrow::Field>&, int)>&
        change) {
  const arrow::DataType& type = *field->type();
  arrow::FieldVector children = type.fields();
  for (int index = 0; index < std::ssize(children); ++index) {
    children[index] = change(children[index], index);
  }
  if (children == type.fields()) return field;
  switch (type.id()) {
    case arrow::Type::LIST:
      return field->WithType(arrow::list(children[0]));
    case arrow::Type::LARGE_LIST:
      return field->WithType(arrow::large_list(children[0]));
    case arrow::Type::FIXED_SIZE_LIST:
      return field->WithType(arrow::fixed_size_list(
          children[0], static_cast<const arrow::FixedSizeListType&>(type).list_size()));
    case arrow::Type::MAP:
      return field->WithType(std::make_shared<arrow::MapType>(
          children[0], static_cast<const arrow::MapType&>(type).keys_sorted()));
    case arrow::Type::STRUCT:
      return field->WithType(arrow::struct_(children));
    default:
      return field;
  }
}

}  // namespace stoker
