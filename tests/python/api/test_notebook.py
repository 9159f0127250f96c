"""The progress bar, as a notebook's front end receives it from a real kernel."""

import re
import threading
from dataclasses import dataclass, field

import pytest
from jupyter_client import KernelManager

import stoker
import stoker.spark
from stoker._cluster import progress

NAME = "<img src=x onerror=alert(1)>&"

SETUP = """
import itertools, os, signal, time
import stoker, stoker._notebook

# The rows of this function take 10 ms each at least, so that no machine ends a call before its bar.
def slow(text):
    time.sleep(0.01 * len(text))
    if "fail" in text:
        raise RuntimeError("on purpose")
    return {"length": [len(each) for each in text]}

model = stoker.wrap(lambda: slow, batch_size=4, lanes=1, max_records_per_batch=4, device="cpu")
texts = [str(row) for row in range(60)]
stoker._notebook.SECONDS_BETWEEN_UPDATES = 0.05
"""


@dataclass
class Cell:
    outputs: dict[str, list[str]] = field(default_factory=dict)
    """By display id, each HTML that the output has had."""

    printed: str = ""
    error: str | None = None

    @property
    def states(self):
        (states,) = self.outputs.values()
        return states


def text_of(markup):
    return re.search("<span>(.*)</span>", markup)[1]


def value_of(markup):
    found = re.search(r'<progress max="1" value="([\d.]+)"', markup)
    return found and float(found[1])


@pytest.fixture(scope="module")
def run_cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        manager = KernelManager(ip="127.0.0.1", connection_file=str(folder / "kernel.json"))
        manager.start_kernel(cwd=folder)
    client = manager.client()
    client.start_channels()

    def run(code, interrupts=False):
        """An update of an output that this cell has not made is a KeyError."""
        cell = Cell()

        def receive(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "display_data":
                assert content["transient"]["display_id"] not in cell.outputs
                cell.outputs[content["transient"]["display_id"]] = [content["data"]["text/html"]]
                if interrupts:
                    manager.interrupt_kernel()
            elif kind == "update_display_data":
                cell.outputs[content["transient"]["display_id"]].append(
                    content["data"]["text/html"]
                )
            elif kind == "stream":
                cell.printed += content["text"]
            elif kind == "error":
                cell.error = content["ename"]

        client.execute_interactive(code, output_hook=receive, stop_on_error=False, timeout=300)
        return cell

    try:
        client.wait_for_ready(timeout=300)
        assert run(SETUP).error is None
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    "call",
    [
        "model.predict(texts);",
        "for batch in model.stream(texts): pass",
        "open('in.csv', 'w').write('\\n'.join(['text', *(f'row {t}' for t in texts)]))\n"
        "model.run('in.csv', 'out.parquet');",
    ],
)
def test_one_bar_fills_in_place_and_stays(run_cell, call):
    cell = run_cell(call)
    assert (cell.error, "\r" in cell.printed) == (None, False)
    values = [value_of(state) for state in cell.states]
    assert values == sorted(values)
    assert values[0] < values[-1] == 1
    assert re.fullmatch(r"Done: 60 rows in [\d.]+ s \([\d.]+ rows/s\)", text_of(cell.states[-1]))
    for state in cell.states[:-1]:
        share, rows = re.match(r"(\d+)%  (\d+) rows?  [\d.]+ rows/s", text_of(state)).groups()
        assert int(share) == pytest.approx(100 * int(rows) / 60, abs=5)
        assert text_of(state).endswith(" left") == (rows != "0")


def test_a_source_of_unknown_length_has_no_share(run_cell):
    *running, last = run_cell("model.predict(iter([texts]));").states
    assert all("<progress" in state and "%" not in text_of(state) for state in running)
    assert {value_of(state) for state in running} == {None}
    assert text_of(last).startswith("Done: 60 rows")


@pytest.mark.parametrize("call", ["model.predict({});", "list(model.stream({}));"])
def test_a_failure_or_an_interrupt_is_not_shown_as_done(run_cell, call):
    failed = run_cell(call.format("[*texts, 'fail'], max_errors=0"))
    assert failed.error
    assert re.match(r"Failed at \d\d?%: ", text_of(failed.states[-1]))

    interrupted = run_cell(call.format("itertools.repeat(texts)"), interrupts=True)
    assert interrupted.error == "KeyboardInterrupt"
    assert text_of(interrupted.states[-1]).startswith("Interrupted: ")
    assert "<progress" not in interrupted.states[-1]


def test_a_stream_that_is_left_says_so_and_goes_on_in_the_cell_that_reads_it(run_cell):
    first = run_cell(
        "reader = model.stream(texts * 2)\nfor _ in range(8): reader.read_next_batch()"
    )
    assert re.match(r"Paused at \d\d?%: ", text_of(first.states[-1]))
    assert text_of(run_cell("reader.read_all();").states[-1]).startswith("Done: 120 rows")

    dropped = run_cell("list(itertools.islice(model.stream(texts * 9), 8));")
    assert re.match(r"Stopped at \d\d?%: ", text_of(dropped.states[-1]))


def test_quiet_calls_show_nothing_and_a_loop_of_calls_one_bar(run_cell):
    assert run_cell("model.predict(texts[:20], quiet=True);") == Cell()
    states = run_cell("for _ in range(3): model.predict(texts[:20])").states
    assert sum(text_of(state).startswith("Done: 20 rows") for state in states) == 3


def test_a_models_name_stays_text(run_cell, tiny_model, tmp_path):
    (tmp_path / NAME).symlink_to(tiny_model)
    cell = run_cell(
        f"named = stoker.load({str(tmp_path / NAME)!r}, device='cpu')\n"
        "named.predict(time.sleep(0.1) or ['a'] for _ in range(3));"
    )
    assert "&lt;img src=x onerror=alert(1)&gt;&amp;" in cell.states[-1]
    assert not any("<img" in state for state in cell.states)


def test_a_clusters_bar_lands_in_its_cell_while_the_caller_waits(
    run_cell, tiny_model, sample_posts
):
    cell = run_cell(f"""
from stoker._cluster import assignment, shards
class OneByOne:
    slots = staticmethod(lambda: 1)
    gpus = staticmethod(lambda: None)
    accumulator = staticmethod(lambda receiver: None)
    def map(self, function, count, is_probe=False):
        for index in range(count):
            time.sleep(0.2)
            yield function(index, assignment.DeviceAssignment("a", 1, gpus=None))
stoker._cluster.progress.SECONDS_BETWEEN_UPDATES = 0.05
job = dict(input={str(sample_posts)!r}, output="shards/", column="text", device="cpu")
shards.run(lambda _: OneByOne(), {str(tiny_model)!r}, None, job, False, 2);
""")
    assert cell.error is None
    assert text_of(cell.states[0]).startswith("0 of 2 shards")
    assert any(text_of(state).startswith("50%  1 of 2 shards") for state in cell.states)
    assert text_of(cell.states[-1]).startswith("Done: 203 rows")


def test_the_time_left_of_a_cluster_goes_by_waves_of_shards():
    shard = {"rows": 1000, "failed_rows": 0, "images": 0, "images_per_second": None, "ended_at": 10}
    # Eight such shards, four at a time, take 20 s for 8,000 rows.
    for ended, share in [(1, 12), (4, 50)]:
        assert progress.shard_progress([shard] * ended, 8, 4, 12).line == (
            f"{share}%  {ended} of 8 shards  {ended},000 rows  about 400 rows/s  8.0 s left"
        )


def test_sparks_shards_reach_the_bar_apart_from_the_results(
    spark, tiny_model, sample_posts, tmp_path, monkeypatch
):
    heard = set()

    def add(bar, ended):
        if threading.current_thread() is not threading.main_thread():
            heard.update(stats["settings"]["shard"] for stats in ended)
        return bar

    monkeypatch.setattr(progress, "is_notebook", lambda: True)
    monkeypatch.setattr(progress.NotebookBar, "show", lambda *_: None)
    monkeypatch.setattr(progress.ShardBar, "__iadd__", add)
    options = {"column": "text", "device": "cpu", "shards": 2}
    assert stoker.spark.run(spark, tiny_model, sample_posts, tmp_path / "out", **options)[
        "complete"
    ]
    assert heard == {"0/2", "1/2"}
