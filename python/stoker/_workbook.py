"""Reads the cells of a workbook. The engine then finds the table in them."""

from __future__ import annotations

import datetime
import heapq
import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from stoker._workbook_xml import SheetXml
from stoker.errors import InputError

# CellKind in table_listing.h.
_TEXT, _INTEGER, _NUMBER, _BOOLEAN, _DATE, _TIMESTAMP, _ERROR, _FORMULA = range(8)
_CELLS = pa.schema(
    {"row": pa.int32(), "column": pa.int32(), "kind": pa.uint8(), "text": pa.string()}
)
_CELLS_PER_BATCH = 4096

_Cell = tuple[int, int, int, str]


def list_workbook(path: str, data: bytes, sheet: str | None) -> tuple[list[str], pa.Table | None]:
    """The sheets and the cells, as `WorkbookListing` in table_listing.h has them."""
    try:
        from python_calamine import CalamineWorkbook, SheetTypeEnum
    except ImportError as error:
        raise InputError(
            f"{path} is a workbook; to read it, install the package python-calamine"
        ) from error

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            # Sheets' names cannot differ by letter case alone.
            asked = [name for name in names if sheet is None or name.lower() == sheet.lower()]
            if not asked:
                return names, None
            filled, cells = [], None
            for name in asked:
                loaded = book.get_sheet_by_name(name, load_merged_cells=False)
                found = _cells(loaded, SheetXml(data, name))
                first = list(itertools.islice(found, 1))
                if first or sheet is not None:
                    filled.append(name)
                    cells = itertools.chain(first, found) if len(filled) == 1 else None
            return filled, None if cells is None else _as_table(cells)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic of the library is not an Exception.
        reason = " ".join(str(error).split())
        raise InputError(f"cannot read {path} as a workbook: {reason}") from error


def _cells(sheet: Any, xml: SheetXml) -> Iterator[_Cell]:
    stored = {address: (_FORMULA, text) for address, text in xml.uncomputed_formulas()}
    for address, number in xml.long_integers():
        stored[address] = _INTEGER if abs(number) < 2**63 else _TEXT, str(number)

    def others() -> Iterator[_Cell]:
        # The library begins at the first row of the sheet, but at the first column that is used.
        for row, cells in enumerate(sheet.iter_rows(preserve_errors=True) if sheet.start else []):
            for column, value in enumerate(cells, sheet.start[1]):
                if isinstance(value, datetime.time):
                    value = xml.early_date((row, column)) or value
                if value != "" and (row, column) not in stored:
                    yield row, column, *_kind_and_text(value)

    return heapq.merge(others(), sorted((*address, *value) for address, value in stored.items()))


def _kind_and_text(value: Any) -> tuple[int, str]:
    match value:
        case str() | datetime.time():
            return _TEXT, str(value)
        case bool():
            return _BOOLEAN, "TRUE" if value else "FALSE"
        case int():
            return _INTEGER, str(value)
        case float():
            # Past 2**53 the last digits were not stored, and an integer would make them up.
            if value.is_integer() and abs(value) < 2**53:
                return _INTEGER, str(int(value))
            return _NUMBER, repr(value)
        case datetime.datetime():
            return _TIMESTAMP, str(value)
        case datetime.date():
            return _DATE, str(value)
        case datetime.timedelta():
            hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
            return _TEXT, f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"
        case _:
            return _ERROR, value.value


def _as_table(cells: Iterator[_Cell]) -> pa.Table:
    batches = []
    while batch := list(itertools.islice(cells, _CELLS_PER_BATCH)):
        columns = [list(column) for column in zip(*batch, strict=True)]
        batches.append(pa.record_batch(columns, schema=_CELLS))
    return pa.Table.from_batches(batches, _CELLS)
