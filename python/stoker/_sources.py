"""Turns the tables of other libraries into Arrow, without a copy where they hold Arrow already.

No library is imported to recognise its objects: whoever has one has imported it.
"""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pyarrow as pa

from stoker._images import as_image_array, is_bytes_and_path
from stoker._options import models_of
from stoker._streams import read_stream
from stoker._values import find_change, holds_objects, with_copies
from stoker.errors import InputError, UsageError

_ROWS_PER_CHUNK = 1024
_CONVERSION_ERRORS = (pa.ArrowException, ValueError, TypeError, OverflowError)


@dataclass
class Source:
    """Rows, as tables of one schema."""

    schema: pa.Schema
    tables: Iterator[pa.Table | pa.RecordBatch]
    rows: int | None = None
    """Their number, if that is known before they are read."""

    index_columns: Sequence[str] = ()
    """Those that hold a pandas index, which goes with the rows whatever `keep` says."""

    is_borrowed: bool = False
    """Whether columns lie in the caller's own arrays, which the results must not share."""


@dataclass(frozen=True)
class Request:
    """What a call wants of its source."""

    column: str | None
    """Names the texts of a source that has no names."""

    texts: Sequence[str]
    """The columns that the models read, where an option names them."""

    needed: Sequence[str]
    """Those, the default for a model that names none, and the ones to keep."""

    needs_others: bool
    limit: int | None
    in_batches: bool
    """Whether the results are read batch by batch."""

    @classmethod
    def of(
        cls, values: Mapping[str, Any], templates: Mapping[str, list[str]], in_batches: bool
    ) -> "Request":
        """`templates` has the columns of each model whose template names some."""
        owns = [{**values, **own} for n, own in models_of(values).items() if n not in templates]
        read = [name for own in owns for name in own.get("columns") or [own.get("column")]]
        read += itertools.chain(*templates.values())
        named = set(read) - {None}
        column = named.pop() if len(named) == 1 else None
        pairs = [own["pair_column"] for own in owns if "pair_column" in own]
        texts = [own["column"] for own in owns if "column" in own] + pairs
        needed = [name or column or "text" for name in read] + pairs + values.get("keep", [])
        needs_others = "keep" not in values or any(
            "column" not in own or "columns" in own for own in owns
        )
        unique = list(dict.fromkeys(needed))
        return cls(column, texts, unique, needs_others, values.get("limit"), in_batches)


def open_source(data: Any, request: Request) -> Source:
    if isinstance(data, str | bytes | PathLike):
        raise UsageError("put a single text in a list; for files, use `run`")
    source = _open(data, request)
    if request.limit is not None:
        source.tables = _first_rows(source.tables, request.limit)
        source.rows = source.rows and min(source.rows, request.limit)
    return source


def _open(data: Any, request: Request) -> Source:
    # One row is read even for a limit of 0, to learn the columns.
    max_rows = None if request.limit is None else max(request.limit, 1)
    table = _as_table(_head(data, max_rows), request, None)
    if table is not None:
        is_pandas = _is(data, "pandas", "DataFrame", "Series")
        names = _index_columns(table) if is_pandas else []
        given = data.values() if isinstance(data, Mapping) else [data]
        is_borrowed = is_pandas or any(
            _is(values, "numpy", "ndarray") or _is(values, "pandas", "Series") for values in given
        )
        return Source(table.schema, iter([table]), table.num_rows, names, is_borrowed)
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        if getattr(data, "format", {}).get("type") == "custom":
            raise UsageError("the dataset's transform would be skipped; apply it with `map`")
        # Only the formatted view follows the indices that shuffle, select and filter leave.
        view = data.with_format("arrow")
        if hasattr(data, "__len__") and len(data) == 0:
            return _open(view[:], request)
        source = _chain(view.iter(min(max_rows or _ROWS_PER_CHUNK, _ROWS_PER_CHUNK)), request)
        source.rows = len(data) if hasattr(data, "__len__") else None
        return source
    if hasattr(data, "__arrow_c_stream__"):
        reader = _as_reader(data)
        return Source(reader.schema, (with_copies(batch) for batch in reader))
    if not isinstance(data, Iterable) or isinstance(data, set | frozenset):
        raise UsageError(f"a {type(data).__name__} is not a table, a list of texts or a stream")

    items = iter(data)
    first = list(itertools.islice(items, 1))
    items = itertools.chain(first, items)
    if first and not _is_chunk(first[0]):
        items = _in_lists(itertools.islice(items, max_rows))
    return _chain(items, request)


def _head(data: Any, rows: int | None) -> Any:
    """Spares the conversion of the later rows, where `data` can be cut."""
    if rows is None:
        return data
    if _is(data, "pandas", "DataFrame", "Series") or _is(data, "polars", "LazyFrame"):
        return data.head(rows)
    is_rows = isinstance(data, list | tuple) and data and not _is_chunk(data[0])
    return data[:rows] if is_rows else data


def _first_rows(tables: Iterator[Any], count: int) -> Iterator[Any]:
    while count > 0 and (table := next(tables, None)) is not None:
        yield table.slice(0, count)
        count -= table.num_rows


def holds_pairs(data: Any) -> bool:
    """Whether it could be a list of (query, passage), as CrossEncoder.predict takes."""
    return isinstance(data, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in data
    )


def pairs_as_table(pairs: Sequence[Sequence[Any]], names: Sequence[str]) -> pa.Table:
    columns = [_as_array([pair[side] for pair in pairs], name) for side, name in enumerate(names)]
    return pa.Table.from_arrays([_text_if_all_missing(values) for values in columns], names)


def _as_table(data: Any, request: Request, keeps_index: bool | None) -> pa.Table:
    """The table that `data` holds in memory, or None if it is anything else.

    `keeps_index` is None unless `data` is one chunk among many.
    """
    column = request.column
    if isinstance(data, pa.Table):
        return data
    if isinstance(data, list | tuple) and data and _is_chunk(data[0]):
        return None
    if isinstance(data, list | tuple) or _is(data, "numpy", "ndarray"):
        return _of_one_column(_as_array(data, column or "text"), column)
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _of_one_column(data, column)
    if _is(data, "pandas", "DataFrame", "Series"):
        return _from_pandas(data, request, keeps_index)
    if _is(data, "polars", "DataFrame", "Series", "LazyFrame"):
        return _from_polars(data, column)
    if isinstance(data, Mapping):
        return _from_columns(data)
    return None


def _is(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return any(isinstance(value, getattr(module, name, ())) for name in classes)


def _is_chunk(item: object) -> bool:
    """Whether an item of an iterable holds many rows, and is not a text or a record itself."""
    if isinstance(item, str | Mapping):
        return False
    return (
        isinstance(item, list | pa.RecordBatch | pa.Array | pa.ChunkedArray)
        or hasattr(item, "__arrow_c_stream__")
        or _is(item, "pandas", "DataFrame", "Series")
        or _is(item, "numpy", "ndarray")
    )


def _in_lists(rows: Iterator[Any]) -> Iterator[list[Any]]:
    chunk = []
    try:
        for row in rows:
            chunk.append(_snapshot(row))
            if len(chunk) == _ROWS_PER_CHUNK:
                yield chunk
                chunk = []
    except Exception:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk


def _snapshot(value: Any) -> Any:
    """A source may fill the same dict, list, array or image again for its next row."""
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_snapshot(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, memoryview):
        return bytes(value)
    return value.copy() if hasattr(value, "copy") else value


def _as_reader(data: Any) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        return data  # Through the C interface, its exceptions would lose their classes.
    try:
        return read_stream(data)
    except pa.ArrowInvalid as error:
        raise InputError(f"cannot read the {type(data).__name__} as a table: {error}") from error


def _chain(chunks: Iterator[Any], request: Request) -> Source:
    """The chunks, with the columns of the first. With none, it has the columns asked for."""

    keeps_index: bool | None = None

    def convert() -> Iterator[pa.Table]:
        nonlocal keeps_index
        for chunk in chunks:
            is_pandas = _is(chunk, "pandas", "DataFrame", "Series")
            if keeps_index is None:
                keeps_index = is_pandas and _has_labels(chunk)
                has_objects = keeps_index and chunk.index.dtype.kind == "O"
                has_texts = has_objects and any(isinstance(label, str) for label in chunk.index)
            if has_texts and is_pandas and chunk.index.inferred_type != "string":
                chunk = chunk.set_axis(chunk.index.map(str, na_action="ignore"))
            table = _as_table(chunk, request, keeps_index)
            if table is None and not hasattr(chunk, "__arrow_c_stream__"):
                raise InputError(f"a stream of tables holds a {type(chunk).__name__}")
            yield with_copies(_as_reader(chunk).read_all() if table is None else table)

    tables = convert()
    first = next(tables, None)
    if first is None:
        return Source(pa.schema([(name, pa.string()) for name in request.needed]), iter([]), 0)
    schema = first.schema
    conformed = itertools.chain(iter([first]), (_conform(table, schema) for table in tables))
    return Source(schema, conformed, index_columns=_index_columns(first) if keeps_index else ())


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Types that were inferred from a chunk's values can differ from the first chunk's.

    A table that cannot be cast is left for the engine to refuse.
    """
    if table.schema.equals(schema) or sorted(table.column_names) != sorted(schema.names):
        return table
    columns = []
    for field in schema:
        values = table.column(field.name)
        if values.null_count == len(values):
            values = pa.nulls(len(values), field.type)
        elif values.type != field.type and _type_family(values.type) != _type_family(field.type):
            return table
        try:
            columns.append(values.cast(field.type))
        except pa.ArrowException:
            return table
    return pa.Table.from_arrays(columns, schema=schema)


def _type_family(kind: pa.DataType) -> object:
    """Equal for types between which a cast keeps a value or fails, and never reinterprets it."""
    if pa.types.is_dictionary(kind):
        return _type_family(kind.value_type)
    if pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return "number"
    return "text" if str(kind) in ("string", "large_string", "string_view") else kind


def _of_one_column(values: pa.Array | pa.ChunkedArray, column: str | None) -> pa.Table:
    if is_bytes_and_path(values.type):
        return pa.Table.from_arrays([values], [column or "image"])
    if pa.types.is_struct(values.type):
        return pa.Table.from_arrays(values.flatten(), [field.name for field in values.type])
    return pa.Table.from_arrays([_text_if_all_missing(values)], [column or "text"])


def _text_if_all_missing(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Where texts were meant but none is there, libraries infer no type, or NaN's."""
    untyped = pa.types.is_null(values.type) or pa.types.is_floating(values.type)
    is_missing = untyped and values.null_count == len(values)
    return pa.nulls(len(values), pa.string()) if is_missing else values


def _as_array(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    """None, NaN and pandas' NA become null."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping | set | frozenset) or not isinstance(
        values, Iterable
    ):
        raise InputError(f"the column {name!r} is a {type(values).__name__}, not a list of values")
    values = values if isinstance(values, Sized) else list(values)
    try:
        is_numpy = _is(values, "numpy", "ndarray")
        array = _from_numpy(values) if is_numpy else pa.array(values, from_pandas=True)
    except _CONVERSION_ERRORS as error:
        with contextlib.suppress(*_CONVERSION_ERRORS):
            if (images := as_image_array(values)) is not None:
                return images
        raise InputError(
            _describe_bad_row(values, name) or f"the column {name!r}: {error}"
        ) from error
    _refuse_change(values, array.type, name)
    return array


def _refuse_change(values: Any, kind: pa.DataType, name: str) -> None:
    if holds_objects(values) and (change := find_change(values, kind)):
        raise InputError(f"the column {name!r} fits no one type: {change}")


def _from_numpy(values: Any) -> pa.Array | pa.ChunkedArray:
    """The first axis is the rows. Within a row's tensor, NaN stays a number."""
    flat = values.reshape(-1)
    array = pa.array(
        flat.tolist() if flat.dtype.kind in "SUT" else flat, from_pandas=values.ndim == 1
    )
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _describe_bad_row(values: Iterable[Any], name: str) -> str | None:
    """Names the row that keeps a column of texts from being one."""
    if not any(isinstance(value, str) for value in values):
        return None
    for row, value in enumerate(values):
        try:
            pa.array([value], pa.string(), from_pandas=True)
        except UnicodeError:
            return f"row {row} of {name!r} is not valid Unicode, as with a lone surrogate"
        except _CONVERSION_ERRORS:
            return f"row {row} of {name!r} is of type {type(value).__name__}, among texts"
    return None


def _from_columns(columns: Mapping[Any, Any]) -> pa.Table:
    if _is(columns, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise UsageError(f"choose one of the dataset's splits: {', '.join(map(str, columns))}")
    arrays = {str(name): _as_array(values, str(name)) for name, values in columns.items()}
    if len(arrays) < len(columns):
        raise InputError(f"two of the columns {list(columns)} have the same name")
    indexes = [values.index for values in columns.values() if _is(values, "pandas", "Series")]
    if any(not index.equals(indexes[0]) and set(index) == set(indexes[0]) for index in indexes):
        raise InputError("the series have one index in different orders; make a data frame of them")
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(array)}" for name, array in arrays.items())
        raise InputError(f"the columns differ in their number of rows: {lengths}")
    return pa.table(arrays)


def _index_columns(table: pa.Table) -> list[str]:
    """Of a table that was made of a pandas frame."""
    return [name for name in table.schema.pandas_metadata["index_columns"] if isinstance(name, str)]


def _has_labels(data: Any) -> bool:
    """Whether a pandas index holds more than the numbers of the rows."""
    is_named = any(name is not None for name in data.index.names)
    return is_named or (len(data) > 0 and data.index.dtype.kind not in "iu")


def _from_pandas(data: Any, request: Request, keeps_index: bool | None) -> pa.Table:
    column = request.column
    frame = data
    if data.ndim == 1:
        frame = data.to_frame(column or ("text" if data.name is None else data.name))
    if not request.needs_others and set(request.needed) <= set(frame.columns):
        frame = frame[list(request.needed)]

    # Unless it is told, pyarrow keeps an index that is a range as a note, which fits no batch.
    is_offset = (getattr(frame.index, "start", 0), getattr(frame.index, "step", 1)) != (0, 1)
    if keeps_index is None and (_has_labels(frame) or (request.in_batches and is_offset)):
        keeps_index = True
    try:
        table = pa.Table.from_pandas(frame, preserve_index=keeps_index, nthreads=1)
    except _CONVERSION_ERRORS as error:
        for name, values in frame.items():
            _as_array(values, str(name))
        raise InputError(f"cannot convert the data frame to Arrow: {error}") from error
    for (name, values), kind in zip(frame.items(), table.schema.types, strict=False):
        _refuse_change(values, kind, str(name))

    first = 0 if frame.shape[1] == 1 else table.schema.get_field_index(column or "")
    for position in {first, *map(table.schema.get_field_index, request.texts)} - {-1}:
        values = _text_if_all_missing(table.column(position))
        table = table.set_column(position, table.field(position).with_type(values.type), values)
    return table


def _from_polars(data: Any, column: str | None) -> pa.Table:
    if _is(data, "polars", "Series"):
        data = data.to_frame(column or data.name or "text")
    elif _is(data, "polars", "LazyFrame"):
        data = data.collect()
    if objects := [name for name, kind in data.schema.items() if str(kind) == "Object"]:
        raise InputError(f"the column {objects[0]!r} holds Python objects, which Arrow cannot")
    if hasattr(data, "__arrow_c_stream__") and hasattr(pa, "string_view"):
        return _as_reader(data).read_all()
    return data.to_arrow()  # Copies the strings to a layout that pyarrow 14 and 15 know.
