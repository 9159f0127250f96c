"""Each module here is one rival engine, named by its file.

It defines `builds(workload) -> list[Build]`: every form of the model's encoder that is worth
trying. The benchmark keeps the fastest in each number format.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bench.harness.workload import Array, Workload


@dataclass(frozen=True)
class Build:
    number_format: Literal["fp32", "bf16", "int8"]
    description: str
    encode: Callable[[Array, Array], Array]
    """From int64 ids and mask, [rows, length], to float32 [rows, length, hidden]. It uses one
    core, and is called from one thread for each core at once."""


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]


def builds_of(name: str, workload: Workload) -> dict[str, list[Build]]:
    """By contender, such as `openvino bf16`."""
    contenders: dict[str, list[Build]] = {}
    for build in importlib.import_module(f"{__name__}.{name}").builds(workload):
        contenders.setdefault(f"{name} {build.number_format}", []).append(build)
    return contenders
