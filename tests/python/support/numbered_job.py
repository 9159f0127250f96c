"""A cheap job over numbered rows, and what a reader sees of its output folder."""

import json
import subprocess
import time

import pyarrow.parquet as pq


def numbered_lines(count, first=0):
    rows = ({"id": i, "text": f"post number {i}"} for i in range(first, first + count))
    return "".join(json.dumps(row) + "\n" for row in rows)


def job_arguments(model, source, output, *flags):
    flags = ["--model", model, "--input", source, "--output", output, "--trivial", *flags]
    return ["run", "--column", "text", *map(str, flags)]


def parts_in(folder):
    return sorted(folder.glob("part-*.parquet"))


def ids_in(folder):
    return [i for part in parts_in(folder) for i in pq.read_table(part)["id"].to_pylist()]


def identities_in(folder):
    """Tells a file that was left alone from one that was written again."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


def forget_origins(folder):
    """Gives the parts the records that the first release wrote."""
    for part in parts_in(folder):
        record = json.loads(pq.read_metadata(part).metadata[b"stoker.part"])
        del record["origin"]
        footer = {"stoker.part": json.dumps(record)}
        pq.write_table(pq.read_table(part).replace_schema_metadata(footer), part)


def start(command, arguments, **options):
    return subprocess.Popen([command, *arguments], stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, process):
    """Returns when the condition holds or the process has ended."""
    deadline = time.monotonic() + 120
    while not condition() and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)
