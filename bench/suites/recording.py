"""What --report and --trace cost: python -m bench.suites.recording --input TABLE --column NAME

The cost is far below the noise of a real job. So it is measured, in CPU time, on the same job with
--trivial, which records the same batches, and is then set against the real job's CPU time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import stoker


def cpu_seconds(model: stoker.Model, job: dict[str, Any]) -> float:
    start = time.process_time()
    model.run(**job)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--input", required=True)
    parser.add_argument("--column", required=True)
    parser.add_argument("--rounds", type=int, default=101)
    asked = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        plain = {"input": asked.input, "column": asked.column, "overwrite": True, "quiet": True}
        plain |= {"output": Path(scratch, "output.arrow"), "reuse": False}
        recorded = plain | {"report": Path(scratch, "r.html"), "trace": Path(scratch, "t.json")}
        with stoker.load(asked.model) as model:
            real = cpu_seconds(model, plain)
        with stoker.load(asked.model, trivial=True) as model:
            cpu_seconds(model, recorded)
            pairs = []
            for round_number in range(asked.rounds):
                order = 1 if round_number % 2 else -1
                pairs.append(
                    [cpu_seconds(model, job) for job in [plain, recorded][::order]][::order]
                )

    trivial = statistics.median(without for without, _ in pairs)
    low, cost, high = statistics.quantiles(with_both - without for without, with_both in pairs)
    print(f"recording: {cost * 1e3:.2f} ms of CPU (quartiles {low * 1e3:.2f} and {high * 1e3:.2f})")
    print(f"the job: {real:.2f} s, so {cost / real:.3%}")
    print(f"the job with --trivial: {trivial:.3f} s, so {cost / trivial:.1%}")


if __name__ == "__main__":
    main()
