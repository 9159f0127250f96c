#pragma once

#include <arrow/type_fwd.h>

namespace stoker {

/// The memory of Parquet's reader and writer, whose buffers are large, of ever other sizes, and
/// freed by other threads than made them. It maps each large one by itself, and keeps a few freed
/// ones for all threads to use again. On rows of a megabyte, malloc came to keep 230 MiB that had
/// been freed, and Arrow's own allocator faults in huge pages for every size.
arrow::MemoryPool* buffer_pool();

}  // namespace stoker
