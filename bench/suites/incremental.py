"""Whether the cost of --incremental follows the change. docs/benchmark.md describes the cases."""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

import stoker
from bench.harness import accuracy, machine
from bench.harness.job_times import job_parser, model_and_texts, positive
from bench.harness.stoker_program import PRINT_PEAK_KIB, results_of
from bench.harness.watched_stores import INPUT, Bucket, Disk, loopback_bucket
from bench.suites import file_stream
from bench.suites.cluster import log, start_spark

FORMATS = ["parquet", "delta"]
NEW_FILES = 10
ROWS_IN_NEW_FILE = 20
MOST_EXTRA_SECONDS, AT_FILES = 5, 10_000
OLD_TEXTS = 200  # A history repeats these, so that the model computes next to none of it.
OLD_DAYS = 99
FILES_TO_COMPACT = 100
PARALLEL_LISTING = "spark.sql.sources.parallelPartitionDiscovery.threshold"

COLD, WARM = "stoker run", "Model.run"
SPARK_COLD, SPARK_WARM = "Spark, a new session", "Spark, a warm session"
SPARK_TUNED = "Spark, a warm session with the plan's settings"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: int
    stats: dict[str, Any]


class Setting:
    """What the cases share."""

    def __init__(self, asked: argparse.Namespace, scratch: Path) -> None:
        self.asked = asked
        self.folder, self.texts = model_and_texts(asked, scratch)
        self.model = stoker.load(self.folder, device="cpu", column="text")
        if self.model.settings["task"] != "embed":
            raise SystemExit("this benchmark takes embedding models only")
        self._stats = scratch / "stats.json"

    def old_rows(self, first: int, count: int) -> Any:
        return rows_of(self.texts[:OLD_TEXTS], first, count)

    def update(self, input: str | Path, output: str | Path, **options: Any) -> None:
        """With the loaded model."""
        self.model.run(input, output, incremental=True, quiet=True, **options)

    def command(self, input: str | Path, output: str | Path, *flags: str) -> Run:
        """Times the whole process."""
        program = os.environ.get("STOKER_COMMAND", f"{sysconfig.get_path('scripts')}/stoker")
        command = [program, "run", "--quiet", "--device", "cpu", "--model", self.folder]
        command += ["--input", str(input), "--column", "text", "--output", str(output)]
        command += ["--no-reuse", "--stats", str(self._stats), *flags]
        start = time.perf_counter()
        ended = subprocess.run(
            [sys.executable, "-c", PRINT_PEAK_KIB, *command], stdout=subprocess.PIPE, check=False
        )
        seconds = time.perf_counter() - start
        if ended.returncode or not (stats := json.loads(self._stats.read_text()))["complete"]:
            raise SystemExit(f"{shlex.join(command)} did not complete")
        return Run(seconds, int(ended.stdout) >> 10, stats)


def rows_of(texts: list[str], first: int, count: int) -> Any:
    ids = range(first, first + count)
    return pa.table({"id": ids, "text": [texts[row % len(texts)] for row in ids]})


def write_files(table: Any, folder: Path, files: int) -> None:
    folder.mkdir(exist_ok=True)
    for index in range(files):
        rows = table[len(table) * index // files : len(table) * (index + 1) // files]
        pq.write_table(rows, folder / f"{rows['id'][0].as_py():09}.parquet")


def in_turn(names: list[str], turn: int) -> list[str]:
    return names[:: -1 if turn % 2 else 1]


def median_and_range(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def make_history(setting: Setting, store: Disk | Bucket, runs: int, files_a_run: int) -> None:
    start = time.perf_counter()
    for run in range(runs):
        for row in range(run * files_a_run, (run + 1) * files_a_run):
            store.write(f"{INPUT}/{row:09}.parquet", setting.old_rows(row, 1))
        for format in FORMATS:
            setting.update(f"{store.root}/{INPUT}", f"{store.root}/{format}", output_format=format)
    os.sync()  # Or a timed run's syncs would wait for the history.
    log(f"made a history of {runs * files_a_run:,} files in {time.perf_counter() - start:.0f} s")


def new_files(setting: Setting, store: Disk | Bucket, runs: int, files_a_run: int) -> list[str]:
    """Times ten new files after such a history and alone. Gives the targets that it misses."""
    make_history(setting, store, runs, files_a_run)
    files = rows = runs * files_a_run
    added: dict[str, list[Run]] = {format: [] for format in FORMATS}
    alone: dict[str, list[Run]] = {format: [] for format in FORMATS}
    requests = {}
    for turn in range(setting.asked.rounds):
        names = set()
        for _ in range(NEW_FILES):
            names.add(name := f"{rows:09}.parquet")
            for folder in (INPUT, f"new-{turn}"):
                store.write(f"{folder}/{name}", rows_of(setting.texts, rows, ROWS_IN_NEW_FILE))
            rows += ROWS_IN_NEW_FILE
        for format in FORMATS:
            for side in in_turn(["added", "alone"], turn):
                with store.watch() as seen:
                    if side == "alone":
                        paths = f"{store.root}/new-{turn}", f"{store.root}/{format}-{turn}"
                        alone[format].append(setting.command(*paths, "--output-format", format))
                    else:
                        paths = f"{store.root}/{INPUT}", f"{store.root}/{format}"
                        added[format].append(setting.command(*paths, "--incremental"))
                requests[format, side] = seen.requests
                if wrong := seen.opened ^ (names if side == "added" else set()):
                    raise SystemExit(f"the new files alone should be opened, but see {min(wrong)}")
            stats = added[format][-1].stats
            new = NEW_FILES * ROWS_IN_NEW_FILE
            if (stats["rows"], stats["resumed_rows"]) != (new, rows - new):
                raise SystemExit(f"{format}: wrote {stats['rows']}, kept {stats['resumed_rows']}")

    title = f"{NEW_FILES} new files after {files:,} from {runs:,} run{'s' * (runs > 1)}"
    if isinstance(store, Bucket):
        kinds = sorted({kind for counts in requests.values() for kind in counts})
        print_heading(f"{title}: requests to S3 in the last round", "output", "in all", *kinds)
        for (format, side), counts in sorted(requests.items()):
            name = f"{format}, {'--incremental' if side == 'added' else side}"
            print_row(name, counts.total(), *(counts[kind] for kind in kinds))
        return []

    columns = "--incremental, s", "alone, s", "difference, s", "peak MiB", "peak MiB alone"
    print_heading(title, "output", *columns)
    missed = []
    for format in FORMATS:
        sides = added[format], alone[format]
        extra = [ours.seconds - theirs.seconds for ours, theirs in zip(*sides, strict=True)]
        seconds = [median_and_range([run.seconds for run in side]) for side in sides]
        peaks = [max(run.peak_mib for run in side) for side in sides]
        print_row(format, *seconds, median_and_range(extra), *peaks)
        if files <= AT_FILES and statistics.median(extra) > MOST_EXTRA_SECONDS:
            missed.append(f"{title}, {format}: over {MOST_EXTRA_SECONDS} s more than alone")
    return missed


def make_old_days(setting: Setting, spark: Any, input: Path, ours: Path, theirs: Path) -> None:
    """A restarted stream lists the files of its last batch again, so that batch is a single day."""
    rows = setting.asked.day_rows
    spark.conf.set(PARALLEL_LISTING, 2**31 - 1)  # Or Spark starts a task for each old file.
    for first, days in [(0, OLD_DAYS - 1), (OLD_DAYS - 1, 1)]:
        write_files(setting.old_rows(first * rows, days * rows), input, days * NEW_FILES)
        setting.update(input, ours)
        file_stream.catch_up(spark, file_stream.no_model, input, theirs)
    spark.conf.unset(PARALLEL_LISTING)


def a_day(setting: Setting, scratch: Path) -> None:
    rows, cores = setting.asked.day_rows, setting.model.settings["threads"]
    input, few = scratch / INPUT, scratch / "few"
    write_files(setting.old_rows(0, 2 * cores), few, 2 * cores)
    write_files(rows_of(setting.texts, 0, rows), scratch / "day", NEW_FILES)
    plan = stoker.plan(
        cores=cores, gpus=0, model=setting.folder, input=scratch / "day", column="text", for_="udf"
    )
    if plan["spark"]["spark.task.cpus"] != "1":
        raise SystemExit("the plan wants several cores a task, which needs a session of its own")

    spark = start_spark(cores, scratch)
    encode = file_stream.usual_udf(setting.folder)
    session = [sys.executable, "-m", file_stream.__name__, setting.folder, str(cores), str(input)]
    contenders: dict[str, Callable[[Path], object]] = {
        SPARK_COLD: lambda output: subprocess.run([*session, str(output)], check=True),
        COLD: lambda output: setting.command(input, output, "--incremental"),
        SPARK_WARM: partial(file_stream.catch_up, spark, encode, input),
        SPARK_TUNED: partial(file_stream.catch_up, spark, encode, input, plan=plan),
        WARM: partial(setting.update, input, reuse=False),
    }
    outputs = {name: scratch / f"output-{number}" for number, name in enumerate(contenders)}
    make_old_days(setting, spark, input, outputs[WARM], outputs[SPARK_WARM])
    for name, same in [(COLD, WARM), (SPARK_COLD, SPARK_WARM), (SPARK_TUNED, SPARK_WARM)]:
        shutil.copytree(outputs[same], outputs[name])
    os.sync()

    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(setting.asked.rounds):
        day = rows_of(setting.texts, (OLD_DAYS + turn) * rows, rows)
        write_files(day, input, NEW_FILES)
        results = {}
        for name in in_turn(list(contenders), turn):
            if name in (SPARK_WARM, SPARK_TUNED):  # Spark ends workers that idle for a minute.
                warming = Path(tempfile.mkdtemp(dir=scratch))
                file_stream.catch_up(spark, encode, few, warming)
            old = set(outputs[name].glob("part-*.parquet"))
            start = time.perf_counter()
            contenders[name](outputs[name])
            seconds[name].append(time.perf_counter() - start)
            log(f"round {turn + 1}: {name} {seconds[name][-1]:.2f} s")
            parts = set(outputs[name].glob("part-*.parquet")) - old
            table = pq.read_table(sorted(parts)).sort_by("id")
            if table.select(day.column_names).to_pydict() != day.to_pydict():
                raise SystemExit(f"{name} did not write the day's rows, once each")
            results[name] = results_of(table)
        for name in contenders:
            accuracy.check(name, results[name], results[SPARK_WARM], "16-bit")
    spark.stop()

    title = f"A day's {rows:,} rows after {OLD_DAYS * rows:,}"
    print_heading(title, "", "seconds", "stoker's counterpart", "times as long as that")
    for name, times in seconds.items():
        ours = COLD if name in (SPARK_COLD, COLD) else WARM
        ratios = [a / b for a, b in zip(times, seconds[ours], strict=True)]
        compared = ("", "") if name == ours else (ours, median_and_range(ratios))
        print_row(name, median_and_range(times), *compared)


def compaction(setting: Setting, scratch: Path, format: str) -> None:
    """The input and the output both have this format."""

    def read(output: Path) -> Any:
        files = deltalake.DeltaTable(output).file_uris() if format == "delta" else output
        return pq.read_table(files).sort_by("id")

    input, before, output = (scratch / f"{format}-{name}" for name in (INPUT, "before", "output"))
    table = rows_of(setting.texts, 0, setting.asked.rows or len(setting.texts))
    write_files(table, input, min(FILES_TO_COMPACT, len(table)))
    if format == "delta":
        deltalake.convert_to_deltalake(input)
    setting.update(input, before, output_format=format)
    stored = read(before)
    if format == "delta":
        deltalake.DeltaTable(input).optimize.compact()
    else:
        shutil.rmtree(input)
        input.mkdir()
        pq.write_table(table, input / "compacted.parquet")

    flags = {
        "update": ["--incremental", *["--missing-files", "drop"] * (format != "delta")],
        "again": ["--overwrite"],
    }
    seconds: dict[str, list[float]] = {side: [] for side in flags}
    for turn in range(setting.asked.rounds):
        for side in in_turn(list(flags), turn):
            shutil.copytree(before, output)
            os.sync()
            run = setting.command(input, output, *flags[side])
            seconds[side].append(run.seconds)
            if run.stats["rows"] != len(table):
                raise SystemExit(f"{format}: {flags[side][0]} wrote {run.stats['rows']} rows")
            if side == "update" and (run.stats["tokens"] or not read(output).equals(stored)):
                raise SystemExit(f"{format}: a compaction was computed, or changed the rows")
            accuracy.check(side, results_of(read(output)), results_of(stored), "16-bit")
            shutil.rmtree(output)
    ratios = [again / update for update, again in zip(*seconds.values(), strict=True)]
    print_row(format, f"{len(table):,}", *map(median_and_range, [*seconds.values(), ratios]))


def main() -> None:
    cases = ["files", "runs", "s3", "spark", "compaction"]
    parser = job_parser("bench.suites.incremental", __doc__)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--files", nargs="+", type=positive, default=[10_000, 100_000])
    parser.add_argument("--runs", type=positive, default=1000, help="of ten files each")
    parser.add_argument("--s3-files", type=positive, default=1000)
    parser.add_argument("--day-rows", type=positive, default=2000, help="for spark")
    parser.add_argument("--rows", type=positive, help="for compaction; by default, the input's")
    parser.add_argument("--rounds", type=positive, default=3)
    asked = parser.parse_args()
    if asked.day_rows < NEW_FILES:
        parser.error(f"--day-rows must be at least {NEW_FILES}")

    missed = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        setting = Setting(asked, scratch)
        cores = setting.model.settings["threads"]
        print(f"{cores} cores of {machine.describe()['cpu']}, medians of {asked.rounds} rounds")
        histories = [(1, files) for files in asked.files if "files" in asked.cases]
        for runs, files_a_run in histories + [(asked.runs, NEW_FILES)] * ("runs" in asked.cases):
            missed += new_files(setting, Disk(scratch / "disk"), runs, files_a_run)
            shutil.rmtree(scratch / "disk")
        if "s3" in asked.cases:
            with loopback_bucket(scratch / "requests.log") as bucket:
                new_files(setting, bucket, 1, asked.s3_files)
        if "spark" in asked.cases:
            a_day(setting, scratch)
        if "compaction" in asked.cases:
            columns = "rows", "--incremental, s", "--overwrite, s", "times as long"
            print_heading("After a compaction of the whole input", "input and output", *columns)
            for format in FORMATS:
                compaction(setting, scratch, format)
    if missed:
        raise SystemExit("\n".join(missed))


if __name__ == "__main__":
    main()
