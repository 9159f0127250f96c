"""The experiment that finds a cluster's fastest settings for a DataFrame."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from pyspark.sql import DataFrame

from stoker import _native, _options
from stoker._cluster.shards import require_counts
from stoker._keywords import LoadOptions, PathName
from stoker._model import Model, NamedModels
from stoker._tuning import Findings
from stoker.errors import UsageError
from stoker.spark._predict import predict
from stoker.spark._trials import Choice, Timing, TrialRunner, spark_settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

# In a shorter trial, Spark's own work of starting a job outweighs the settings.
_MIN_RELIABLE_SECONDS = 3
_MOST_ROUNDS = 6


@dataclass(frozen=True)
class _SearchResult:
    given: Choice
    leader: Choice
    gain: dict[str, float] | None  # None unless new rounds proved one.
    trials: list[tuple[Choice, Timing]]
    untried: int


def tune(
    df: DataFrame,
    model: PathName | NamedModels | Model | None = None,
    *,
    budget: float | str = 600,
    rows: int | None = None,
    partitions: int | Literal["auto"] | None = "auto",
    tasks_per_gpu: int | None = None,
    ship: bool = True,
    config: PathName | None = None,
    **options: Unpack[LoadOptions],
) -> Findings:
    """Times `predict` on a sample of `df`, for tasks per GPU, partitions and Arrow batch sizes.

    The arguments are those of `predict`, which give the settings to beat, and these:

    - `budget`: about the most seconds to spend.
    - `rows`: about how many are in the sample; 5,000 for each task slot.

    The result's "settings" are keywords of `predict`, "spark" is configuration, and "coalesce" is a
    count to call that with first, or None. Nothing is written, and the session's configuration is
    left as it was.

    Raises what `predict` does, and Spark's own error if the job fails with the settings given.
    """
    start = time.monotonic()
    seconds = _native.budget_seconds({"budget": _options.texts_of("budget", budget)})
    require_counts(rows=rows)
    if hasattr(df, "mapInArrow") and df.isStreaming:
        raise UsageError("a stream cannot be timed; give `tune` some of its rows as a batch")
    options["reuse"] = False  # Or the trials with the fewest tasks would compute the fewest rows.
    predictor = functools.partial(predict, model=model, ship=ship, config=config, **options)
    predictor(df, partitions=partitions, tasks_per_gpu=tasks_per_gpu)  # Raises for any mistake.

    runner = TrialRunner(df, predictor, rows)
    given = Choice(tasks_per_gpu, partitions)
    runner.time(given)  # The JVM compiles and the caches fill, which would flatter later trials.
    steps = (runner.other_gpu_shares, runner.other_partitions, runner.other_batch_sizes)
    result = _search(given, steps, runner.time_or_fail, lambda: time.monotonic() - start, seconds)
    best = result.leader if result.gain else given

    found = {
        "summary": _summary(result),
        **_as_settings(best),
        "gain": result.gain,
        "input_rows": runner.input_rows,
        "sample_rows": runner.sample_rows,
        "seconds": time.monotonic() - start,
        "trials": [_trial(choice, timing) for choice, timing in result.trials],
        "notes": runner.notes + _notes(result),
    }
    lines = [found["summary"], "", *_table(result, best), *([""] if found["notes"] else [])]
    return Findings(found, "\n".join(lines + [f"Note: {note}" for note in found["notes"]]))


def _search(
    given: Choice,
    steps: Iterable[Callable[[Choice], Iterable[Choice]]],
    measure: Callable[[Choice], Timing],
    clock: Callable[[], float],
    budget: float,
) -> _SearchResult:
    trials: list[tuple[Choice, Timing]] = []

    def record(choice: Choice) -> Timing:
        trials.append((choice, measure(choice)))
        return trials[-1][1]

    proposed, leader, proven = _native.search(given, steps, record, clock, budget, _MOST_ROUNDS)
    gain = dict(zip(("factor", "least", "most", "rounds"), proven, strict=True)) if proven else None
    return _SearchResult(given, leader, gain, trials, len(proposed) - len(dict(trials)))


def _as_settings(choice: Choice) -> dict[str, Any]:
    keywords = {"tasks_per_gpu": choice.tasks_per_gpu, "partitions": choice.partitions}
    return {"settings": keywords, "coalesce": choice.coalesce, "spark": spark_settings(choice)}


def _trial(choice: Choice, timing: Timing) -> dict[str, Any]:
    return {**_as_settings(choice), **asdict(timing), "rows_per_second": timing.rate}


def _changes(choice: Choice, given: Choice) -> str:
    before = _as_settings(given)["settings"]
    keywords = _as_settings(choice)["settings"]
    words = [f"{name}={value!r}" for name, value in keywords.items() if value != before[name]]
    words += [f"coalesce({choice.coalesce})"] if choice.coalesce else []
    words += [f"{key}={value}" for key, value in spark_settings(choice).items()]
    return ", ".join(words) or "as given"


def _summary(result: _SearchResult) -> str:
    changes = _changes(result.leader, result.given)
    if gain := result.gain:
        spread = f"{gain['least']:.2f} to {gain['most']:.2f} over {gain['rounds']} rounds"
        return f"{gain['factor']:.2f} times as fast ({spread}) with {changes}."
    if result.leader != result.given:
        return f"Keep the settings given: new rounds proved no gain from the leader, {changes}."
    return "Keep the settings given: none that was tried ran clearly faster."


def _notes(result: _SearchResult) -> list[str]:
    notes = []
    if result.untried:
        notes.append(
            f"there was no time for {result.untried} of the trials; raise `budget` or lower `rows`"
        )
    if max(timing.seconds for _, timing in result.trials) < _MIN_RELIABLE_SECONDS:
        notes.append("the trials were so short that they mostly timed Spark itself; raise `rows`")
    return notes


def _table(result: _SearchResult, best: Choice) -> list[str]:
    """A line for each choice, with the medians of its trials."""
    lines = [f"  {'seconds':>8}{'rows/s':>11}{'runs':>6}  settings"]
    for choice in dict.fromkeys(choice for choice, _ in result.trials):
        timings = [timing for tried, timing in result.trials if tried == choice]
        label = f"{len(timings):>6}  {_changes(choice, result.given)}"
        if failure := next((timing.failure for timing in timings if timing.failure), None):
            lines.append(f"  {'failed':>8}{'':>11}{label}: {failure!r}")
        else:
            seconds = median(timing.seconds for timing in timings)
            rate = median(timing.rate for timing in timings)
            lines.append(f"{'*' if choice == best else ' '} {seconds:>8.2f}{rate:>11,.0f}{label}")
    return lines
