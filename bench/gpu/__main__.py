"""Tests and times stoker on the first visible GPU, within nine minutes, and writes a report."""

import argparse
import datetime
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.gpu import report, schedule
from bench.gpu.context import bytes_in
from bench.gpu.sizes import MODELS, REAL, REHEARSAL
from bench.gpu.steps import STEPS, all_steps
from bench.harness import machine

# Without persistence mode, the driver starts the GPU anew for each process unless one holds it.
HOLD_DRIVER = "import ctypes, sys; ctypes.CDLL('libcuda.so.1').cuInit(0); sys.stdin.read()"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="stoker-gpu/run", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("report"), help="a folder")
    parser.add_argument("--rehearse", action="store_true", help="tiny, and on a simulated GPU")
    groups = list(dict.fromkeys(name.partition("/")[0] for name, *_ in STEPS))
    parser.add_argument(
        "--steps", nargs="+", choices=groups, default=groups, help="these, and what they need"
    )
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=MODELS, help="limit the steps to these"
    )
    options = parser.parse_args()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output: {error}")
    return options


def chosen_steps(options: argparse.Namespace) -> list[schedule.Step]:
    chosen: list[schedule.Step] = []
    for step in reversed(list(all_steps(options.rehearse, options.models))):
        is_needed = any(step.name in later.needs for later in chosen)
        if is_needed or step.name.partition("/")[0] in options.steps:
            chosen.insert(0, step)
    return chosen


def main() -> None:
    start, options = time.monotonic(), parse_options()
    # As an exception, so that the running step is killed and the scratch folder removed.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    steps, sizes = chosen_steps(options), REHEARSAL if options.rehearse else REAL
    if not steps:
        sys.exit("stoker-gpu/run: none of --steps runs any of --models")
    record: dict[str, Any] = {
        "rehearsal": options.rehearse,
        "started": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "cpu": machine.describe()["cpu"],
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "planned_steps": len(steps),
        "steps": {},
    }
    discarded_bytes = 0
    if not options.rehearse:  # It ends with this process, which closes the pipe.
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _holder = subprocess.Popen(
            [sys.executable, "-c", HOLD_DRIVER], stdin=subprocess.PIPE, **quiet
        )
    with (
        tempfile.TemporaryDirectory(prefix="stoker-gpu-", ignore_cleanup_errors=True) as scratch,
        (options.output / "steps.log").open("w", encoding="utf-8") as log,
    ):
        # The reservations are for real sizes, and add up to more than a rehearsal may take.
        for outcome, text in schedule.run(
            steps, Path(scratch), sizes.total_seconds, reserve=not options.rehearse
        ):
            name = outcome.pop("name")
            discarded_bytes += sum(outcome["findings"].pop("discarded_bytes", {}).get("", []))
            record["steps"][name] = outcome
            record["seconds"] = time.monotonic() - start
            record["written_bytes"] = discarded_bytes + bytes_in(Path(scratch))
            line = f"{name}: {outcome['status']}, {outcome['seconds']:.1f} s. {outcome['reason']}"
            print(line, file=sys.stderr, flush=True)
            print(f"===== {line}\n{text}", file=log, flush=True)
            (options.output / "report.json").write_text(json.dumps(record, indent=1) + "\n")
            (options.output / "report.md").write_text(report.markdown(record), encoding="utf-8")
    print(*report.summary(record), f"The report is {options.output / 'report.md'}.", sep="\n")
    sys.exit(any(step["status"] in schedule.FAILURES for step in record["steps"].values()))


if __name__ == "__main__":
    main()
