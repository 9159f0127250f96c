"""Faster fp32 GEMMs for a PyTorch module on an AMD processor, without changing the module.

PyTorch gives them to MKL, which uses its widest kernels on Intel's processors only. It also
carries oneDNN, which goes by the instruction set.
"""

import functools
from pathlib import Path
from typing import Any

import torch

from stoker._packages import is_before

# Below these, setting up a GEMM costs more than it gains.
_MIN_WEIGHTS = 1 << 16
_MIN_ROWS = 32

_is_autocast_enabled = (
    torch.is_autocast_cpu_enabled
    if is_before(torch, "2.4")
    else functools.partial(torch.is_autocast_enabled, "cpu")
)


def gains_from_onednn(module: Any) -> bool:
    parts = list(module.modules())
    return bool(
        torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
        and any(_is_large_linear(part) for part in parts)
        and not any(_is_compiled(part) for part in parts)
        and _is_amd()
    )


class OnednnLinearMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Within it, on this thread, oneDNN computes the large linear layers."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.linear and len(args) == 3 and _suits_onednn(*args):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return function(*args, **(kwargs or {}))


def _suits_onednn(rows: Any, weight: Any, bias: Any) -> bool:
    return bool(
        all(_is_plain(tensor) for tensor in (rows, weight, weight if bias is None else bias))
        and weight.shape[1:] == rows.shape[-1:]
        and (bias is None or bias.shape == weight.shape[:1])
        and weight.numel() >= _MIN_WEIGHTS
        and rows.numel() >= _MIN_ROWS * rows.shape[-1]
        and not _is_autocast_enabled()
        and not torch.is_grad_enabled()
    )


def _is_plain(tensor: Any) -> bool:
    return bool(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.dtype == torch.float32
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.is_contiguous()
    )


def _is_large_linear(part: Any) -> bool:
    is_linear = isinstance(part, torch.nn.Linear)
    return is_linear and bool(part.in_features * part.out_features >= _MIN_WEIGHTS)


def _is_compiled(part: Any) -> bool:
    """The compiler has chosen its kernels."""
    return hasattr(part, "_orig_mod") or getattr(part, "_compiled_call_impl", None) is not None


def _is_amd() -> bool:
    return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
