"""Stand-ins for the GPU parts of the driver and of the frameworks that run users' own models."""

import contextlib
import os
import sys

GPU_BYTES = 16 << 30


def pretend_gpus(monkeypatch, count=1, status=0):
    """The driver has that many. What stoker then puts in the environment ends with the test."""
    monkeypatch.setattr("stoker._external.driver.status", lambda: status)
    monkeypatch.setattr("stoker._external.driver.gpu_memory", lambda: [GPU_BYTES] * count)
    monkeypatch.setattr(os, "environ", dict(os.environ))


def hide_frameworks(monkeypatch):
    """Those that other tests have imported."""
    for name in ("torch", "tensorflow", "jax", "keras", "onnxruntime"):
        monkeypatch.delitem(sys.modules, name, raising=False)


def pretend_torch_gpu(monkeypatch):
    """PyTorch has one GPU, whose work the CPU does. Gives a list of the limits and the moves."""
    import torch

    pretend_gpus(monkeypatch)
    events, autocast = [], torch.autocast
    for name, function in {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "is_current_stream_capturing": lambda: False,
        "synchronize": lambda device: None,
        "set_device": lambda device: None,
        "set_per_process_memory_fraction": lambda fraction, device: events.append(fraction),
        "Stream": lambda device: None,
        "stream": contextlib.nullcontext,
        "device": contextlib.nullcontext,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)

    class Pinned:
        def __init__(self, tensor):
            self.to = lambda device, non_blocking: tensor

    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: Pinned(tensor))
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, to: events.append(str(to)) or module)
    monkeypatch.setattr(torch, "autocast", lambda _, *args, **more: autocast("cpu", *args, **more))
    return events
