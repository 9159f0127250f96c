"""Times whole jobs against each other, for the benchmarks of the doctor and the tuner."""

import argparse
import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import stoker
from bench.harness.stoker_program import StokerProgram
from stoker import hub

Job = dict[str, Any]
"""The keywords of `stoker.run`."""


def job_parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def model_folder(model: str) -> str:
    return model if Path(model).is_dir() else str(hub.resolve_model(model, None))


def model_and_texts(options: argparse.Namespace, scratch: Path) -> tuple[str, list[str]]:
    """The model's folder, so that no job asks the Hub, and the input's texts."""
    folder = model_folder(options.model)
    return folder, StokerProgram(folder, scratch).read(options.input, options.column)[0]


def repeated(texts: list[str], rows: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(texts), rows))


def write_texts(path: Path, texts: list[str]) -> Path:
    pq.write_table(pa.table({"text": texts}), path, row_group_size=2000)
    return path


def run_seconds(job: Job) -> float:
    computing_all: Job = job | {"reuse": False}
    stats = stoker.run(**computing_all, overwrite=True, quiet=True)
    if stats["failed_rows"] or not stats["complete"]:
        raise SystemExit(f"rows failed or were lost in {job}")
    return float(stats["run_seconds"])


def median_seconds(jobs: Sequence[Job], rounds: int) -> list[float]:
    """Each job runs once a round, in alternating order."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for turn in range(rounds):
        for index in range(len(jobs))[:: -1 if turn % 2 else 1]:
            seconds[index].append(run_seconds(jobs[index]))
    return [statistics.median(times) for times in seconds]
