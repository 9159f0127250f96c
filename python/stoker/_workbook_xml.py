"""Finds the cells of an .xlsx file to which python-calamine silently gives another value."""

import datetime
import functools
import html
import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

CellAddress = tuple[int, int]
"""A cell's row and column, from 0."""

_CELL = rb'<(?:\w+:)?c (?P<attributes>[^<>]*\br="(?P<letters>[A-Z]+)(?P<row>\d+)"[^<>]*)>\s*'
_FORMULA = rb"<(?:\w+:)?f\b[^<>]*?(?:/>|>(?P<formula>[^<]*)</(?:\w+:)?f>)\s*"
_VALUE = rb"<(?:\w+:)?v>(?P<value>%s)<"


class SheetXml:
    """One sheet of the workbook `data`. It finds nothing in a workbook of another format."""

    def __init__(self, data: bytes, sheet: str) -> None:
        self._book, self._xml = ElementTree.Element("workbook"), b""
        if not data.startswith(b"PK"):
            return
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                return
            self._book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(e for e in self._book.iterfind(".//{*}sheet") if e.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
            self._xml = archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))

    def uncomputed_formulas(self) -> Iterator[tuple[CellAddress, str]]:
        """The library gives these as empty cells, or as 0."""
        if not re.search(rb"[<:]f[ >]", self._xml):
            return
        cells = list(re.finditer(_CELL + _FORMULA + b"(?:%s)?" % (_VALUE % b"[^<]*"), self._xml))
        # XlsxWriter stores 0 with every formula, and asks the next program to compute them all.
        has_placeholders = self._is_set("calcPr", "fullCalcOnLoad") and all(
            cell["value"] == b"0" for cell in cells
        )
        for cell in cells:
            if has_placeholders or not (cell["value"] or b't="str"' in cell["attributes"]):
                yield _address_of(cell), "=" + html.unescape((cell["formula"] or b"").decode())

    def long_integers(self) -> Iterator[tuple[CellAddress, int]]:
        """The library rounds these to doubles."""
        for address, digits in self._numbers(rb"-?\d{16,}"):
            if abs(int(digits)) >= 2**53:
                yield address, int(digits)

    def early_date(self, address: CellAddress) -> datetime.date | None:
        """For a cell that the library gives as a time of day, as it does a date before day 0."""
        if (days := self._negative_numbers.get(address)) is None:
            return None
        start = (1904, 1, 1) if self._is_set("workbookPr", "date1904") else (1899, 12, 30)
        moment = datetime.datetime(*start) + datetime.timedelta(milliseconds=round(days * 864e5))
        return moment.date() if days.is_integer() else moment

    @functools.cached_property
    def _negative_numbers(self) -> dict[CellAddress, float]:
        return {address: float(text) for address, text in self._numbers(rb"-[\d.]+")}

    def _numbers(self, pattern: bytes) -> Iterator[tuple[CellAddress, bytes]]:
        if re.search(b"v>%s<" % pattern, self._xml):
            for cell in re.finditer(_CELL + _VALUE % pattern, self._xml):
                if not re.search(rb'\bt="(?!n")', cell["attributes"]):
                    yield _address_of(cell), cell["value"]

    def _is_set(self, element: str, attribute: str) -> bool:
        found = self._book.find("{*}" + element)
        return found is not None and found.get(attribute) in ("1", "true")


def _address_of(cell: re.Match[bytes]) -> CellAddress:
    column = functools.reduce(lambda number, letter: 26 * number + letter - 64, cell["letters"], 0)
    return int(cell["row"]) - 1, column - 1
