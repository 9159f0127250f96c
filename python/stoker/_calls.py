"""Drives the C++ core's run over rows in memory, for `predict` and for `stream`.

The C++ threads never run a source's code. Python feeds them and waits in short intervals, so
Ctrl-C, a source's exception and a source that blocks all behave as they do in any Python loop.
"""

import atexit
import contextvars
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from stoker import _native
from stoker._notebook import end_state
from stoker._reporting import OnStats, ProgressBar, stats_dict, warn_of_failures
from stoker._sources import Source
from stoker._streams import read_stream
from stoker._values import with_copies
from stoker.errors import Error

_WAIT_MILLISECONDS = 100
_SECONDS_FOR_FEEDERS_AT_EXIT = 1.0

_exiting = False
_open_calls: dict[int, "weakref.ref[Call]"] = {}  # Unlike a WeakSet, it can be copied atomically.


class Call:
    """One run. It stops when it is dropped, when its model is closed and when Python exits."""

    def __init__(
        self,
        model: _native.Predictor,
        options: _native.Options,
        source: Source,
        as_ready: bool,
        on_stats: OnStats | None,
        require_open: Callable[[], None],
        progress: ProgressBar,
    ) -> None:
        _leave_if_exiting()
        self.model: _native.Predictor | None = model
        self.feeder: threading.Thread | None = None
        self._on_stats = on_stats
        self._progress = progress
        self._run = run = model.start(options, source.schema, source.rows or 0, as_ready)
        self._borrowed = set(source.schema.names if source.is_borrowed else [])
        key, calls = id(run), _open_calls

        def stop() -> None:
            run.stop()
            progress.end("Stopped")

        def on_drop(_: object) -> None:
            del calls[key]
            if _native.is_native_thread():
                # The garbage collector has come by within a user's model, which `stop` waits for.
                threading.Thread(target=stop, name="stoker-stop", daemon=False).start()
            else:
                stop()

        calls[key] = weakref.ref(self, on_drop)
        # A `close` or an exit that came before the line above has not seen this call.
        try:
            require_open()
            _leave_if_exiting()
        except BaseException:
            run.stop()
            raise

    def stop(self) -> None:
        self._run.stop()
        self.model = None

    def _wait_for_results(self) -> None:
        self._progress.show(self._run.stats)
        while not self._run.wait_for_results(_WAIT_MILLISECONDS):
            self._progress.show(self._run.stats)

    def _take(self) -> pa.RecordBatchReader:
        try:
            return read_stream(self._run.take())
        except Error:
            _leave_if_exiting()
            raise

    def _report(self) -> None:
        stats = self._run.stats()
        warn_of_failures(stats)
        if on_stats := self._on_stats:
            self._on_stats = None
            try:
                on_stats(stats_dict(stats))
            except StopIteration as reason:  # The caller's loop would take it for its end.
                raise RuntimeError("`on_stats` raised StopIteration") from reason


class TableCall(Call):
    """Reads the source on the calling thread, while the C++ core works on what has been read."""

    def collect(self, source: Source) -> pa.Table:
        with self._progress:
            try:
                for table in source.tables:
                    # A source that is quicker than the model would otherwise pile up in memory.
                    while not self._run.wait_until_read(_WAIT_MILLISECONDS):
                        self._progress.show(self._run.stats)
                    if not self._run.feed(table):
                        break
                    self._progress.show(self._run.stats)
                self._run.end_input()
                self._wait_for_results()
                results = self._take().read_all()
            finally:
                self.stop()
        self._report()
        return with_copies(results, self._borrowed)


class StreamCall(Call):
    """Reads the source on a thread of its own, so that results come while the source waits."""

    def open(self, source: Source) -> pa.RecordBatchReader:
        self._ready: Iterator[pa.RecordBatch] = iter([])
        self._source_failures: list[BaseException] = []
        self._has_ended = False
        self._failure: str | None = None
        # The thread must not refer to this object, or a dropped stream would never stop.
        self.feeder = threading.Thread(
            target=contextvars.copy_context().run,
            args=(_feed, self._run, source.tables, self._source_failures),
            name="stoker-feeder",
            daemon=True,
        )
        self.feeder.start()
        schema = read_stream(self._run.no_results()).schema
        return pa.RecordBatchReader.from_batches(schema, self)

    def __iter__(self) -> "StreamCall":
        return self

    def __next__(self) -> pa.RecordBatch:
        # No exception is kept: its traceback would hold this object, and the model with it.
        if self._failure:
            raise Error(f"the stream failed: {self._failure}")
        try:
            batch = None if self._has_ended else self._next_batch()
        except BaseException as reason:
            self._failure, self._on_stats = repr(reason), None
            self.stop()
            self._progress.end(end_state(reason))
            raise
        if batch is None:
            self._has_ended = True
            self.stop()
            raise StopIteration
        return with_copies(batch, self._borrowed)

    def _next_batch(self) -> pa.RecordBatch | None:
        if (batch := next(self._ready, None)) is not None:
            return batch
        self._wait_for_results()
        self._ready = iter(list(self._take()))
        if (batch := next(self._ready, None)) is not None:
            return batch
        if self._source_failures:
            raise self._source_failures.pop()
        self._progress.end("Done")
        self._report()
        return None


def _feed(run: _native.Run, tables: Iterator[Any], failures: list[BaseException]) -> None:
    try:
        for table in tables:
            if not (run.feed(table) and run.wait_until_drained()):
                break
    except BaseException as failure:  # The reader raises it, after the results before it.
        failures.append(failure)
    run.end_input()


def stop_calls(model: _native.Predictor | None = None) -> list[Call]:
    """Stops the calls of one model, or of all, and gives them."""
    calls = [call for call in (ref() for ref in _open_calls.copy().values()) if call]
    calls = [call for call in calls if model is None or call.model is model]
    for call in calls:
        call.stop()
    return calls


def _leave_if_exiting() -> None:
    """Ends a daemon thread quietly, rather than let it compute while the process is torn down."""
    if _exiting and threading.current_thread() is not threading.main_thread():
        raise SystemExit


@atexit.register
def _stop_at_exit() -> None:
    global _exiting
    _exiting = True
    deadline = time.monotonic() + _SECONDS_FOR_FEEDERS_AT_EXIT
    for call in stop_calls():
        if call.feeder:
            call.feeder.join(max(deadline - time.monotonic(), 0))
