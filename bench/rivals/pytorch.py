"""PyTorch: the transformers encoder as it is, and with weights packed once for oneDNN."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

from bench.harness import machine, torch_model
from bench.harness.workload import Array, Workload
from bench.rivals import Build


class PackedLinear(torch.nn.Module):  # type: ignore[misc]
    """What `torch.compile` makes of a frozen Linear, without its minutes of compiling."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 512)
        self.bias = linear.bias

    def forward(self, x: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def packed(encoder: Any) -> Any:
    encoder = copy.deepcopy(encoder)
    for name, module in list(encoder.named_modules()):
        if isinstance(module, torch.nn.Linear):
            encoder.set_submodule(name, PackedLinear(module))
    return encoder


def encode_with(encoder: Any) -> Callable[[Array, Array], Array]:
    def encode(ids: Array, mask: Array) -> Array:
        outputs = encoder(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))
        return outputs[0].float().numpy()

    return encode


def builds(workload: Workload) -> list[Build]:
    encoder = torch_model.load(workload.model, workload.task).encoder
    quantized = quantize_dynamic(encoder, {torch.nn.Linear: per_channel_dynamic_qconfig})
    found = [
        Build("fp32", "eager", encode_with(encoder)),
        Build("fp32", "packed for oneDNN", encode_with(packed(encoder))),
        Build("int8", "dynamic", encode_with(quantized)),
    ]
    if machine.has_bf16():
        halved = packed(copy.deepcopy(encoder).bfloat16())
        found.append(Build("bf16", "packed for oneDNN", encode_with(halved)))
    return found
