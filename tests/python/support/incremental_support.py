"""A daily job whose model notes what it computes, and what readers see of its output."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from api_support import stoker


def post(number):
    return {"id": number, "text": f"post {number}"}


def posts(numbers):
    return [post(number) for number in numbers]


def texts(numbers):
    return sorted(post(number)["text"] for number in numbers)


def write(path, rows):
    """Parquet by the name, and otherwise JSON Lines. A string is written as it is."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, path)
    else:
        lines = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        path.write_text(lines)
    return path


def in_any_order(rows):
    return sorted(rows, key=lambda row: repr(sorted(row.items())))


def rows_in(folder="out"):
    """Less the column that JSON input has for fields that fit no other, while that is empty."""
    assert Path(folder, "_SUCCESS").exists()
    table = pq.read_table(folder)
    if "_extra" in table.column_names and table["_extra"].null_count == len(table):
        table = table.drop_columns("_extra")
    return in_any_order(table.to_pylist())


def shouted(rows):
    """What a Shouter makes of them."""
    return in_any_order(
        {**row, "loud": row["text"] and row["text"].upper(), "inference_error": None}
        for row in rows
    )


def computed_rows(stats):
    return stats["rows"] - stats["reused_rows"] - stats["null_rows"]


def assert_as_from_scratch(model, source="in", output="out", **options):
    """The columns may be in another order, since new ones follow those that were there."""
    shutil.rmtree("scratch", ignore_errors=True)
    model.run(source, "scratch", **options)
    rows = [rows_in(output), rows_in("scratch")]
    assert rows[0] == rows[1], rows
    types = [{f.name: f.type for f in pq.read_table(each).schema} for each in [output, "scratch"]]
    assert types[0] == types[1], types


class Shouter:
    """A function that gives `text` in capitals, and raises for the texts in `failing`."""

    def __init__(self, **options):
        self.seen, self.failing = [], set()
        options = {"columns": ["text"], "version": 1, "reuse": False, "threads": 2, **options}
        self.model = stoker.wrap(lambda: self._shout, returns={"loud": "string"}, **options)

    def _shout(self, batch):
        if self.failing & set(batch):
            raise TimeoutError("no answer")
        self.seen.extend(batch)
        return [text.upper() for text in batch]

    def update(self, source="in", output="out", **options):
        """An incremental run, in small parts. Gives the texts that it computed, sorted."""
        self.seen.clear()
        self.stats = self.model.run(
            source, output, **{"incremental": True, "part_rows": 4, **options}
        )
        return sorted(self.seen)
