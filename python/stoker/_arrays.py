"""Result columns as NumPy arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa


def to_numpy(results: pa.Table | pa.RecordBatch, column: str = "embedding") -> np.ndarray:
    """A column of vectors, such as `embedding` or `logits`, as a new float32 array [rows, width].

    A row that has no result is NaN throughout, so row i of the array is always row i of the table.
    If no row has a result, the width is 0.
    """
    import numpy as np
    import pyarrow as pa

    def holds_vectors(kind: pa.DataType) -> bool:
        is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and bool(pa.types.is_floating(kind.value_type))

    if not isinstance(results, pa.Table | pa.RecordBatch):
        raise UsageError(f"to_numpy takes a pyarrow table or batch, not {type(results).__name__}")
    names = [field.name for field in results.schema if holds_vectors(field.type)]
    if column not in names:
        raise UsageError(f"`column` {column!r} is not one of the columns of vectors, {names}")

    vectors = results.column(column)
    chunks = vectors.chunks if isinstance(vectors, pa.ChunkedArray) else [vectors]
    widths = {n for chunk in chunks for n in chunk.value_lengths().unique().drop_null().to_pylist()}
    if len(widths) > 1:
        raise UsageError(f"the vectors of {column!r} have {min(widths)} to {max(widths)} values")
    width = max(widths, default=0)

    matrix = np.empty((len(vectors), width), np.float32)
    first = 0
    for chunk in chunks:
        rows = matrix[first : first + len(chunk)]
        values = chunk.flatten().to_numpy(zero_copy_only=False)
        values = values.reshape(len(chunk) - chunk.null_count, width)
        if chunk.null_count:
            rows[:] = np.nan
            rows[chunk.is_valid().to_numpy(zero_copy_only=False)] = values
        else:
            rows[:] = values
        first += len(chunk)
    return matrix
