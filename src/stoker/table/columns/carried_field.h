#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

namespace stoker {

/// A column as one of the input's files has it.
struct StoredField {
  const arrow::Field* field = nullptr;
  std::string_view path;
};

/// The table's `column` with the annotations that hold for all of `stored`. Throws InputError,
/// naming `--keep`, where no output could mean what the files do.
std::shared_ptr<arrow::Field> carried_field(const std::shared_ptr<arrow::Field>& column,
                                            const std::vector<StoredField>& stored);

inline constexpr const char* kCarriedTypesRule =
    "carried columns keep their Parquet and Spark types";

/// Whether readers would take the fields for other types without their annotations.
bool depend_on_annotations(const arrow::FieldVector& fields);

}  // namespace stoker
