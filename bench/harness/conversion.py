"""Gives the model to the rivals' converters, and keeps what they make on disk."""

import contextlib
import copy
import hashlib
import inspect
import shutil
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from bench.harness import machine, torch_model
from bench.harness.workload import Workload


def converted(workload: Workload, package: str, convert: Callable[[Workload, Path], None]) -> Path:
    """The folder that `convert` fills; anew only if the model, CPU, package or code has changed."""
    files = sorted(path for path in Path(workload.model).resolve().rglob("*") if path.is_file())
    identity = (
        [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files],
        machine.has_vnni(),
        [metadata.version(name) for name in (package, "torch", "transformers")],
        [inspect.getsource(code) for code in (convert, Encoder)],
    )
    folder = (
        workload.cache / f"{package}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    )
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        with contextlib.redirect_stdout(sys.stderr):
            convert(workload, partial)
        partial.rename(folder)
    return folder


class Encoder(torch.nn.Module):  # type: ignore[misc]
    """A copy of the model's encoder, from ids and mask to one tensor."""

    def __init__(self, workload: Workload, attention: str) -> None:
        super().__init__()
        self.encoder = copy.deepcopy(torch_model.load(workload.model, workload.task).encoder)
        self.encoder.set_attn_implementation(attention)
        self.eval()

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.encoder(input_ids=ids, attention_mask=mask)[0]

    @staticmethod
    def example() -> tuple[Any, Any]:
        return torch.full((2, 5), 7), torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
