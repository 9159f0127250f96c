#pragma once

// Decompressing Parquet pages. Both functions throw parquet::ParquetException unless `in` holds
// exactly enough to fill `out`.

#include <cstdint>
#include <span>

#include <arrow/util/type_fwd.h>

namespace stoker {

void decompress_page(arrow::util::Codec& codec, std::span<const uint8_t> in,
                     std::span<uint8_t> out);

/// Gives the memory of `in` back to the system as it goes, so that the page is not held twice. That
/// memory must be the caller's own allocation, and its content is lost. LZ4 is held twice even so.
void decompress_and_release(arrow::util::Codec& codec, std::span<const uint8_t> in,
                            std::span<uint8_t> out);

}  // namespace stoker
