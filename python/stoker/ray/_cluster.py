"""The Ray cluster as a place to run tasks and ship models to."""

from __future__ import annotations

import functools
import math
import os
import socket
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from stoker._cluster import shards
from stoker._cluster.artifacts import Artifact
from stoker._cluster.assignment import DeviceAssignment
from stoker._cluster.model_spec import ModelSpec
from stoker._packages import require_version
from stoker.errors import DeviceError, InputError, OutputError, UsageError
from stoker.ray._compat import session_folder

T = TypeVar("T")

# More cores than this do not feed one GPU's share any faster.
_MOST_DERIVED_THREADS = 8

_shipped: dict[tuple[str, str, str], Any] = {}  # By the driver's node and job, and the artifact.


class RayCluster:
    """With what each task or actor asks for."""

    def __init__(self, device: str, num_gpus: float | None, num_cpus: float | None) -> None:
        for name, amount in (("num_gpus", num_gpus), ("num_cpus", num_cpus)):
            if amount is not None and not (isinstance(amount, int | float) and amount >= 0):
                raise UsageError(f"`{name}` takes a number from 0, not {amount!r}")
        require_version(ray, "2.20", "stoker.ray", UsageError)
        if not ray.is_initialized():
            ray.init()
        self.total = ray.cluster_resources()
        if num_gpus is None:
            num_gpus = int(device == "cuda" or (device == "auto" and "GPU" in self.total))
        if device == "cuda" and not num_gpus:
            raise UsageError("`device` cuda needs `num_gpus` above 0")
        # Beside a GPU, cores are left unreserved for the reading and the other operators.
        asked = {"num_gpus": num_gpus, "num_cpus": num_cpus or (0 if num_gpus else 1)}
        self.resources = {name: amount for name, amount in asked.items() if amount}

    def gpus(self) -> None:
        """The autoscaler and other jobs take GPUs away."""

    def accumulator(self, receiver: Any) -> None:
        """`map` gives each result as soon as its task ends."""

    def slots(self) -> int:
        kinds = {"num_gpus": "GPU", "num_cpus": "CPU"}
        fits = (self.total.get(kinds[name], 0) / n for name, n in self.resources.items())
        return max(math.floor(min(fits)), 1)

    def ship(self, spec: ModelSpec) -> ModelSpec:
        """Through the object store, from which a node fetches only what it finds that it lacks."""
        context = ray.get_runtime_context()
        archives = {}
        for artifact in spec.artifacts.values():
            key = (context.get_node_id(), context.get_job_id(), artifact.name)
            if key not in _shipped:
                with pa.memory_map(os.fspath(artifact.archive())) as file:
                    _shipped[key] = ray.put(file.read_buffer())
            archives[artifact.name] = _shipped[key]
        return replace(spec, fetch=functools.partial(_unpacked, archives))

    def check_workers(self, spec: ModelSpec) -> None:
        """Has another node, if there is one, import what the spec needs."""
        here = ray.get_runtime_context().get_node_id()
        others = [n["NodeID"] for n in ray.nodes() if n["Alive"] and n["NodeID"] != here]
        if others or spec.identity:
            place = on_node(others[0]) if others else {}
            task = ray.remote(num_cpus=0, **place)(lambda: spec.require_same_version())
            _result_of(task.remote())

    def map(self, task: shards.Task[T], count: int, is_probe: bool = False) -> Iterator[T]:
        # By Ray's default a worker with a GPU ends after each task, so the next can have another.
        options = {"num_cpus": 0, "retry_exceptions": [DeviceError, InputError, OutputError]}
        function = ray.remote(**options | self.resources)(
            lambda index: task(index, current_assignment())
        )
        pending = [function.remote(index) for index in range(count)]
        try:
            while pending:
                (done,), pending = ray.wait(pending)
                yield _result_of(done)
        finally:
            for unfinished in pending:
                ray.cancel(unfinished, force=True)


def on_node(node_id: str) -> dict[str, Any]:
    """The options that keep a task or an actor to that node."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def current_assignment() -> DeviceAssignment:
    context = ray.get_runtime_context()
    assigned = context.get_assigned_resources()
    gpus = context.get_accelerator_ids().get("GPU", [])
    threads = assigned.get("CPU", 0)
    if gpus and threads <= 1:  # Ray reserves one core for an actor that asks only for a GPU.
        node = next(n for n in ray.nodes() if n["NodeID"] == context.get_node_id())["Resources"]
        threads = min(node.get("CPU", 1) * assigned["GPU"] / node["GPU"], _MOST_DERIVED_THREADS)
    # Ray names GPUs as CUDA_VISIBLE_DEVICES does, and usually leaves only the assigned ones in it.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return DeviceAssignment(
        executor=f"{socket.gethostname()}:{os.getpid()}",
        threads=max(int(threads), 1),
        gpus=[str(visible.index(gpu)) if gpu in visible else gpu for gpu in gpus],
        gpu_share=assigned.get("GPU", 1),
        gpu_labels=gpus,
    )


def _result_of(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as failure:
        if error := shards.plain_error(failure, "Ray"):
            raise error from failure
        raise


def _unpacked(archives: dict[str, Any], artifact: Artifact) -> Path:
    parent = session_folder() / "stoker"
    return artifact.unpack_once(parent, lambda: pa.BufferReader(ray.get(archives[artifact.name])))
