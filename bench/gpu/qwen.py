"""Qwen3 in plain PyTorch, with its fused operations: the reference and the peer."""

import torch
from torch.nn import functional

from bench.gpu import models
from bench.gpu.network import Network, Tensor


class Qwen(Network):
    def forward(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """Each row's last token, at unit length in fp32.

        Rows are padded on the right, which causal attention never sees, so it needs no mask.
        """
        (rows, length), half = input_ids.shape, self.shape.head_width // 2
        x = functional.embedding(input_ids.flatten(), self.weight("embed_tokens.weight"))
        frequencies = models.ROPE_THETA ** (torch.arange(half, device=x.device) / -half)
        angles = torch.arange(length, device=x.device)[:, None, None] * frequencies
        cos, sin = angles.cos().repeat(1, 1, 2).to(x.dtype), angles.sin().to(x.dtype)

        def linear(name: str, x: Tensor) -> Tensor:
            return functional.linear(x, self.weight(f"{name}.weight"))

        def norm(name: str, x: Tensor) -> Tensor:
            scale = self.weight(f"{name}.weight")
            return functional.rms_norm(x, x.shape[-1:], scale, models.RMS_EPSILON)

        def rotate(x: Tensor) -> Tensor:
            turned = x * cos
            turned[..., :half].addcmul_(x[..., half:], sin, value=-1)
            turned[..., half:].addcmul_(x[..., :half], sin)
            return turned

        for index in range(self.shape.layers):
            layer, attention = f"layers.{index}", f"layers.{index}.self_attn"
            normed = norm(f"{layer}.input_layernorm", x)
            # Apart, since the norms would have to copy their slices of one GEMM's output.
            q, k, v = (
                linear(f"{attention}.{name}_proj", normed).view(rows, length, -1, 2 * half)
                for name in "qkv"
            )
            q, k = rotate(norm(f"{attention}.q_norm", q)), rotate(norm(f"{attention}.k_norm", k))
            context = functional.scaled_dot_product_attention(
                *(heads.transpose(1, 2) for heads in (q, k, v)), is_causal=True, enable_gqa=True
            )
            context = context.transpose(1, 2).reshape(len(x), -1)
            x.addmm_(context, self.weight(f"{attention}.o_proj.weight").T)
            normed = norm(f"{layer}.post_attention_layernorm", x)
            inner = functional.silu(linear(f"{layer}.mlp.gate_proj", normed), inplace=True)
            inner *= linear(f"{layer}.mlp.up_proj", normed)
            x.addmm_(inner, self.weight(f"{layer}.mlp.down_proj.weight").T)
        lengths = length if attention_mask is None else attention_mask.sum(1)
        last = x[torch.arange(rows, device=x.device) * length + lengths - 1]
        return functional.normalize(norm("norm", last).float())
