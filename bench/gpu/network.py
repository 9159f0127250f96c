"""What the models in plain PyTorch share: a shape, and the weights of its folder."""

from typing import Any

import torch

from bench.gpu import models
from bench.gpu.context import Context

Tensor = Any


class Network(torch.nn.Module):  # type: ignore[misc]
    """Its weights keep the type that they were saved in."""

    def __init__(self, context: Context, model: str) -> None:
        super().__init__()
        self.shape = context.sizes.shapes[model]
        for name, array in models.read_weights(context, model).items():
            values = torch.from_numpy(array)
            values = values if values.is_floating_point() else values.view(torch.bfloat16)
            weight = torch.nn.Parameter(values, requires_grad=False)
            self.register_parameter(name.replace(".", "/"), weight)

    def weight(self, name: str) -> Tensor:
        return getattr(self, name.replace(".", "/"))
