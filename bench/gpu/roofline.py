"""The least time that each kernel of a profile could take, by the GPU's measured ceilings."""

import re
from typing import Any, NamedTuple

from bench.gpu.sizes import Shape

VALUE_BYTES = 2
GEMM = re.compile(r"gemm_fp16_(\d+)x(\d+)(_\w+)?")


class Kernel(NamedTuple):
    name: str
    launches: int
    seconds: float
    floor_seconds: float | None  # None without a formula, or without the ceilings.
    bound: str


def kernels(profile: dict[str, Any], ceilings: tuple[float, float] | None) -> list[Kernel]:
    """The slowest first. `ceilings` are operations and bytes a second.

    The attention kernels make one entry, since a profile does not say which rows each one took.
    """
    attention = [entry for entry in profile["kernels"] if entry["name"].startswith("attend_")]
    entries = [entry for entry in profile["kernels"] if entry not in attention]
    if attention:
        sums = {key: sum(entry[key] for entry in attention) for key in ("launches", "seconds")}
        entries.append({"name": " + ".join(entry["name"] for entry in attention), **sums})

    found = []
    for entry in entries:
        floor, bound = None, ""
        if ceilings and (work := _work(entry["name"], entry["launches"], profile)):
            floor, bound = max(
                (work[0] / ceilings[0], "compute"), (work[1] / ceilings[1], "memory")
            )
        found.append(Kernel(entry["name"], entry["launches"], entry["seconds"], floor, bound))
    return sorted(found, key=lambda kernel: -kernel.seconds)


def _work(name: str, launches: int, profile: dict[str, Any]) -> tuple[float, float] | None:
    """The operations and the bytes of all the launches, if each operand is moved once.

    A decoder's last layer computes keys and values for every token, and the rest for one a row.
    """
    work, everything = profile["work"], profile["kernels"]
    shape, rows, tokens = Shape(**work["shape"]), work["rows"], work["tokens"]
    width, inner, queries, keys = shape.width, shape.inner_width, shape.query_width, shape.key_width
    passes = sum(entry["launches"] for entry in everything if entry["name"].startswith("embed_"))
    if passes == 0 or not re.search(r"_fp16(_|$)", name):
        return None

    def tokens_of(count: float, in_last_layer: int) -> float:
        """The tokens that `count` launches a pass take, of which the last layer may have some."""
        # One launch for each of the other layers means that the last one took another kernel.
        short = min(count, in_last_layer) if shape.is_decoder and count != shape.layers - 1 else 0
        return float((count - short) * tokens + short * rows)

    if name.startswith(("attend_", "rope")):
        # Both read and write as much: the context is like the queries, and values like keys.
        moved = 2 * (queries * tokens_of(shape.layers, 1) + keys * shape.layers * tokens)
        pairs = shape.layers * work["squared_lengths"]
        if shape.is_decoder:
            pairs = (shape.layers - 1) * work["squared_lengths"] / 2 + tokens
        # Two matmuls for each pair of tokens.
        return 4 * queries * pairs if "attend_" in name else 0, moved * VALUE_BYTES

    if gemm := GEMM.fullmatch(name):
        inputs, outputs, epilogue = int(gemm[1]), int(gemm[2]), gemm[3] or ""
        for_one_token = [(width, queries), (queries, width), (width, 2 * inner), (inner, width)]
        taken = tokens_of(launches / passes, for_one_token.count((inputs, outputs)))
        share = 2 if "_residual" in epilogue else 0.5 if "_gated" in epilogue else 1
        moved = taken * (inputs + share * outputs) + launches * inputs * outputs
        return 2 * taken * inputs * outputs, moved * VALUE_BYTES

    gemm_adds = any(entry["name"].endswith("_residual") for entry in everything)
    # The 16-bit values that a token moves, where one in fp32 counts twice; and the launches in a
    # decoder's last layer.
    values, in_last_layer = {
        "embed_norm": (2 * width, 0),  # The tables of positions and types stay in the cache.
        "add_norm": ((2 if gemm_adds else 3) * width, 0),
        "residual_norm": (6 * width, 2),  # It reads and writes the residual in fp32.
        "gelu": (2 * inner, 0),
        "gate": (3 * inner, 1),
        "pool": (width + 2 * width * rows / tokens, 0),  # It writes fp32.
    }.get(re.sub(r"(_plain|_wide|_narrow)?_fp16$", "", name), (0, 0))
    taken = tokens_of(launches / passes, in_last_layer)
    return (0, taken * values * VALUE_BYTES) if values else None
