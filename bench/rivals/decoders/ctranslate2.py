"""CTranslate2's Generator. It has no bf16 matmuls on a CPU."""

import functools
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch

from bench.harness.conversion import converted
from bench.harness.decoder_jobs import Job, Tokens, common_start
from bench.harness.workload import Array, Workload
from bench.rivals.ctranslate2 import allow_avx512
from bench.rivals.decoders import Build, Group


def convert(workload: Workload, folder: Path) -> None:
    """A Generator gives only logits, so a model that embeds gets the identity as its head."""

    class Embedder(ctranslate2.converters.TransformersConverter):  # type: ignore[misc]
        def load_model(self, *arguments: Any, **keywords: Any) -> Any:
            model = super().load_model(*arguments, **keywords)
            model.lm_head.weight = torch.nn.Parameter(torch.eye(model.config.hidden_size))
            return model

        def load_tokenizer(self, *arguments: Any, **keywords: Any) -> Any:
            tokenizer = super().load_tokenizer(*arguments, **keywords)
            tokenizer.eos_token = tokenizer.eos_token or tokenizer.pad_token
            return tokenizer

    converter = Embedder if workload.task == "embed" else Embedder.__base__
    converter(workload.model).convert(str(folder), force=True)


def builds(job: Job) -> list[Build]:
    allow_avx512()
    folder = converted(job.workload, "ctranslate2", convert)
    names = job.tokenizer.convert_ids_to_tokens

    @functools.cache
    def generator(threads: int) -> Any:
        workers = job.workload.threads // threads
        return ctranslate2.Generator(
            str(folder), compute_type="float32", inter_threads=workers, intra_threads=threads
        )

    def embed(prefix: Tokens, groups: list[Group], threads: int) -> Array:
        prompts = [prefix + prompt for [prompt] in groups]
        hidden = np.asarray(generator(threads).forward_batch(prompts))
        return hidden[range(len(prompts)), [len(prompt) - 1 for prompt in prompts]]

    def generate(start: Tokens, rests: list[Tokens], threads: int, keep: bool) -> list[Array]:
        results = generator(threads).generate_batch(
            [names(rest) for rest in rests],
            static_prompt=names(start),
            cache_static_prompt=keep,
            include_prompt_in_result=False,
            max_length=1,
            return_logits_vocab=True,
        )
        # What a prompt has beyond the batch's shortest is forced, a step a token, and those steps
        # return made-up logits too. Only the last step's are the answer's.
        return [np.asarray(result.logits[0][-1]).ravel()[job.answers] for result in results]

    def answer(prefix: Tokens, groups: list[Group], threads: int) -> Array:
        if len(groups[0]) == 1:
            return np.array(generate(prefix, [prompt for [prompt] in groups], threads, True))
        logits = []
        for group in groups:  # A call has one static prompt, so each text repeats the prefix.
            shared = common_start(group)
            logits += generate(prefix + shared, [p[len(shared) :] for p in group], threads, False)
        return np.array(logits)

    generator(1)
    if job.answers:
        return [Build("fp32", "static_prompt", answer, pads=True)]
    return [Build("fp32", "forward_batch", embed, pads=True)]
