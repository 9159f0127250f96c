"""The conditions of a run."""

import re
from importlib import metadata
from pathlib import Path
from typing import Any


def cpu_field(name: str) -> str:
    found = re.search(rf"^{name}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def cpu_has(*any_of: str) -> bool:
    return not set(any_of).isdisjoint(cpu_field("flags").split())


def has_bf16() -> bool:
    return cpu_has("avx512_bf16", "amx_bf16")


def has_vnni() -> bool:
    """Without it, the rivals' int8 matmuls saturate unless their weights keep to 7 bits."""
    return cpu_has("avx512_vnni", "avx_vnni")


def describe(*packages: str) -> dict[str, Any]:
    # A virtual machine's CPU often has no more of a name than "AMD EPYC".
    generation = f"family {cpu_field('cpu family')}, model {cpu_field('model')}"
    return {
        "cpu": f"{cpu_field('model name')} ({generation})",
        "versions": {name: metadata.version(name) for name in packages},
    }
