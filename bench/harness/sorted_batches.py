"""How every rival is fed: all rows tokenized at once, sorted by length, one batch a core."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from bench.harness import torch_model
from bench.harness.workload import Array, PrecisionClass, Results, Variant, Workload, timed
from bench.rivals import Build

PRECISION_CLASSES: dict[str, PrecisionClass] = {"fp32": "fp32", "bf16": "16-bit", "int8": "int8"}
SHORTEST_SHARE = 0.8  # Of a batch's longest row; a shorter one starts the next batch.


def cut(lengths: list[int], tokens: int, lanes: int, *, pads: bool = True) -> list[list[int]]:
    """Row numbers, longest first, in batches of about `tokens` that divide evenly among lanes."""
    total = sum(lengths)
    shares = lanes * max(1, round(total / (tokens * lanes)))
    batches: list[list[int]] = []
    done, share = 0, -1
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        previous, share = share, math.floor((done + lengths[row] / 2) * shares / total)
        if share != previous or (pads and lengths[row] < SHORTEST_SHARE * lengths[batches[-1][0]]):
            batches.append([])
        batches[-1].append(row)
        done += lengths[row]
    return batches


def padded(rows: list[list[int]], pad: int) -> tuple[Array, Array]:
    """Ids and mask. The first row is the longest."""
    width = len(rows[0])
    ids = np.array([row + [pad] * (width - len(row)) for row in rows])
    return ids, (np.arange(width) < np.array([[len(row)] for row in rows])).astype(np.int64)


def variant(workload: Workload, build: Build, tokens: int) -> Variant:
    model = torch_model.load(workload.model, workload.task)

    def run_batch(rows: list[list[int]]) -> Any:
        ids, mask = padded(rows, model.tokenizer.pad_token_id)
        with torch.inference_mode():
            return model.head(torch.from_numpy(build.encode(ids, mask)), torch.from_numpy(mask))

    def predict(texts: list[str]) -> Results:
        ids = model.token_ids(texts)
        batches = cut([len(row) for row in ids], tokens, workload.threads)
        outputs = lanes(workload.threads).map(run_batch, ([ids[i] for i in b] for b in batches))
        order = torch.tensor([row for batch in batches for row in batch])
        return model.results(torch.cat(list(outputs))[order.argsort()])

    settings = f"{build.description}; {tokens} tokens a batch"
    return Variant(settings, PRECISION_CLASSES[build.number_format], timed(predict))


@functools.cache
def lanes(count: int) -> ThreadPoolExecutor:
    """Kept for the whole run, since the libraries keep their scratch memory for each thread."""

    def use_one_core() -> None:
        torch.get_num_threads()  # A thread's first use copies the count last set in any thread.
        torch.set_num_threads(1)

    return ThreadPoolExecutor(count, initializer=use_one_core)
