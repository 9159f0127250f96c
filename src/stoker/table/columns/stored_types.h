#pragma once

// Some Arrow types are only another memory layout of a plainer one. A format that cannot hold the
// layout, or whose readers cannot, stores the same values in the plain type.

#include <memory>
#include <string_view>

#include <arrow/type_fwd.h>

namespace stoker {

/// Gives the type to store in place of `type`, or `type` itself; it need not look at children.
using TypeReplacement =
    std::shared_ptr<arrow::DataType> (*)(const std::shared_ptr<arrow::DataType>&);

/// Applies `replace` at every depth.
std::shared_ptr<arrow::Schema> stored_schema(const arrow::Schema& schema, TypeReplacement replace);

/// `rows` in a schema from `stored_schema`. Throws OutputError, beginning with `subject`.
std::shared_ptr<arrow::RecordBatch> stored_rows(const arrow::RecordBatch& rows,
                                                const std::shared_ptr<arrow::Schema>& schema,
                                                std::string_view subject);

}  // namespace stoker
