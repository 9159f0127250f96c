"""Streams, threads, closing, forks, Ctrl-C and the interpreter's exit."""

import itertools
import os
import pty
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
from api_support import (
    PATIENCE_SECONDS,
    assert_same_vectors,
    run_script,
    stoker,
    thread_names,
    wait_until,
)

TEXTS = [f"text number {row}" for row in range(300)]


def call_threads():
    feeders = [thread for thread in threading.enumerate() if thread.name == "stoker-feeder"]
    return len(feeders) + thread_names().count("stoker-run")


def test_results_come_while_the_source_waits(loaded_model):
    answered = threading.Semaphore(0)

    def conversation():
        for text in TEXTS[:3]:
            yield [text]
            assert answered.acquire(timeout=PATIENCE_SECONDS)

    texts = []
    for batch in loaded_model.stream(conversation()):
        texts += batch["text"].to_pylist()
        answered.release()
    assert texts == TEXTS[:3]


def test_an_unread_stream_holds_back_its_source_and_no_other_call(tiny_model):
    chunks = itertools.count()
    with stoker.load(tiny_model, threads=1, memory_limit="1MiB", trivial=True) as model:
        reader = model.stream(TEXTS for _ in chunks)
        for _ in range(50):  # Time enough for the stream to take as many turns.
            assert model.predict(TEXTS).num_rows == len(TEXTS)
        assert next(chunks) < 30  # The results of 27 take 1 MiB.
        assert reader.read_next_batch()["text"][0].as_py() == TEXTS[0]


@pytest.mark.parametrize("batches_read", [0, 2])
def test_a_dropped_stream_stops_its_threads_and_closes_its_source(loaded_model, batches_read):
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield TEXTS
        finally:
            closed.set()

    reader = loaded_model.stream(endless())
    for _ in range(batches_read):
        reader.read_next_batch()
    assert call_threads() > 0
    del reader
    assert closed.wait(PATIENCE_SECONDS)
    wait_until(lambda: call_threads() == 0)


@pytest.mark.parametrize("behind_a_reader", [False, True])
def test_a_sources_exception_follows_the_rows_before_it(loaded_model, behind_a_reader):
    batch = pa.record_batch([TEXTS], ["text"])

    def source():
        def failing():
            yield batch
            raise ZeroDivisionError("mine")

        wrap = pa.RecordBatchReader.from_batches
        return wrap(batch.schema, failing()) if behind_a_reader else failing()

    with pytest.raises(ZeroDivisionError, match="mine"):
        loaded_model.predict(source())
    reader, results = loaded_model.stream(source()), []
    with pytest.raises(ZeroDivisionError, match="mine") as raised:
        results.extend(reader)
    assert raised.traceback[-1].name == "failing"
    assert sum(map(len, results)) == len(TEXTS)
    with pytest.raises(stoker.Error, match="the stream failed"):
        reader.read_next_batch()


def test_predict_reads_its_source_on_the_calling_thread(loaded_model):
    cursor = sqlite3.connect(":memory:").execute("select 'a' union all select 'b'")
    assert loaded_model.predict([text] for (text,) in cursor)["text"].to_pylist() == ["a", "b"]
    cursor.connection.close()


def test_a_stream_feeds_another_of_the_same_model(tiny_model):
    with stoker.load(tiny_model, threads=1, precision="fp32") as model:
        results = model.stream(model.stream(TEXTS), prefix="again_", column="text").read_all()
    assert_same_vectors(stoker.to_numpy(results, "again_embedding"), stoker.to_numpy(results))


def test_threads_share_one_models_lanes(loaded_model):
    expected = stoker.to_numpy(loaded_model.predict(TEXTS))
    lanes = thread_names().count("stoker-lane")

    def check(first):
        assert_same_vectors(stoker.to_numpy(loaded_model.predict(TEXTS[first:])), expected[first:])
        assert thread_names().count("stoker-lane") <= lanes

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(0, 300, 10)))


def test_closing_stops_the_calls_and_the_threads(tiny_model):
    lanes = thread_names().count("stoker-lane")
    model = stoker.load(tiny_model, threads=2, device="cpu")
    reader = model.stream(itertools.repeat(TEXTS))
    begun = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        source = (begun.set() or TEXTS[:1] for _ in itertools.count())
        under_way = pool.submit(model.predict, source)
        assert begun.wait(PATIENCE_SECONDS)
        model.close()
    model.close()
    for call in [under_way.result, reader.read_all, lambda: model.predict(TEXTS)]:
        with pytest.raises(stoker.UsageError, match="the model is closed"):
            call()
    wait_until(lambda: thread_names().count("stoker-lane") <= lanes)


@pytest.mark.parametrize("call", ["predict", "stream"])
def test_closing_reaches_a_call_that_is_just_starting(tiny_model, call):
    model = stoker.load(tiny_model, threads=1, device="cpu")
    engine = model._predictor

    class ClosedOnStart:
        def __getattr__(self, name):
            return getattr(engine, name)

        def start(self, *arguments):
            run = engine.start(*arguments)
            model.close()
            return run

    model._predictor = ClosedOnStart()
    with pytest.raises(stoker.UsageError, match="the model is closed"):
        getattr(model, call)(TEXTS)
    wait_until(lambda: call_threads() == 0)


def test_predict_holds_back_a_source_that_is_quicker_than_the_model():
    scored = []

    def source():
        for read in range(2000):
            assert read - len(scored) < 200
            yield pa.table({"x": [read]})

    def score(x):
        time.sleep(0.0001)
        scored.extend(x)
        return x

    with stoker.wrap(lambda: score, batch_size=4, prefetch=2, threads=2) as model:
        assert model.predict(source())["output"].to_pylist() == list(range(2000))


def test_a_stream_may_be_collected_within_its_own_model():
    readers, dropped = [], threading.Event()

    def score(x):
        if readers:
            readers.clear()
            dropped.set()
        return x

    with stoker.wrap(lambda: score, returns="x2:int64", threads=1) as model:
        has_reader = threading.Event()

        def source():
            yield pa.table({"x": pa.array([], pa.int64())})
            has_reader.wait()
            yield from itertools.repeat(pa.table({"x": range(300)}))

        readers.append(model.stream(source()))
        has_reader.set()
        assert dropped.wait(PATIENCE_SECONDS)
        wait_until(lambda: call_threads() == 0)


def test_a_stream_outlives_the_name_of_its_model(tiny_model):
    assert stoker.load(tiny_model).stream(TEXTS).read_all().num_rows == len(TEXTS)


def test_closing_gives_the_memory_back(hub_model):
    def resident_mib():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
        )

    folder = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    model = stoker.load(folder, device="cpu", precision="fp32", threads=1)
    results = model.predict(["a text"])
    before = resident_mib()
    model.close()
    assert before - resident_mib() >= 40  # Its six layers have 10.6 million floats.
    assert len(results["embedding"][0]) == 384


def test_after_a_fork(tiny_model):
    script = """
        import itertools, os, pickle, sys, stoker
        model = stoker.load(sys.argv[1], device="cpu")
        expected = model.predict(["a"])
        reader = model.stream(itertools.repeat(["a"] * 100))
        if os.fork() == 0:
            for call in [lambda: model.predict(["a"]), reader.read_all]:
                try:
                    call()
                except stoker.UsageError as error:
                    print(error)
            assert pickle.loads(pickle.dumps(model)).predict(["a"]) == expected
            model.close()
            sys.exit(0)
        assert os.wait()[1] == 0
        assert model.predict(["a"]) == expected
    """
    assert run_script(script, tiny_model).stdout.count("cannot be used after a fork") == 2


def test_children_forked_during_a_call_inherit_no_lock(tiny_model):
    """Arrow takes one of libstdc++'s 16 locks for each field. On one core, the thread that forks
    interrupts the others at any point."""
    script = """
        import os, signal, sys, threading, time, pyarrow, stoker
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        model = stoker.load(sys.argv[1], device="cpu", trivial=True, max_records_per_batch=1)
        fields = {f"x{number}": 1 for number in range(100)}
        table = pyarrow.table({"text": ["a"] * 500, "nested": [[fields]] * 500})
        untouched = pyarrow.array([fields])
        ended = threading.Event()
        def predict():
            while not ended.is_set():
                model.predict(table)
        threading.Thread(target=predict).start()
        hung = 0
        for _ in range(1000):
            time.sleep(0.001)
            if os.fork() == 0:
                signal.alarm(10)
                for name in fields:
                    untouched.field(name)
                os._exit(0)
            if hung := os.wait()[1]:
                break
        ended.set()
        print(hung)
    """
    assert run_script(script, tiny_model).stdout == "0\n"


def test_exit_with_work_under_way(tiny_model):
    script = """
        import itertools, sys, threading, numpy, pyarrow, stoker
        model = stoker.load(sys.argv[1])
        def endless():  # Freeing a NumPy column takes the GIL.
            while True:
                yield pyarrow.table({"text": ["a b c"] * 500, "n": numpy.arange(500)})
        def stuck():
            yield ["a"]
            threading.Event().wait()
        def predict_for_ever(called):
            while True:
                model.predict(next(endless()), keep=[])
                called.set()
        readers = [model.stream(endless(), keep=[]), model.stream(stuck())]
        for reader in readers:
            reader.read_next_batch()
        called = threading.Event()
        threading.Thread(target=predict_for_ever, args=[called], daemon=True).start()
        called.wait()
    """
    assert run_script(script, tiny_model).stderr == ""


# None of these calls would end by itself within the test's time.
ENDLESS_CALLS = """
import itertools, os, signal, sys, threading, pyarrow, stoker
model = stoker.load(sys.argv[1], threads=1, device="cpu")
table = pyarrow.concat_tables([pyarrow.table({"text": ["word " * 30] * 10_000})] * 10_000)
def stuck():
    yield ["a"]
    threading.Event().wait()
os.mkfifo("pipe.jsonl")
writer = os.open("pipe.jsonl", os.O_RDWR)
def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
"""


def test_ctrl_c(tiny_model, tmp_path):
    script = """
for call in [
    lambda: model.predict(table),
    lambda: model.stream(stuck()).read_all(),
    lambda: stoker.run(sys.argv[1], "pipe.jsonl", "out.parquet"),
]:
    try:
        threading.Timer(0.3, interrupt).start()
        call()
    except KeyboardInterrupt:
        print("interrupted", model.predict(["a"]).num_rows)
"""
    result = run_script(ENDLESS_CALLS + script, tiny_model, cwd=tmp_path)
    assert result.stdout == "interrupted 1\n" * 3
    assert not (tmp_path / "out.parquet").exists()


def test_progress_shows_only_where_a_line_can_be_redrawn(tiny_model, tmp_path):
    script = """
import types
class Stderr:
    def __init__(self, descriptor):
        self.text, self.fileno, self.flush = "", lambda: descriptor, lambda: None
    def write(self, text):
        self.text += text
        if self.text == text:
            interrupt()
def shown(descriptor, seconds, **options):
    sys.stderr, timer = Stderr(descriptor), threading.Timer(seconds, interrupt)
    try:
        timer.start()
        model.predict(table, **options)
    except KeyboardInterrupt:
        timer.cancel()
    text, sys.stderr = sys.stderr.text, sys.__stderr__
    return text
terminal = int(sys.argv[2])
assert shown(writer, 0.9) == shown(terminal, 0.9, quiet=True) == ""
bars = [shown(terminal, 60)]
console = types.ModuleType("console")
sys.modules.update(dict.fromkeys(["ipykernel", "IPython", "spyder_kernels"], console))
console.get_ipython = lambda: types.SimpleNamespace(kernel=1)
bars.append(shown(writer, 60))
for bar in bars:
    assert bar.startswith("\\r[") and "rows/s" in bar and bar.endswith(" \\r"), repr(bar)
print(len(bars))
"""
    ends = pty.openpty()
    options = {"cwd": tmp_path, "pass_fds": ends, "env": {"TERM": "xterm"}}
    assert run_script(ENDLESS_CALLS + script, tiny_model, ends[1], **options).stdout == "2\n"
    for end in ends:
        os.close(end)
