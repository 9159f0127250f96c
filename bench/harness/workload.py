"""What every contender is given, and what it must give back."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

Array: TypeAlias = Any  # A numpy array.
Task = Literal["embed", "classify"]
PrecisionClass = Literal["fp32", "16-bit", "int8"]


@dataclass(frozen=True)
class Workload:
    model: str  # A folder.
    task: Task
    threads: int
    cache: Path  # For the rivals' converted models.


@dataclass(frozen=True)
class Results:
    """One entry a row, in input order."""

    values: Array  # Embeddings, [rows, width]; or the confidence of each label, [rows].
    labels: list[str] | None = None


@dataclass(frozen=True)
class Timed:
    results: Results
    seconds: float  # Tokenizing included, loading the model excluded.


@dataclass(frozen=True)
class Variant:
    """One way to configure a contender, with its model already loaded."""

    settings: str
    precision: PrecisionClass
    run: Callable[[list[str]], Timed]


def timed(predict: Callable[[list[str]], Results]) -> Callable[[list[str]], Timed]:
    def run(texts: list[str]) -> Timed:
        start = time.perf_counter()
        results = predict(texts)
        return Timed(results, time.perf_counter() - start)

    return run
