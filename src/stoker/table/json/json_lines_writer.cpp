#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "stoker/table/text/line_writer.h"
#include "stoker/table/text/value_text.h"

namespace stoker {
namespace {

class JsonLinesWriter final : public LineWriter {
 public:
  explicit JsonLinesWriter(const TableTarget& target)
      : LineWriter(target), fields_(target.schema->fields()) {}

  void write(const std::shared_ptr<arrow::RecordBatch>& rows) override {
    const ValueFormatter objects = make_object_formatter(fields_, rows->columns());
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      objects(row, line());
      end_line();
    }
  }

 private:
  arrow::FieldVector fields_;
};

}  // namespace

std::unique_ptr<TableWriter> make_json_lines_writer(const TableTarget& target) {
  return std::make_unique<JsonLinesWriter>(target);
}

}  // namespace stoker
