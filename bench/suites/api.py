"""Times what the Python API adds to the engine: its import, a call, and a large table."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

import stoker
from bench.harness.stoker_program import StokerProgram

PRINT_IMPORT_SECONDS = """
import time
start = time.perf_counter()
import stoker
print(time.perf_counter() - start)
"""
CALLS = 500


def import_seconds() -> float:
    return float(subprocess.check_output([sys.executable, "-c", PRINT_IMPORT_SECONDS]))


def seconds_above_forward_pass(model: stoker.Model) -> float:
    """Of one call on a short text. Making its statistics counts as part of the call."""
    stats: list[dict[str, dict[str, dict[str, float]]]] = []
    start = time.perf_counter()
    model.predict(["The ferry was late again today."], on_stats=stats.append)
    return time.perf_counter() - start - stats[0]["stages"]["model"]["busy_seconds"]


def predict_seconds(model: stoker.Model, table: pa.Table) -> float:
    start = time.perf_counter()
    results = model.predict(table, quiet=True)
    seconds = time.perf_counter() - start
    if results.num_rows != table.num_rows or results["inference_error"].null_count != len(table):
        raise SystemExit("predict lost or failed rows")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.api", description=__doc__)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rows", type=int, default=5000, help="the input is cut or repeated")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    imports = [import_seconds() for _ in range(options.rounds)]
    print(f"import stoker: {statistics.median(imports):.3f} s")
    with (
        tempfile.TemporaryDirectory() as scratch,
        stoker.load(options.model, device="cpu", reuse=False) as model,
    ):
        calls = sorted(seconds_above_forward_pass(model) for _ in range(CALLS))
        print(
            f"one short text, above the forward pass: median {1000 * calls[CALLS // 2]:.2f} ms, "
            f"90th percentile {1000 * calls[CALLS * 9 // 10]:.2f} ms"
        )

        program = StokerProgram(options.model, Path(scratch))
        texts, _ = program.read(options.input, options.column)
        texts = [texts[row % len(texts)] for row in range(options.rows)]
        table = pa.table({"text": texts})
        rounds = [
            (predict_seconds(model, table), program.stats(texts)["run_seconds"])
            for _ in range(options.rounds)
        ]
    python, command = map(statistics.median, zip(*rounds, strict=True))
    ratios = [ours / theirs for ours, theirs in rounds]
    print(
        f"{len(texts):,} rows: predict {python:.2f} s, stoker run {command:.2f} s; "
        f"ratio {statistics.median(ratios):.3f} (from {min(ratios):.3f} to {max(ratios):.3f})"
    )


if __name__ == "__main__":
    main()
