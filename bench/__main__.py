"""Times stoker beside other ways to run the same model over the same rows."""

import argparse
import functools
import json
import tempfile
from pathlib import Path
from typing import Any

from bench import rivals
from bench.harness import (
    baseline,
    comparison,
    machine,
    report,
    rival_tuning,
    sorted_batches,
    torch_model,
    wrapped,
)
from bench.harness.job_times import model_folder, positive
from bench.harness.stoker_program import StokerProgram
from bench.harness.workload import Workload

WRAP = "wrap"


def parse_options() -> argparse.Namespace:
    optional = [*rivals.names(), WRAP]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--input", nargs="+", default=["examples/posts.jsonl"], help="any tables")
    parser.add_argument("--column", default="text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--tokens", type=positive, help="use a sample of about this many tokens")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--rivals", nargs="*", choices=optional, default=optional)
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="for the JSON")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/bench-models"), help="for converted models"
    )
    return parser.parse_args()


class Benchmark:
    """Every contender with the model loaded, ready for one input after another."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        folder = model_folder(options.model)
        self.stoker = StokerProgram(folder, scratch)
        self.tables = {}
        for table in options.input:
            self.tables[table], task = self.stoker.read(table, options.column)
            if not self.tables[table]:
                raise SystemExit(f"{table} has no text in the column {options.column}")
        self.settings = self.stoker.stats(["a text"])["settings"]
        self.workload = Workload(folder, task, self.settings["threads"], options.cache)
        self.model = torch_model.load(folder, task)

        self.builds: dict[str, list[rivals.Build]] = {}
        self.packages = ["torch", "transformers", "sentence-transformers", "tokenizers"]
        for name in options.rivals:
            if name != WRAP:
                comparison.log(f"loading {name}")
                self.builds |= rivals.builds_of(name, self.workload)
                self.packages.append("torch" if name == "pytorch" else name)
        self.untuned = {
            comparison.REFERENCE: baseline.variant(self.workload),
            **({"stoker wrap": wrapped.variant(self.workload)} if WRAP in options.rivals else {}),
            "stoker fp32": self.stoker.variant("fp32", "--precision", "fp32"),
            "stoker": self.stoker.variant("16-bit"),
            "stoker int8": self.stoker.variant("int8", "--precision", "int8"),
        }

    def run(self, table: str) -> dict[str, Any]:
        options, texts = self.options, self.tables[table]
        lengths = [len(ids) for ids in self.model.token_ids(texts)]
        rows = rival_tuning.sample(lengths, options.tokens or sum(lengths))
        texts, lengths = [texts[row] for row in rows], [lengths[row] for row in rows]

        trial = [texts[row] for row in rival_tuning.trial_rows(lengths, self.workload.threads)]
        comparison.log(f"{table}: tuning the rivals on {len(trial)} of {len(texts)} rows")
        variant = functools.partial(sorted_batches.variant, self.workload)
        tuned = {
            name: rival_tuning.fastest(variant, builds, trial, self.workload.threads)
            for name, builds in self.builds.items()
        }
        peak = self.stoker.fp32_peak(texts)
        record = {
            "model": options.model,
            "input": table,
            "rows": len(texts),
            "tokens": sum(lengths),
            "threads": self.workload.threads,
            "rounds": options.rounds,
            **machine.describe(*self.packages),
            "stoker_settings": self.settings,
            "contenders": comparison.time_in_rounds(tuned | self.untuned, texts, options.rounds),
            "multiply_adds": self.model.multiply_adds(lengths),
            "fp32_peak": max(peak, self.stoker.fp32_peak(texts)),
            "first_row_seconds": [
                self.stoker.seconds_to_first_row(table, options.column)
                for _ in range(options.rounds)
            ],
            "peak_memory_bytes": self.stoker.peak_memory_bytes(texts),
        }
        return record | {"ratios": report.ratios(record)}


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    records = []
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        for table in options.input:
            records.append(benchmark.run(table))
            path = options.output / f"{Path(options.model).name}-{Path(table).name}.json"
            path.write_text(json.dumps(records[-1], indent=2) + "\n")
            print(report.markdown(records[-1]), end="\n\n", flush=True)
            comparison.log(f"wrote {path}")
    for record in records:
        comparison.require_accuracy(record["contenders"])


if __name__ == "__main__":
    main()
