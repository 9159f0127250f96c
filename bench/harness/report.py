"""A run's record as Markdown."""

import statistics
from pathlib import PurePath
from typing import Any

# One of ours, the name of what it is set against, and the precisions among which that is found.
COMPARISONS = [
    ("stoker", "the fastest rival in fp32 or bf16", {"fp32", "16-bit"}),
    ("stoker", "the baseline", None),
    ("stoker fp32", "the fastest rival in fp32", {"fp32"}),
    ("stoker int8", "the fastest rival in int8", {"int8"}),
]


def markdown(record: dict[str, Any]) -> str:
    rows = [["", "settings", "rows/s", "tokens/s", "spread", "agreement with fp32"]]
    for name, entry in record["contenders"].items():
        median = entry["median_seconds"]
        rows.append(
            [
                name,
                entry["settings"],
                f"{record['rows'] / median:,.0f}",
                f"{record['tokens'] / median:,.0f}",
                f"{(max(entry['seconds']) - min(entry['seconds'])) / median:.0%}",
                closeness(entry["accuracy"]) + (", out of bounds" if entry["missed_bound"] else ""),
            ]
        )
    return "\n".join(
        [
            f"{record['model']} on {record['input']}: "
            f"{record['rows']:,} rows, {record['tokens']:,} tokens",
            f"{record['cpu']}, {record['threads']} threads; medians of {record['rounds']} rounds",
            "",
            *table(rows),
            "",
            *ratio_table([record]),
            "",
            f"stoker's first row: {statistics.median(record['first_row_seconds']):.2f} s after "
            f"start; peak resident memory: {record['peak_memory_bytes'] / 2**20:.0f} MiB",
        ]
    )


def fastest_rival(record: dict[str, Any], precisions: set[str]) -> str | None:
    seconds = {
        name: entry["median_seconds"]
        for name, entry in record["contenders"].items()
        if not name.startswith("stoker") and entry["precision"] in precisions
    }
    return min(seconds, key=seconds.__getitem__, default=None)


def ratios(record: dict[str, Any]) -> list[dict[str, Any]]:
    """Our rate over another's, by the medians, and the lowest and highest of single rounds."""

    def ratio(ours: str, against: str, rival: str | None, theirs: list[float]) -> dict[str, Any]:
        mine = contenders[ours]["seconds"]
        rounds = [other / own for other, own in zip(theirs, mine, strict=True)]
        median = statistics.median(theirs) / statistics.median(mine)
        return {
            "contender": ours,
            "against": against,
            "rival": rival,
            "ratio": median,
            "range": [min(rounds), max(rounds)],
        }

    contenders, found = record["contenders"], []
    for ours, against, precisions in COMPARISONS:
        rival = fastest_rival(record, precisions) if precisions else "baseline"
        if rival and ours in contenders:
            found.append(ratio(ours, against, rival, contenders[rival]["seconds"]))
    if record["multiply_adds"]:
        at_peak = [record["multiply_adds"] / record["fp32_peak"]] * record["rounds"]
        found.append(ratio("stoker fp32", "the multiply-add peak", None, at_peak))
    return found


def ratio_table(records: list[dict[str, Any]]) -> list[str]:
    """A column for each record."""
    cells: dict[tuple[str, str], list[str]] = {}
    for column, record in enumerate(records):
        for entry in record["ratios"]:
            form = ".2f" if entry["rival"] else ".0%"
            low, high = entry["range"]
            row = cells.setdefault((entry["contender"], entry["against"]), [""] * len(records))
            row[column] = f"{entry['ratio']:{form}} ({low:{form}} to {high:{form}})"
    heading = ["", "against", *map(title, records)]
    return table([heading, *([*names, *row] for names, row in cells.items())])


def title(record: dict[str, Any]) -> str:
    return f"{PurePath(record['model']).name}, {PurePath(record['input']).name}"


def table(rows: list[list[str]]) -> list[str]:
    """The lines of a Markdown table whose first row is its heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled]


def closeness(measures: dict[str, float]) -> str:
    error = f"error {measures['largest_error']:.0e}"
    if "labels_kept" in measures:
        return f"{error}, labels {measures['labels_kept']:.2%}"
    mean, lowest = measures["mean_cosine"], measures["lowest_cosine"]
    return f"{error}, cosine {mean:.6f} (lowest {lowest:.6f})"
