"""PyTorch: the transformers model, with a mask that lets prompts share tokens and sequences."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache

from bench.harness import machine
from bench.harness.decoder_jobs import Job, Tokens
from bench.harness.workload import Array
from bench.rivals.decoders import Build, Group, NumberFormat, Run, Token, flattened
from bench.rivals.pytorch import packed

PADDING = Token(0, 0, -1, -1, False)


@dataclass(frozen=True)
class PrefixCache:
    """Gives the prefix's keys and values to every sequence, and keeps none of the batch's."""

    layers: list[Any]

    def update(self, keys: Any, values: Any, index: int, **_: Any) -> tuple[Any, Any]:
        def after(cached: Any, new: Any) -> Any:
            return torch.cat([cached.expand(len(new), -1, -1, -1), new], dim=2)

        return after(self.layers[index].keys, keys), after(self.layers[index].values, values)


def run_with(job: Job, decoder: Any, pads: bool, attention: str) -> Run:
    head = job.model.lm_head.weight[job.answers].detach() if job.answers else None

    @functools.cache
    def cache_of(prefix: tuple[int, ...]) -> PrefixCache:
        cache = DynamicCache()
        decoder(input_ids=torch.tensor([prefix]), cache=cache, use_cache=True)
        return PrefixCache(cache.layers)

    def run(prefix: Tokens, groups: list[Group], threads: int) -> Array:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        decoder.config._attn_implementation = attention  # Builds share weights, and take turns.
        sequences = [flattened([group]) for group in groups] if pads else [flattened(groups)]
        length = max(map(len, sequences))
        tokens = torch.tensor([row + [PADDING] * (length - len(row)) for row in sequences])
        ids, positions, first, last, ends = tokens.unbind(2)
        # [sequences, queries, keys]: a token sees the earlier tokens of its own prompts.
        sees = ((first[:, None] <= first[..., None]) & (last[..., None] <= last[:, None])).tril()
        mask = torch.where(sees, 0, -torch.inf).to(decoder.dtype)
        with torch.inference_mode():
            hidden = decoder(
                input_ids=ids,
                attention_mask=torch.nn.functional.pad(mask, (len(prefix), 0))[:, None],
                position_ids=positions + len(prefix),
                cache=cache_of(tuple(prefix)) if prefix else None,
                use_cache=False,
            ).last_hidden_state[ends.bool()]
            return (hidden.float() if head is None else hidden.float() @ head.T).numpy()

    return run


def builds(job: Job) -> list[Build]:
    decoder = job.model.base_model
    found = [Build("fp32", "unpacked, padded, sdpa", run_with(job, decoder, True, "sdpa"), True)]
    models: dict[NumberFormat, Any] = {"fp32": packed(decoder)}
    if machine.has_bf16():
        halved = copy.deepcopy(decoder).bfloat16()
        halved.rotary_emb = decoder.rotary_emb  # Its frequencies stay fp32, as when it is loaded.
        models["bf16"] = packed(halved)
    for name, model in models.items():
        for pads, attention in [(True, "eager"), (True, "sdpa"), (False, "sdpa")]:
            description = f"oneDNN, {'padded' if pads else 'one sequence'}, {attention}"
            found.append(Build(name, description, run_with(job, model, pads, attention), pads))
    return found
