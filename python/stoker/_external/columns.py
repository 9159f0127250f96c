"""The engine's batches as NumPy arrays, and whatever a user's function gives as named columns."""

import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stoker import _native
from stoker._streams import read_stream
from stoker._values import copied, find_change, holds_objects
from stoker.errors import ModelError

Columns = list[tuple[str, Any]]


def imported(library: str) -> Any:
    """None if nothing has imported it. Waits for a thread that is doing so, as pyarrow may."""
    return sys.modules.get(library) and importlib.import_module(library)


def as_record_batch(batch: _native.Batch) -> pa.RecordBatch:
    return read_stream(batch).read_next_batch()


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
    libraries = filter(None, map(imported, ("pandas", "polars")))
    return isinstance(output, (pa.RecordBatch, pa.Table, *(each.DataFrame for each in libraries)))


def columns_of(table: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(table, pa.RecordBatch | pa.Table):
        return zip(table.schema.names, table.columns, strict=True)
    return list((table if hasattr(table, "items") else table.to_dict()).items())


def as_columns(output: Any, names: Sequence[str] = ()) -> Columns:
    """`names` chooses among results that have names, and gives names to those that have none."""
    return [(name, _as_values(values, name)) for name, values in _named(output, names)]


def permuted_results(output: Any, names: Sequence[str] = ()) -> set[str]:
    """Those whose pandas index holds the numbers of the rows in another order."""
    return {
        name
        for name, index in _indexes(output, names)
        if not index.is_monotonic_increasing
        and np.array_equal(np.sort(index), np.arange(len(index)))
    }


def refuse_sorted_rows(permuted: set[str], of_copies: Any, names: Sequence[str] = ()) -> None:
    """`of_copies` is the output for a batch of copies of one row.

    Values that were looked up in a series have their keys as an index, which may be a permutation
    by chance. For copies, that index repeats one key, whereas that of sorted rows numbers them.
    """
    for name, index in _indexes(of_copies, names):
        if name in permuted and index.is_unique:
            raise ModelError(
                f"the index of '{name}' has the batch's rows in another order; keep them in the "
                "batch's order, or drop the index if this order is right"
            )


def _indexes(output: Any, names: Sequence[str]) -> Columns:
    if not (pandas := imported("pandas")) or isinstance(output, list):
        return []
    series = [pair for pair in _named(output, names) if isinstance(pair[1], pandas.Series)]
    return [(name, values.index) for name, values in series if values.index.dtype.kind in "iu"]


def _named(output: Any, names: Sequence[str]) -> Columns:
    if is_table(output):
        output = _by_name(columns_of(output))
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
        return [(name, named[name]) for name in names or named]

    parts = output if isinstance(output, tuple) else (output,)
    if len(names) > len(parts):
        raise ModelError(f"--returns names {len(names)} results, but the model gave {len(parts)}")
    names = names or (["output"] if len(parts) == 1 else [f"output_{i}" for i in range(len(parts))])
    return list(zip(names, parts, strict=False))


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
    values = _with_nulls(values)
    if isinstance(values, list):
        values = [_on_host(_with_nulls(row) if hasattr(row, "dtype") else row) for row in values]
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


def _with_nulls(values: Any) -> Any:
    """As a list, if it marks values as missing, which a NumPy array of it would not."""
    pandas, polars = imported("pandas"), imported("polars")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return values.tolist()
    if polars and isinstance(values, polars.Series):
        # NumPy would also make a matrix of one type of a struct's fields.
        return values.to_list() if values.null_count() or values.dtype == polars.Struct else values
    kind = getattr(values, "dtype", None)
    if pandas and isinstance(kind, pandas.api.extensions.ExtensionDtype) and values.isna().any():
        return np.where(values.isna(), np.array(None), values.astype(object)).tolist()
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
