"""The engine's batches as NumPy arrays, and whatever a user's function gives as named columns."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stoker import _native
from stoker._values import copied, find_change, holds_objects
from stoker.errors import ModelError

Columns = list[tuple[str, Any]]


def as_record_batch(batch: _native.Batch) -> pa.RecordBatch:
    return pa.RecordBatchReader.from_stream(batch).read_next_batch()


def as_arrays(batch: _native.Batch) -> dict[str, Any]:
    arrays = {}
    for index, name in enumerate(batch.names()):
        tensor = batch.tensor(index)
        if tensor is None:  # Such as text, which NumPy holds as objects.
            values = as_record_batch(batch).column(index)
            shape = [len(values)]
            while pa.types.is_fixed_size_list(values.type) and values.null_count == 0:
                shape.append(values.type.list_size)
                values = values.flatten()
            tensor = values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
        arrays[name] = tensor
    return arrays


def is_table(output: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(output, pa.RecordBatch | pa.Table) or (
        pandas is not None and isinstance(output, pandas.DataFrame)
    )


def as_columns(output: Any, names: Sequence[str] = ()) -> Columns:
    """`names` chooses among results that have names, and gives names to those that have none."""
    if isinstance(output, pa.RecordBatch | pa.Table):
        output = _by_name(zip(output.schema.names, output.columns, strict=True))
    elif is_table(output):
        output = _by_name(output.items())
    elif hasattr(output, "_asdict"):
        output = output._asdict()
    elif isinstance(output, list) and output and isinstance(output[0], Mapping):
        if any(not isinstance(row, Mapping) or row.keys() != output[0].keys() for row in output):
            raise ModelError("the model gave a list of rows that do not all have the same keys")
        output = {key: [row[key] for row in output] for key in output[0]}

    if isinstance(output, Mapping):
        named = _by_name(pair for pair in output.items() if pair[1] is not None)
        if missing := [name for name in names if name not in named]:
            raise ModelError(f"--returns names {missing}, but the model gave {list(named)}")
        return [(name, _as_values(named[name], name)) for name in names or named]

    parts = output if isinstance(output, tuple) else (output,)
    if len(names) > len(parts):
        raise ModelError(f"--returns names {len(names)} results, but the model gave {len(parts)}")
    names = names or (["output"] if len(parts) == 1 else [f"output_{i}" for i in range(len(parts))])
    return [(name, _as_values(values, name)) for name, values in zip(names, parts, strict=False)]


def are_finite(columns: Columns) -> bool:
    """Whether they are free of infinity and NaN."""
    for _, values in columns:
        if isinstance(values, pa.RecordBatch):
            values = values.column(0)
            while pa.types.is_list(values.type):
                values = values.flatten()
            values = values.drop_null().to_numpy(zero_copy_only=False)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            return False
    return True


def _by_name(results: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    named = {}
    for key, values in results:
        if str(key) in named:
            raise ModelError(f"the model gave two results named '{key}'")
        named[str(key)] = values
    return named


def _as_values(values: Any, name: str) -> Any:
    """A copy: a contiguous array of numbers in host memory, or an Arrow batch of one column."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    _refuse_sorted_rows(values, name)
    values = _with_nulls(values)
    if isinstance(values, list):
        values = [_on_host(row) for row in values]
        values = [_as_lists(row) if getattr(row, "ndim", 1) != 1 else row for row in values]
    elif not isinstance(values, pa.Array):
        values = _on_host(values)
        if not isinstance(values, np.ndarray) or values.ndim == 0:
            raise ModelError(
                f"'{name}' is a {type(values).__name__}, not an array or list with a row for each "
                "row; --returns chooses among a model's results"
            )
        if values.dtype.kind in "biuf":
            return np.array(values, values.dtype.newbyteorder("="), order="C")
        if values.dtype.kind in "UST" or values.ndim > 1:
            values = _as_lists(values)
    try:
        column = values if isinstance(values, pa.Array) else pa.array(values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"the values of '{name}' do not make a column: {error}") from error
    is_inferred = column is not values and holds_objects(values)
    if is_inferred and (change := find_change(values, column.type)):
        raise ModelError(f"the values of '{name}' do not make a column: {change}")
    return pa.RecordBatch.from_arrays([copied(column)], ["values"])


def _as_lists(array: Any) -> Any:
    """`tolist` makes integers of times that have nanoseconds."""
    if array.dtype.kind not in "Mm":
        return array.tolist()
    return [_as_lists(part) for part in array] if array.ndim else array[()]


def _refuse_sorted_rows(values: Any, name: str) -> None:
    """pandas would align such a result by its index, and stoker does so by position."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Series) and values.index.dtype.kind in "iu":
        index, rows = values.index.to_numpy(), np.arange(len(values))
        if not np.array_equal(index, rows) and np.array_equal(np.sort(index), rows):
            raise ModelError(
                f"the index of '{name}' has the batch's rows in another order; return it after "
                "sort_index(), or after reset_index(drop=True) if its order is right"
            )


def _with_nulls(values: Any) -> Any:
    """As a list, if it marks values as missing, which a NumPy array of it would not."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return values.tolist()
    if polars and isinstance(values, polars.Series) and values.null_count():
        return values.to_list()
    is_nullable = pandas and isinstance(values, pandas.Series) and values.hasnans
    if is_nullable and not isinstance(values.dtype, np.dtype):
        return values.to_numpy(dtype=object, na_value=None).tolist()
    return values


def _on_host(values: Any) -> Any:
    """A framework's tensor as a NumPy array. Few readers of tables know 16-bit floats."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    elif hasattr(values, "__dlpack__"):
        values = np.from_dlpack(values)
    if isinstance(values, np.ndarray) and values.dtype.name in ("float16", "bfloat16"):
        return values.astype(np.float32)
    return values
