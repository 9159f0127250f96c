"""The baseline's own PyTorch module, unchanged, through `stoker.wrap` with default settings."""

import torch

import stoker
from bench.harness import torch_model
from bench.harness.workload import Results, Variant, Workload, timed


def variant(workload: Workload) -> Variant:
    reference = torch_model.load(workload.model, workload.task)
    output = "sentence_embedding" if workload.task == "embed" else "logits"
    model = stoker.wrap(
        lambda device: reference.module,
        tokenizer=workload.model,
        max_length=reference.max_length,
        returns=output,
        device="cpu",
        quiet=True,
    )

    def predict(texts: list[str]) -> Results:
        results = model.predict([reference.prompt + text for text in texts])
        return reference.results(torch.from_numpy(stoker.to_numpy(results, output)))

    return Variant("the baseline's module, default settings", "fp32", timed(predict))
