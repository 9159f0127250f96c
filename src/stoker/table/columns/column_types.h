#pragma once

#include <memory>

#include <arrow/type_fwd.h>

namespace stoker {

/// The type of a dictionary's values, or any other type as it is.
std::shared_ptr<arrow::DataType> without_dictionary(const std::shared_ptr<arrow::DataType>& type);

/// The table's field for a file's: nullable, since another file may lack it, with no metadata, and
/// with a dictionary's values in place of the dictionary.
std::shared_ptr<arrow::Field> plain_field(const arrow::Field& field);

/// A type that holds every value of both unchanged, or null if there is none.
std::shared_ptr<arrow::DataType> common_type(const std::shared_ptr<arrow::DataType>& first,
                                             const std::shared_ptr<arrow::DataType>& second);

/// As `common_type`, but with the layout of `known` wherever the two differ only in that, as
/// `string` and `large_string` do.
std::shared_ptr<arrow::DataType> widened_type(const std::shared_ptr<arrow::DataType>& known,
                                              const std::shared_ptr<arrow::DataType>& other);

}  // namespace stoker
