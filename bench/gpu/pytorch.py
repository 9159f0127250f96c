"""What PyTorch gives: the reference, the GPU's two ceilings, and the rates to compare with."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.gpu import correctness, tables
from bench.gpu.bert import Bert
from bench.gpu.context import Context
from bench.gpu.network import Network, Tensor
from bench.gpu.qwen import Qwen
from bench.gpu.sizes import LONG_ROWS, POSTS
from bench.gpu.tables import Row
from bench.harness.workload import Array

REFERENCE_BATCH_TOKENS = 1024
NETWORKS: dict[str, type[Network]] = {"bert": Bert, "qwen3": Qwen}


class SortedBatches:
    """Rows sorted by length, in padded batches of up to `batch_tokens`, ready in pinned memory."""

    def __init__(self, model: Network, rows: list[Row], batch_tokens: int) -> None:
        self._model, self._device = model, next(model.parameters()).device
        self._order = np.argsort([-len(row.ids) for row in rows], kind="stable")
        self.tokens, self.batch_tokens = sum(len(row.ids) for row in rows), batch_tokens
        on_gpu = self._device.type == "cuda"
        self._results = torch.empty(len(rows), model.shape.width, pin_memory=on_gpu)
        self._batches: list[tuple[Tensor, bool, Tensor]] = []
        ids, first = [rows[index].ids for index in self._order], 0
        while first < len(ids):
            longest = len(ids[first])
            some = ids[first : first + max(1, batch_tokens // longest)]
            padded = torch.from_numpy(np.array([row + [-1] * (longest - len(row)) for row in some]))
            pinned = padded.pin_memory() if on_gpu else padded
            results = self._results[first : first + len(some)]
            self._batches.append((pinned, len(some[-1]) < longest, results))
            first += len(some)

    def padding_share(self) -> float:
        return 1 - self.tokens / sum(int(padded.numel()) for padded, _, _ in self._batches)

    def run(self) -> None:
        """Queues every batch's transfer, its pass and the return of its embeddings."""
        with torch.inference_mode():
            for padded, has_padding, results in self._batches:
                ids = padded.to(self._device, non_blocking=True)
                pooled = self._model(ids.clamp(min=0), ids >= 0 if has_padding else None)
                results.copy_(pooled, non_blocking=True)

    def embeddings(self) -> Array:
        self.run()
        _synchronize()
        return self._results.numpy()[self._order.argsort()]


@contextlib.contextmanager
def exact_arithmetic() -> Iterator[None]:
    """No TF32, which cuDNN and the fused attention would use, and no time spent compiling."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.enabled = False
    with sdpa_kernel(SDPBackend.MATH), torch.jit.optimized_execution(False):
        yield


def reference(context: Context) -> None:
    """On the CPU, so that it does not depend on the GPU, unless that would take too long."""
    context.record("notes", "PyTorch", torch.__version__)
    rows = tables.checked_rows(context.sizes)
    distinct = {row.text: row for row in rows}
    for model in context.models:
        on_gpu = context.sizes.shapes[model].is_decoder and torch.cuda.is_available()
        network = _load(
            context, model, context.framework_device if on_gpu else "cpu", torch.float32
        )
        batches = SortedBatches(network, [*distinct.values()], REFERENCE_BATCH_TOKENS)
        with exact_arithmetic():
            values = batches.embeddings()
        correctness.require_variety(values)
        by_text = dict(zip(distinct, values, strict=True))
        np.save(correctness.reference_file(context, model), [by_text[row.text] for row in rows])


def ceilings_and_rates(context: Context) -> None:
    dtype = torch.float32 if context.rehearsal else torch.float16
    with context.attempt("ceilings"):
        _ceilings(context, dtype)
    for model in context.models:
        peer = _load(context, model, context.framework_device, dtype)
        for kind in (POSTS, LONG_ROWS):
            # cuDNN's attention compiles anew for each shape, and posts come in dozens.
            torch.backends.cuda.enable_cudnn_sdp(kind == LONG_ROWS)
            with context.attempt(f"{model}, {kind}"):
                _time_peer(context, f"{model}, {kind}", peer, kind)
            if kind == POSTS and (file := correctness.reference_file(context, model)).exists():
                with context.attempt(model):
                    rows, size = tables.checked_rows(context.sizes), 8 * REFERENCE_BATCH_TOKENS
                    values = SortedBatches(peer, rows, size).embeddings()
                    correctness.judge(context, model, values, np.load(file), "16-bit")


def _load(context: Context, model: str, device: str, dtype: Any) -> Any:
    """The weights are converted on the device, which is quicker."""
    return NETWORKS[context.sizes.shapes[model].model_type](context, model).to(device).to(dtype)


def _ceilings(context: Context, dtype: Any) -> None:
    """On random values, since zeros draw less power and run faster."""
    side, seconds = context.sizes.matrix_side, context.sizes.run_seconds / 2
    left, right = torch.randn(2, side, side, device=context.framework_device, dtype=dtype)
    source, target = torch.randn(2, 8 * side * side, device=left.device, dtype=dtype)
    for name, amount, work in [
        ("flops", 2 * side**3, lambda: torch.nn.functional.linear(left, right)),
        ("bytes_per_second", 2 * source.nbytes, lambda: target.copy_(source)),
    ]:
        calls, elapsed = _repeat(work, seconds)
        context.record("ceilings", name, amount * calls / elapsed)


def _time_peer(context: Context, name: str, peer: Network, kind: str) -> None:
    """At the fastest of the batch sizes, on rows that are already tokenized and sorted."""

    def rate(batches: SortedBatches) -> float:
        calls, elapsed = _repeat(batches.run, 0)
        return batches.tokens * calls / elapsed

    sizes = context.sizes
    first = tables.repeated_rows(kind, sizes.first_tokens / 4)
    # The more posts are sorted together, the less padding they have. Long rows have none.
    seconds = sizes.run_seconds * (0.7 if kind == POSTS else 0.25)
    tokens = rate(SortedBatches(peer, first, sizes.peer_batch_tokens[0])) * seconds
    rows = tables.repeated_rows(kind, tokens)
    best = max((SortedBatches(peer, rows, size) for size in sizes.peer_batch_tokens), key=rate)
    context.record("notes", f"padding, {name}", f"{best.padding_share():.1%}")
    for _ in range(sizes.rounds):
        calls, elapsed = _repeat(best.run, 0.5 * sizes.run_seconds, warm_up=False)
        run = {"tokens": best.tokens * calls, "run_seconds": elapsed, "problems": []}
        context.record("runs", name, run | {"settings": {"batch_tokens": best.batch_tokens}})


def _repeat(work: Callable[[], Any], seconds: float, *, warm_up: bool = True) -> tuple[int, float]:
    """How many calls it took to fill `seconds`, and their time."""
    if warm_up:
        work()
        _synchronize()
    start, calls = time.perf_counter(), 0
    while calls == 0 or time.perf_counter() - start < seconds:
        # In growing groups, so that the GPU seldom idles while the host waits for it.
        for _ in range(1 + calls // 4):
            work()
            calls += 1
        _synchronize()
    return calls, time.perf_counter() - start


def _synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
