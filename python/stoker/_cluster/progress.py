"""A notebook's progress bar for a job of shards, drawn on the driver from those that have ended."""

import contextvars
import threading
import time

from stoker import _native
from stoker._notebook import SECONDS_BETWEEN_UPDATES, NotebookBar, Progress, end_state, is_notebook
from stoker._reporting import Stats

_SUMMED = ("rows", "failed_rows", "images")


def shard_progress(ended: list[Stats], count: int, slots: int, seconds: float) -> Progress:
    """Of `count` shards, of which `slots` run at once, after that many seconds.

    Those that have ended come with the second at which they did, as `ended_at`.
    """
    totals: Stats = {name: sum(shard[name] for shard in ended) for name in _SUMMED}
    takes_images = any(shard["images_per_second"] is not None for shard in ended)
    totals["run_seconds"] = seconds
    totals["images_per_second"] = totals["images"] / seconds if takes_images else None
    shards = f"{len(ended):,} of {_native.count_of(count, 'shard')}"
    if not ended:
        return Progress(None, f"{shards}  {_native.duration_text(seconds)} so far", totals)

    # The shards under way have told nothing yet, so take them to run in waves that are all alike.
    waves, wave = -(-count // slots), -(-len(ended) // slots)
    expected_seconds = max(shard["ended_at"] for shard in ended) * waves / wave
    share = len(ended) / count
    rate = totals["rows"] / share / max(expected_seconds, seconds)
    unit = "image" if takes_images else "row"
    parts = [
        f"{int(100 * share)}%",
        shards,
        _native.count_of(totals["rows"], unit),
        f"about {_native.rate_figure(rate)} {unit}s/s",
    ]
    if expected_seconds > seconds:
        parts.append(f"{_native.duration_text(expected_seconds - seconds)} left")
    if totals["failed_rows"]:
        parts.append(f"{totals['failed_rows']:,} failed")
    return Progress(share, "  ".join(parts), totals)


class ShardBar:
    """A context, within which a thread draws the bar while the caller waits for Spark or Ray."""

    def __init__(self, title: str, quiet: bool, count: int, slots: int, resumed_rows: int) -> None:
        self.display = NotebookBar(title) if not quiet and is_notebook() else None
        self._count, self._slots, self._resumed_rows = count, max(slots, 1), resumed_rows
        self._started = time.monotonic()
        self._ended: dict[str, Stats] = {}  # By `shard`, so one that ran twice counts once.
        self._stop = threading.Event()
        # The kernel keeps the cell that an output belongs to in a context variable.
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._draw,), name="stoker-progress"
        )

    def __iadd__(self, ended: list[Stats]) -> "ShardBar":
        """As the receiver of a `Cluster.accumulator`."""
        for stats in ended:
            kept = {name: stats[name] for name in (*_SUMMED, "images_per_second")}
            self._ended.setdefault(stats["settings"]["shard"], kept | {"ended_at": self._seconds()})
        return self

    def __enter__(self) -> "ShardBar":
        if self.display:
            self._thread.start()
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        if self.display:
            self._stop.set()
            self._thread.join()
            self.display.end(end_state(failure))

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _draw(self) -> None:
        while self.display and not self._stop.wait(SECONDS_BETWEEN_UPDATES):
            self.display.show(self._read)

    def _read(self) -> Progress:
        ended = list(self._ended.copy().values())
        progress = shard_progress(ended, self._count, self._slots, self._seconds())
        progress.totals["resumed_rows"] = self._resumed_rows
        return progress
