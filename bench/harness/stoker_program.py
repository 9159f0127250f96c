"""Drives the `stoker` command, as a user would."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench.harness.workload import PrecisionClass, Results, Task, Timed, Variant

# Linux counts the parent's memory in a child's peak, so the parent must not be this process.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class StokerProgram:
    def __init__(self, model: str, scratch: Path) -> None:
        program = os.environ.get("STOKER_COMMAND", f"{sysconfig.get_path('scripts')}/stoker")
        common = ["--quiet", "--device", "cpu", "--model", model]
        self._command = [program, "run", *common, "--no-reuse"]
        self._doctor = [program, "doctor", *common]
        self._scratch = scratch
        self._output = scratch / "output.parquet"

    def read(self, table: str, column: str) -> tuple[list[str], Task]:
        """The texts of any table that stoker can read, and the task that it sees in the model."""
        self._run("--input", table, "--column", column, "--keep", column, "--trivial")
        names = pq.read_schema(self._output).names
        if "embedding" not in names and "prediction" not in names:
            raise SystemExit("the benchmark takes embedding and classification models only")
        rows = pq.read_table(self._output, columns=[column, "inference_error"]).to_pydict()
        pairs = zip(rows[column], rows["inference_error"], strict=True)
        texts = [text for text, error in pairs if text is not None and error is None]
        return texts, "embed" if "embedding" in names else "classify"

    def stats(self, texts: list[str], *flags: str) -> dict[str, Any]:
        return self._run(*self._input_flags(texts), *flags)

    def output(self) -> Any:
        """The table that the last run wrote."""
        return pq.read_table(self._output)

    def variant(self, precision: PrecisionClass, *flags: str) -> Variant:
        def run(texts: list[str]) -> Timed:
            seconds = self.stats(texts, *flags)["run_seconds"]
            return Timed(results_of(self.output()), seconds)

        return Variant(" ".join(flags) or "default settings", precision, run)

    def fp32_peak(self, texts: list[str]) -> float:
        """Multiply-adds a second of all the cores, as the doctor measures them."""
        flags = ["--precision", "fp32", "--budget", "1", "--json"]
        found = subprocess.check_output([*self._doctor, *self._input_flags(texts), *flags])
        return float(json.loads(found)["multiply_adds_per_second"]["peak"])

    def seconds_to_first_row(self, table: str, column: str) -> float:
        """From starting the process to its first line of output, loading included."""
        command = [*self._command, "--input", table, "--column", column, "--output", "-"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline() if process.stdout else b""
            seconds = time.perf_counter() - start
            process.kill()
        if not line.endswith(b"\n"):
            raise SystemExit("stoker wrote no row to standard output")
        return seconds

    def peak_memory_bytes(self, texts: list[str]) -> int:
        command = [*self._command, *self._input_flags(texts), *self._output_flags()]
        return 1024 * int(subprocess.check_output([sys.executable, "-c", PRINT_PEAK_KIB, *command]))

    def _input_flags(self, texts: list[str]) -> list[str]:
        pq.write_table(pa.table({"text": texts}), self._scratch / "input.parquet")
        return ["--input", str(self._scratch / "input.parquet")]

    def _output_flags(self) -> list[str]:
        return ["--output", str(self._output), "--overwrite"]

    def _run(self, *flags: str) -> dict[str, Any]:
        self._output.unlink(missing_ok=True)  # Or the time to free it would count as the job's.
        stats = self._scratch / "stats.json"
        command = [*self._command, *flags, *self._output_flags(), "--stats", str(stats)]
        if status := subprocess.run(command, check=False).returncode:
            raise SystemExit(f"{shlex.join(command)} ended with status {status}")
        return dict(json.loads(stats.read_text()))


def results_of(table: Any) -> Results:
    if "embedding" in table.column_names:
        values = table["embedding"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
        return Results(values.reshape(table.num_rows, -1))
    return Results(table["confidence"].to_numpy(), table["prediction"].to_pylist())
