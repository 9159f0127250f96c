#pragma once

#include <cstdint>
#include <memory>

#include "stoker/table/parquet/parquet_chunk.h"

namespace stoker {

/// The pages of a chunk for Arrow's reader, with those of long values cut into plain pages of about
/// a megabyte. Arrow would copy a large dictionary, and nothing would bound the size of the next
/// few rows. The first `skip_rows` are as for `ChunkPages::skip`. The rows that begin in the pages
/// that have been given are added to `loaded_rows`.
std::unique_ptr<parquet::PageReader> open_small_pages(const ChunkSource& source, int64_t skip_rows,
                                                      int64_t& skipped_rows, int64_t& loaded_rows);

}  // namespace stoker
