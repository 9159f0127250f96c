#pragma once

// A fast path for columns of vectors. Parquet marks every element of a list with two levels, and
// Arrow's writer spends most of its time building and encoding them one by one. Along a vector they
// are constant, so here each row costs two runs and a copy.

#include <arrow/type_fwd.h>

namespace parquet {
class PageWriter;
}

namespace stoker {

/// Whether the chunks are of list<float> with no null element. Whole rows may be null or empty.
bool holds_plain_vectors(const arrow::ArrayVector& chunks);

/// Writes such chunks as an uncompressed column of `field`, and closes `pages`.
void write_vector_pages(const arrow::Field& field, const arrow::ArrayVector& chunks,
                        parquet::PageWriter& pages);

}  // namespace stoker
