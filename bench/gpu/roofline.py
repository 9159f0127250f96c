"""The least time that each kernel of a profile could take, by the GPU's measured ceilings."""

import re
from typing import Any, NamedTuple

VALUE_BYTES = 2
GEMM = re.compile(r"gemm_fp16_(\d+)x(\d+)(_bias|_bias_gelu|_residual)?")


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
    """The operations and the bytes of all the launches, if each operand is moved once."""
    work, everything = profile["work"], profile["kernels"]
    layers, width, inner_width = (work["shape"][key] for key in ("layers", "width", "inner_width"))
    passes = sum(entry["launches"] for entry in everything if entry["name"].startswith("embed_"))
    if passes == 0 or not re.search(r"_fp16(_|$)", name):
        return None
    if name.startswith("attend_"):
        # Two matmuls for each pair of tokens; queries, keys and values in, and the context out.
        operations = 4 * width * work["squared_lengths"]
        return layers * operations, layers * 4 * width * work["tokens"] * VALUE_BYTES

    tokens = work["tokens"] * launches / passes
    if gemm := GEMM.fullmatch(name):
        inputs, outputs = int(gemm[1]), int(gemm[2])
        moved = tokens * (inputs + outputs * (2 if gemm[3] == "_residual" else 1))
        return 2 * tokens * inputs * outputs, (moved + launches * inputs * outputs) * VALUE_BYTES

    gemm_adds = any(entry["name"].endswith("_residual") for entry in everything)
    values_per_token = {
        "embed_norm": 2 * width,  # The tables of positions and types stay in the cache.
        "add_norm": (2 if gemm_adds else 3) * width,
        "gelu": 2 * inner_width,
        "pool": width + 2 * width * work["rows"] / work["tokens"],  # It writes fp32.
    }.get(name.removesuffix("_fp16").removesuffix("_plain"))
    return (0, tokens * values_per_token * VALUE_BYTES) if values_per_token else None
