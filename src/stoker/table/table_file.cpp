#include "stoker/table/table_file.h"

#include <arrow/io/interfaces.h>

#include "stoker/base/arrow_status.h"

namespace stoker {

std::shared_ptr<arrow::io::RandomAccessFile> TableFile::open() const {
  auto opened = context_.storage->open(file_.path);
  const int64_t size = unwrap<InputError>(opened->GetSize(), file_.path);
  if (size != file_.size) {
    throw InputError("{} has {} bytes where it had {}: it changed while it was being read",
                     file_.path, size, file_.size);
  }
  return opened;
}

}  // namespace stoker
