"""Times what a host does around the model: tokenizing, writing, and the use of a second core."""

import argparse
import contextlib
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from tokenizers import Tokenizer

from bench.harness import comparison, machine, report
from bench.harness.job_times import model_folder, positive
from bench.harness.longer_text import lengthened
from bench.harness.stoker_program import StokerProgram

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZERS = {
    "WordPiece": MINI_LM,
    "BPE": "FacebookAI/roberta-base",
    "Unigram": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
TRIVIAL = ["--trivial", "--threads", "1"]
TOKENIZER_ROWS = 15_000
TOKENIZER_BATCH_ROWS = 1000
HOST_CORES = 16
SERIAL_STAGES = ["read", "write"]  # For one file; the others run on any number of cores.

Timer = Callable[[], float]


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Holds this thread and its children to `count` cores, the kernel's work for them included."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def duel(unit: str, amount: int, ours: Timer, theirs: Timer, rounds: int) -> dict[str, Any]:
    """Both do `amount` of work once a round, in alternating order."""
    seconds: dict[Timer, list[float]] = {ours: [], theirs: []}
    for index in range(rounds):
        for timer in [ours, theirs][:: -1 if index % 2 else 1]:
            seconds[timer].append(timer())
    return {"unit": unit, "amount": amount, "ours": seconds[ours], "theirs": seconds[theirs]}


def tokenizing(model: str, texts: list[str], scratch: Path, rounds: int) -> dict[str, Any]:
    """Both sides start each round with no word in their caches.

    `tokenizers` is timed on evenly spaced rows, and its time scaled to all of them by the tokens.
    """
    folder = model_folder(model)
    stoker = StokerProgram(folder, scratch)
    some = texts[:: max(1, len(texts) // TOKENIZER_ROWS)]
    stats, all_tokens = stoker.stats(some, *TRIVIAL), stoker.stats(texts, *TRIVIAL)["tokens"]

    def theirs() -> float:
        tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        tokenizer.no_padding()
        tokenizer.enable_truncation(stats["settings"]["max_length"])
        start, tokens = time.perf_counter(), 0
        for at in range(0, len(some), TOKENIZER_BATCH_ROWS):
            batch = some[at : at + TOKENIZER_BATCH_ROWS]
            tokens += sum(map(len, tokenizer.encode_batch_fast(batch)))
        seconds = time.perf_counter() - start
        if tokens != stats["tokens"]:
            raise SystemExit(f"{model}: stoker made {stats['tokens']} tokens, not {tokens}")
        return float(seconds * all_tokens / tokens)

    with on_cores(1):
        return duel("tokens", all_tokens, job_timer(stoker, texts, *TRIVIAL), theirs, rounds)


def writing(stoker: StokerProgram, rows: int, scratch: Path, rounds: int) -> dict[str, Any]:
    """Ours is the write stage of a job on texts of a few digits; pyarrow writes the same table."""
    texts = [str(row) for row in range(rows)]

    def ours() -> float:
        times = stage_times(stoker, texts)["write"]
        return times["busy_seconds"] + times["storage_seconds"]

    ours()
    table, path = stoker.output().combine_chunks(), scratch / "pyarrow.parquet"

    def theirs() -> float:
        start = time.perf_counter()
        pq.write_table(table, path)
        seconds = time.perf_counter() - start
        path.unlink()
        return seconds

    with on_cores(1):
        return duel("rows", rows, ours, theirs, rounds)


def scaling(stoker: StokerProgram, texts: list[str], rounds: int) -> dict[str, Any]:
    def timer(cores: int) -> Timer:
        return on_cores(cores)(job_timer(stoker, texts, "--threads", str(cores)))

    return duel("rows", len(texts), timer(2), timer(1), rounds)


def reusing(stoker: StokerProgram, texts: list[str], rounds: int) -> dict[str, Any]:
    """What looking for repeats costs where there are none, with no model to hide it."""
    distinct = [f"{text} {row}" for row, text in enumerate(texts)]
    timers = [job_timer(stoker, distinct, *TRIVIAL, flag) for flag in ["--reuse", "--no-reuse"]]
    with on_cores(1):
        return duel("rows", len(texts), timers[0], timers[1], rounds)


def job_timer(stoker: StokerProgram, texts: list[str], *flags: str) -> Timer:
    return lambda: float(stoker.stats(texts, *flags)["run_seconds"])


def stage_times(stoker: StokerProgram, texts: list[str]) -> dict[str, dict[str, float]]:
    """Of a trivial job. The time outside the stages' threads, as the last sync, is writing."""
    stats = stoker.stats(texts, *TRIVIAL)
    stages = dict(stats["stages"])
    in_stages = sum(times["limiting_seconds"] for times in stages.values())
    stages["write"]["storage_seconds"] += (
        stats["run_seconds"] - in_stages + stats["completing_seconds"]
    )
    return stages


def stage_seconds(stoker: StokerProgram, texts: list[str], rounds: int) -> dict[str, Any]:
    """The median time of a row in each stage that the host keeps when a GPU runs the model."""
    runs = [stage_times(stoker, texts) for _ in range(rounds)]
    return {
        stage: {
            kind: statistics.median(run[stage][kind] for run in runs) / len(texts)
            for kind in ["busy_seconds", "storage_seconds"]
        }
        for stage in runs[0]
        if stage != "model"
    }


def duel_table(duels: dict[str, dict[str, Any]]) -> list[str]:
    rows = [["", "stoker, a second", "the other, a second", "ratio"]]
    for name, entry in duels.items():
        ours, theirs = statistics.median(entry["ours"]), statistics.median(entry["theirs"])
        ratios = [other / own for own, other in zip(entry["ours"], entry["theirs"], strict=True)]
        rates = [f"{entry['amount'] / seconds:,.0f} {entry['unit']}" for seconds in (ours, theirs)]
        rows.append([name, *rates, f"{theirs / ours:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"])
    return report.table(rows)


def stage_table(stages: dict[str, dict[str, float]]) -> list[str]:
    rows = [["stage", "computing, µs a row", "storage, µs a row", "cores", "rows/s at most"]]

    def add(name: str, busy: float, storage: float, cores: int) -> None:
        times = [f"{1e6 * seconds:.2f}" for seconds in (busy, storage)]
        rows.append([name, *times, str(cores), f"{cores / (busy + storage):,.0f}"])

    for stage, times in stages.items():
        cores = 1 if stage in SERIAL_STAGES else HOST_CORES
        add(stage, times["busy_seconds"], times["storage_seconds"], cores)
    busy, storage = map(sum, zip(*(times.values() for times in stages.values()), strict=True))
    add("all", busy, storage, HOST_CORES)
    return report.table(rows)


def parse_options() -> argparse.Namespace:
    parts = [*TOKENIZERS, "writing", "reuse", "scaling"]
    parser = argparse.ArgumentParser(prog="python -m bench.suites.host", description=__doc__)
    parser.add_argument("--input", nargs="+", default=["examples/posts.jsonl"], help="any tables")
    parser.add_argument("--column", default="text")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--rows", type=positive, default=200_000, help="the input is lengthened")
    parser.add_argument("--model-rows", type=positive, default=1200, help="for scaling")
    parser.add_argument("--json", type=Path, default=Path("build/bench-host.json"))
    return parser.parse_args()


def benchmark(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    stoker, rounds = StokerProgram(model_folder(MINI_LM), scratch), options.rounds
    tables = [stoker.read(table, options.column)[0] for table in options.input]
    if not tables[0]:
        raise SystemExit(f"{options.input[0]} has no text in the column {options.column}")
    texts = lengthened([text for table in tables for text in table], options.rows)
    duels = {}
    for part in options.parts:
        comparison.log(f"timing {part}")
        if part in TOKENIZERS:
            duels[f"{part}, against tokenizers"] = tokenizing(
                TOKENIZERS[part], texts, scratch, rounds
            )
        elif part == "writing":
            duels["writing, against pyarrow"] = writing(stoker, options.rows, scratch, rounds)
        elif part == "reuse":
            duels["--reuse, against --no-reuse"] = reusing(stoker, texts, rounds)
        elif len(os.sched_getaffinity(0)) > 1:
            duels["2 cores, against 1"] = scaling(stoker, tables[0][: options.model_rows], rounds)
    return {
        **machine.describe("tokenizers", "pyarrow"),
        "inputs": options.input,
        "rows": options.rows,
        "rounds": rounds,
        "duels": duels,
        "stages": stage_seconds(stoker, lengthened(tables[0], options.rows), rounds),
    }


def main() -> None:
    options = parse_options()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with tempfile.TemporaryDirectory() as scratch:
        record = benchmark(options, Path(scratch))
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(record, indent=2) + "\n")
    print(f"{record['cpu']}; {options.rows:,} rows; medians of {options.rounds} rounds\n")
    print(*duel_table(record["duels"]), "", *stage_table(record["stages"]), sep="\n")


if __name__ == "__main__":
    main()
