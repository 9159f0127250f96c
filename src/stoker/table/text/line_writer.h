#pragma once

#include <string>

#include <arrow/io/interfaces.h>
#include <arrow/type.h>

#include "stoker/base/arrow_status.h"
#include "stoker/table/table_writer.h"
#include "stoker/table/text/value_text.h"

namespace stoker {

/// What the text formats share: each row is built in one reused string and sent as a line.
class LineWriter : public TableWriter {
 public:
  explicit LineWriter(const TableTarget& target)
      : stream_(target.stream), subject_("cannot write " + target.name) {
    require_text_forms(target.schema->fields(), subject_);
  }

  void finish() final {}

 protected:
  std::string& line() { return line_; }

  void end_line() {
    line_ += '\n';
    check<OutputError>(stream_->Write(line_), subject_);
    line_.clear();
  }

 private:
  std::shared_ptr<arrow::io::OutputStream> stream_;
  std::string subject_;
  std::string line_;
};

}  // namespace stoker
