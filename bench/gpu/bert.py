"""BERT in plain PyTorch, with scaled dot-product attention: the reference and the peer."""

import torch
from torch.nn import functional

from bench.gpu import models
from bench.gpu.network import Network, Tensor


class Bert(Network):
    def forward(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """The mean of each row's tokens, in fp32. With no mask, the fastest attention can run."""
        weight = self.weight

        def linear(name: str, x: Tensor) -> Tensor:
            return functional.linear(x, weight(f"{name}.weight"), weight(f"{name}.bias"))

        def norm(name: str, x: Tensor) -> Tensor:
            scale, shift = (weight(f"{name}.LayerNorm.{part}") for part in ["weight", "bias"])
            return functional.layer_norm(x, x.shape[-1:], scale, shift, models.EPSILON)

        def heads(name: str, x: Tensor) -> Tensor:
            return linear(name, x).unflatten(2, (self.shape.heads, -1)).transpose(1, 2)

        mask = None if attention_mask is None else attention_mask.bool()[:, None, None, :]
        x = functional.embedding(input_ids, weight("embeddings.word_embeddings.weight"))
        x += weight("embeddings.position_embeddings.weight")[: input_ids.shape[1]]
        x = norm("embeddings", x + weight("embeddings.token_type_embeddings.weight")[0])
        for index in range(self.shape.layers):
            layer = f"encoder.layer.{index}"
            qkv = [heads(f"{layer}.attention.self.{name}", x) for name in ["query", "key", "value"]]
            context = functional.scaled_dot_product_attention(*qkv, mask).transpose(1, 2).flatten(2)
            x = x + linear(f"{layer}.attention.output.dense", context)
            x = norm(f"{layer}.attention.output", x)
            inner = functional.gelu(linear(f"{layer}.intermediate.dense", x))
            x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", inner))
        if attention_mask is None:
            return x.mean(1, dtype=torch.float32)
        sums = (x * attention_mask[:, :, None]).sum(1, dtype=torch.float32)
        return sums / attention_mask.sum(1, keepdim=True)
