#pragma once

#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "stoker/base/row_stream.h"
#include "stoker/table/columns/column_choice.h"
#include "stoker/table/columns/column_request.h"

namespace stoker {

/// What the requests and `--keep` choose of record batches in memory. Unlike a
/// file's, the carried columns keep their types and metadata, so nothing is copied. Immutable.
class MemoryColumns {
 public:
  /// Throws UsageError for a `--column` or `--keep` that the schema does not have.
  MemoryColumns(std::shared_ptr<arrow::Schema> schema, const ReadOptions& options);

  const std::shared_ptr<arrow::Schema>& carried_schema() const { return carried_schema_; }
  std::vector<std::string> input_names(size_t request) const {
    return names_of(inputs_.at(request));
  }

  /// Throws InputError if the batch's columns are not the schema's.
  InputRows select(const arrow::RecordBatch& batch) const;

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<std::vector<InputColumn>> inputs_;  ///< By request.
  std::vector<bool> fills_template_;              ///< Likewise.
  std::vector<int> carried_;
  std::shared_ptr<arrow::Schema> carried_schema_;
};

}  // namespace stoker
