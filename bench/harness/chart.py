"""Draws the records of several runs as one SVG chart, and prints their ratios as one table."""

import argparse
import json
from html import escape
from pathlib import Path, PurePath
from typing import Any

from bench.harness import report

Record = dict[str, Any]

# A bar's label, and the contender it shows or the precisions whose fastest rival it shows.
BARS: list[tuple[str, str | set[str]]] = [
    ("the baseline", "baseline"),
    ("best rival, fp32", {"fp32"}),
    ("stoker, fp32", "stoker fp32"),
    ("best rival, bf16", {"16-bit"}),
    ("stoker, default", "stoker"),
    ("best rival, int8", {"int8"}),
    ("stoker, int8", "stoker int8"),
]
OURS, THEIRS, INK, FAINT_INK = "#d9480f", "#adb5bd", "#212529", "#5c636a"
MARGIN, LABELS, PANEL, LONGEST_BAR, LINE = 16, 108, 244, 176, 20  # Pixels.
HEADINGS = 44


def text(x: float, y: float, words: str, ink: str = INK, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{ink}" {extra}>{escape(words)}</text>'


def panel(record: Record, left: int, top: int, fastest: float) -> list[str]:
    """One input's bars, on a scale that ends at `fastest` tokens a second."""
    shapes = [text(left, top + HEADINGS - 8, PurePath(record["input"]).name, FAINT_INK)]
    for line, (_, shown) in enumerate(BARS):
        name = shown if isinstance(shown, str) else report.fastest_rival(record, shown)
        if name is None or name not in record["contenders"]:
            continue
        entry, y = record["contenders"][name], top + HEADINGS + line * LINE
        rate = record["tokens"] / entry["median_seconds"]
        length = LONGEST_BAR * rate / fastest
        colour = OURS if name.startswith("stoker") else THEIRS
        shapes += [
            f'<rect x="{left}" y="{y}" width="{length:.1f}" height="{LINE - 5}" fill="{colour}">'
            f"<title>{escape(name)}</title></rect>",
            text(left + length + 5, y + 12, f"{rate:,.0f}{'*' if entry['missed_bound'] else ''}"),
        ]
    return shapes


def chart(records: list[Record]) -> str:
    """A row of panels for each model, which share a scale, and a panel for each input."""
    models: dict[str, list[Record]] = {}
    for record in records:
        models.setdefault(PurePath(record["model"]).name, []).append(record)
    shapes, top = [], MARGIN
    for model, runs in models.items():
        shapes.append(text(MARGIN, top + 12, model, extra='font-size="14" font-weight="bold"'))
        for line, (label, _) in enumerate(BARS):
            shapes.append(text(MARGIN, top + HEADINGS + line * LINE + 12, label))
        fastest = max(
            run["tokens"] / entry["median_seconds"]
            for run in runs
            for entry in run["contenders"].values()
        )
        for column, run in enumerate(runs):
            shapes += panel(run, MARGIN + LABELS + column * PANEL, top, fastest)
        top += HEADINGS + len(BARS) * LINE + MARGIN
    caption = f"Tokens a second on {records[0]['threads']} cores of {records[0]['cpu']}."
    shapes.append(text(MARGIN, top + 6, caption, FAINT_INK))
    shapes.append(text(MARGIN, top + 22, "* Outside the accuracy bound of its kind.", FAINT_INK))
    width = 2 * MARGIN + LABELS + PANEL * max(2, *map(len, models.values()))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top + 36}" '
            f'viewBox="0 0 {width} {top + 36}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.harness.chart", description=__doc__)
    parser.add_argument("records", nargs="+", type=Path, help="JSON files of `make bench`")
    parser.add_argument("--output", type=Path, default=Path("build/bench/chart.svg"))
    options = parser.parse_args()
    records = [json.loads(path.read_text()) for path in options.records]
    if len({(record["cpu"], record["threads"]) for record in records}) > 1:
        raise SystemExit("these runs were not all made on the same cores")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(chart(records))
    print("\n".join(report.ratio_table(records)))


if __name__ == "__main__":
    main()
