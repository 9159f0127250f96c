"""Python's values in Arrow arrays: what a conversion would change, and whose memory they are in."""

import datetime
import itertools
from collections.abc import Container, Iterable
from numbers import Real
from typing import Any

import pyarrow as pa


def find_change(values: Iterable[Any], kind: pa.DataType) -> str | None:
    """What pyarrow changed in giving all of `values` the one type `kind`, if anything."""
    if pa.types.is_struct(kind):
        rows = [row for row in values if isinstance(row, dict)]
        for field in kind:
            if change := find_change((row.get(field.name) for row in rows), field.type):
                return f"under the key {field.name!r}, {change}"
    elif pa.types.is_list(kind):
        lists = (row for row in values if isinstance(row, Iterable) and holds_objects(row))
        return find_change(itertools.chain.from_iterable(lists), kind.value_type)
    elif pa.types.is_temporal(kind):
        return next(filter(None, (_change_of_time(value, kind) for value in values)), None)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
        # NumPy's class has had both names.
        if {"bool", "bool_"} & {found.__name__ for found in set(map(type, values))}:
            return "booleans are mixed with numbers"
    elif pa.types.is_binary(kind) and any(isinstance(value, str) for value in values):
        return "texts are mixed with bytes"
    return None


def holds_objects(values: object) -> bool:
    """Whether each value has a type of its own, as in a list, and unlike in a NumPy array."""
    return not hasattr(values, "dtype") or str(values.dtype) == "object"


def _change_of_time(value: Any, kind: pa.DataType) -> str | None:
    if isinstance(value, Real) and not hasattr(value, "dtype") and value == value:
        return "numbers are mixed with times"
    if not isinstance(value, datetime.datetime | datetime.time) or value != value:  # NaT.
        return None
    if pa.types.is_date(kind):
        return "dates are mixed with times"
    if (value.tzinfo is None) != (getattr(kind, "tz", None) is None):
        return f"{value} would {'gain a' if value.tzinfo is None else 'lose its'} time zone"
    if getattr(value, "nanosecond", 0) and kind.unit != "ns":
        return f"{value} would lose its nanoseconds"
    return None


def copied(values: Any) -> Any:
    """An array or a chunked array that shares no memory with NumPy or PyTorch.

    pyarrow wraps their numbers without a copy, and their owner may fill them again.
    """
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array(map(copied, values.chunks), values.type)
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, copied(values.storage))
    if pa.types.is_dictionary(kind):
        parts = copied(values.indices), copied(values.dictionary)
        return pa.DictionaryArray.from_arrays(*parts, ordered=kind.ordered, safe=False)
    if _holds_dictionary(kind):  # Concatenation would share it.
        batch, sink = pa.record_batch([values], ["values"]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return pa.ipc.open_stream(sink.getvalue()).read_next_batch().column(0)
    is_text_or_bytes = kind.num_fields == 0 and kind.num_buffers != 2
    return values if is_text_or_bytes else pa.concat_arrays([values])


def _holds_dictionary(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_holds_dictionary, inner))


def with_copies(table: Any, names: Container[str] | None = None) -> Any:
    """A table or a batch in which the columns of those names, or all, are `copied`."""
    columns = [
        copied(values) if names is None or name in names else values
        for name, values in zip(table.schema.names, table.columns, strict=True)
    ]
    return type(table).from_arrays(columns, schema=table.schema)
