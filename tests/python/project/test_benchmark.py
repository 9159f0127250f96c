"""The parts of the benchmark whose mistakes would bend its figures without failing a run."""

import random
from pathlib import Path
from xml.etree import ElementTree

import pytest


@pytest.fixture(autouse=True)
def benchmark_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])


def contender(precision, seconds, missed=None):
    return {
        "precision": precision,
        "seconds": seconds,
        "median_seconds": sorted(seconds)[1],
        "missed_bound": missed,
    }


@pytest.fixture
def record():
    return {
        "model": "owner/<model>",
        "input": "data/a&b.csv",
        "cpu": "a CPU",
        "threads": 2,
        "tokens": 1200,
        "rounds": 3,
        "multiply_adds": 300,
        "fp32_peak": 100,
        "contenders": {
            "baseline": contender("fp32", [20, 20, 20]),
            "one fp32": contender("fp32", [6, 6, 6]),
            "one bf16": contender("16-bit", [3, 5, 4], "missed"),
            "stoker fp32": contender("fp32", [4, 4, 4]),
            "stoker": contender("16-bit", [2, 2, 2]),
        },
    }


def test_ratios_are_against_the_fastest_rival_even_out_of_bounds(record):
    from bench.harness.report import ratios

    assert [(r["contender"], r["rival"], r["ratio"], r["range"]) for r in ratios(record)] == [
        ("stoker", "one bf16", 2, [1.5, 2.5]),
        ("stoker", "baseline", 10, [10, 10]),
        ("stoker fp32", "one fp32", 1.5, [1.5, 1.5]),
        ("stoker fp32", None, 0.75, [0.75, 0.75]),
    ]


@pytest.mark.parametrize("name", ["stoker", "one fp32"])
def test_only_a_rival_in_a_narrow_format_may_miss_a_bound(record, name):
    from bench.harness.comparison import require_accuracy

    require_accuracy(record["contenders"])
    record["contenders"][name]["missed_bound"] = "too far off"
    with pytest.raises(SystemExit, match="too far off"):
        require_accuracy(record["contenders"])


def test_the_chart_draws_each_rate_to_scale(record):
    from bench.harness.chart import chart

    svg = ElementTree.fromstring(chart([record]))
    widths = {bar[0].text: float(bar.get("width")) for bar in svg.findall("{*}rect") if len(bar)}
    assert {name: widths["stoker"] / width for name, width in widths.items()} == pytest.approx(
        {"baseline": 10, "one fp32": 3, "one bf16": 2, "stoker fp32": 2, "stoker": 1}, rel=0.01
    )
    assert {"<model>", "a&b.csv", "600", "300*"} <= set(svg.itertext())


def test_a_rival_gets_every_row_once_with_little_padding():
    from bench.harness.sorted_batches import cut

    chance = random.Random(0)
    lengths = [min(512, int(8 * chance.paretovariate(1))) for _ in range(500)]
    batches = cut(lengths, 512, 2)
    assert sorted(row for batch in batches for row in batch) == list(range(500))
    assert all(lengths[batch[0]] <= 1.25 * lengths[row] for batch in batches for row in batch)
    assert cut([32] * 64, 512, 2) == [list(range(at, at + 16)) for at in (0, 16, 32, 48)]


def test_lengthened_text_keeps_bringing_new_words():
    from bench.harness.longer_text import lengthened

    rows = lengthened(["the ferry", "The tram", "the ferry"], 6)
    assert [row.split()[0] for row in rows] == ["the", "The"] * 3
    assert len({row.split()[1] for row in rows}) == 6
