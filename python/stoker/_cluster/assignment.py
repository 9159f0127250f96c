"""From what the scheduler gave a task to the device that its model runs on."""

import errno
import functools
import itertools
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker import _native
from stoker._cluster.model_spec import ModelSpec
from stoker._external import driver
from stoker.errors import DeviceError


@dataclass(frozen=True)
class DeviceAssignment:
    """The cores and GPUs that Spark or Ray gave one task."""

    executor: str
    threads: int
    gpus: Sequence[str] | None
    """Positions among the visible GPUs, or UUIDs. None where the cluster schedules no GPUs."""

    gpu_share: float = 1
    gpu_labels: Sequence[str] = ()
    """What the scheduler calls those GPUs, if it has other names for them."""

    gpu_threads: int | None = None
    """In the place of `threads`, if the model runs on a GPU."""

    notes: Sequence[str] = ()
    """What the driver should warn of."""


def place(spec: ModelSpec, assignment: DeviceAssignment) -> tuple[dict[str, Any], str | None]:
    """The options that put the model on the task's device, and why a GPU is unused, if one is."""
    placement = {"threads": spec.values.get("threads", assignment.threads), "device": "cpu"}
    if spec.device == "cpu" or spec.values.get("trivial"):
        return placement, None

    gpus, why_none = _listing()
    why_none = why_none or "the NVIDIA driver sees no GPU"
    problems = [problem for _, problem in gpus]  # For each visible GPU, why it cannot be used.
    if not spec.has_native_model:
        # Asking the framework could initialize it before its memory is limited.
        problems = [None] * len(driver.gpu_memory())
    if assignment.gpus is None:
        usable = [ordinal for ordinal, problem in enumerate(problems) if problem is None]
        ordinals = [usable[_number_on_machine()[0] % len(usable)]] if usable else []
        obstacle = None if usable else next(iter(problems), why_none)
    elif assignment.gpus and problems:
        ordinals = [_ordinal_of(address, len(problems)) for address in assignment.gpus]
        obstacle = next(filter(None, (problems[ordinal] for ordinal in ordinals)), None)
    else:
        ordinals, obstacle = [], why_none if assignment.gpus else "the task was given no GPU"

    if obstacle is None:
        placement["device"] = "cuda:" + ",".join(map(str, ordinals))
        if assignment.gpu_threads and "threads" not in spec.values:
            placement["threads"] = assignment.gpu_threads
        if assignment.gpu_share < 1 and "gpu_memory_fraction" not in spec.values:
            placement["gpu_memory_fraction"] = assignment.gpu_share
        return placement, None
    if spec.device == "cuda":
        raise DeviceError(f"`device` cuda, on {socket.gethostname()}: {obstacle}")
    has_gpus = problems if assignment.gpus is None else assignment.gpus
    return placement, obstacle if has_gpus else None


def gpu_name(device: str) -> str:
    """Tells a machine's GPUs apart, which "cuda:0" does not where every process has its own."""
    ordinal, gpus = int(device.partition(":")[2]), _listing()[0]
    if ordinal < len(gpus):
        return gpus[ordinal][0]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[ordinal] if visible else str(ordinal)


def visible_gpu_count() -> int:
    return len(_listing()[0])


@functools.cache
def _listing() -> tuple[list[tuple[str, str | None]], str | None]:
    # Schedulers number GPUs as nvidia-smi does; CUDA would put the fastest first.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return _native.list_gpus()


def _ordinal_of(address: str, visible: int) -> int:
    if address.isdecimal() and int(address) < visible:
        return int(address)
    uuids = [uuid for uuid, _ in _listing()[0]]
    if address in uuids:
        return uuids.index(address)
    raise DeviceError(
        f"the task was assigned GPU {address!r}, but {socket.gethostname()} has {visible} visible; "
        "an address must be a UUID, or a position in CUDA_VISIBLE_DEVICES where that is set"
    )


@functools.cache
def _number_on_machine() -> tuple[int, socket.socket]:
    """The lowest number that no other living worker on this machine has, and the claim to it.

    The claim is a name in Linux's abstract namespace, which ends with its process. Nothing listens.
    """
    claim = socket.socket(socket.AF_UNIX)
    for number in itertools.count():
        try:
            claim.bind(f"\0stoker-worker-{number}")
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return number, claim
