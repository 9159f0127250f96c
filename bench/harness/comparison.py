"""Tunes, checks and times the contenders."""

import statistics
import sys
from typing import Any

from bench.harness import accuracy
from bench.harness.workload import Results, Variant

REFERENCE = "baseline"


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def choose_checked(candidates: dict[str, list[Variant]], trial: list[str]) -> dict[str, Variant]:
    """Each contender's fastest variant. All of them must be right, and this warms them up."""
    reference = candidates[REFERENCE][0].run(trial).results

    def seconds(name: str, variant: Variant) -> float:
        timed = variant.run(trial)
        accuracy.check(name, timed.results, reference, variant.precision)
        return timed.seconds

    chosen = {REFERENCE: candidates[REFERENCE][0]}
    for name, variants in candidates.items():
        if name == REFERENCE:
            continue
        log(f"checking {name}: {len(variants)} configuration(s) on {len(trial)} rows")
        trials = sorted(((seconds(name, each), each) for each in variants), key=lambda t: t[0])
        # One timing is noisy, so the best few get a second.
        finals = [(min(first, seconds(name, each)), each) for first, each in trials[:3]]
        chosen[name] = min(finals, key=lambda t: t[0])[1]
    return chosen


def time_in_rounds(
    chosen: dict[str, Variant], texts: list[str], rounds: int, expected: Results | None = None
) -> dict[str, dict[str, Any]]:
    """Runs each contender once a round, so that a slow period of the machine affects them all.

    Results are held to `expected`, or else to the baseline's.
    """
    seconds: dict[str, list[float]] = {name: [] for name in chosen}
    measures = {}
    misses: dict[str, str | None] = {}
    for index in range(rounds):
        order = list(chosen)[:: -1 if index % 2 else 1]
        runs = {name: chosen[name].run(texts) for name in order}
        for name, run in runs.items():
            reference, precision = expected or runs[REFERENCE].results, chosen[name].precision
            measures[name], miss = accuracy.judge(name, run.results, reference, precision)
            misses[name] = misses.get(name) or miss
            seconds[name].append(run.seconds)
        log(f"round {index + 1}: " + ", ".join(f"{n} {s[-1]:.2f} s" for n, s in seconds.items()))
    return {
        name: {
            "settings": variant.settings,
            "precision": variant.precision,
            "seconds": seconds[name],
            "median_seconds": statistics.median(seconds[name]),
            "accuracy": measures[name],
            "missed_bound": misses[name],
        }
        for name, variant in chosen.items()
    }


def require_accuracy(contenders: dict[str, dict[str, Any]]) -> None:
    """Ends the benchmark if a bound was missed, unless by a rival in bf16 or int8."""
    for name, entry in contenders.items():
        if entry["missed_bound"] and (name.startswith("stoker") or entry["precision"] == "fp32"):
            raise SystemExit(entry["missed_bound"])
