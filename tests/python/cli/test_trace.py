"""--trace, held to the Trace Event Format and to the same run's --stats."""

import itertools
import json
from collections import defaultdict

import pytest

# The members that the format requires of each kind of event, beside name, ph, pid, tid and ts.
REQUIRED = {"X": {"dur"}, "C": {"args"}, "M": {"args"}, "i": {"s"}}


@pytest.fixture(scope="module")
def traced(loaded_model, sample_posts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    path = folder / "trace.json"
    stats = loaded_model.run(input=sample_posts, column="text", output=folder / "out", trace=path)
    return json.loads(path.read_text(), parse_constant=pytest.fail)["traceEvents"], stats


def test_every_event_is_as_the_format_defines_it(traced):
    events, _ = traced
    assert {event["ph"] for event in events} == {"X", "C", "M"}
    for event in events:
        assert {"name", "pid", "tid", "ts"} | REQUIRED[event["ph"]] <= event.keys()
        assert all(type(event.get(key, 0)) is int for key in ("pid", "tid", "ts", "dur"))
        if event["ph"] == "C":
            assert all(value >= 0 for value in event["args"].values())


def test_spans_lie_on_named_threads_and_never_overlap(traced):
    events, _ = traced
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    threads = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[names[event["tid"]]].append(event)
    for name, spans in threads.items():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))
        assert {span["name"] in ("pack", "model") for span in spans} == {name.startswith("lane")}


def test_the_spans_add_up_to_the_stats(traced):
    events, stats = traced
    for stage, times in stats["stages"].items():
        for name, key in [(stage, "busy_seconds"), (f"{stage}: storage", "storage_seconds")]:
            durations = [event["dur"] for event in events if event["name"] == name]
            assert sum(durations) == pytest.approx(times[key] * 1e6, abs=len(durations))
    batches = [event["args"] for event in events if event["name"] == "model"]
    assert len(batches) == stats["model_batches"]
    assert sum(batch["tokens"] for batch in batches) == stats["tokens"]
    assert sum(batch["sequences"] for batch in batches) == stats["rows"] - stats["null_rows"]
