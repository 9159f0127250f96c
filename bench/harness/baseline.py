"""The usual way, and the reference for results: fp32, input order, 32 padded rows a batch."""

from typing import Any

import torch

from bench.harness import torch_model
from bench.harness.workload import Results, Variant, Workload, timed

ROWS = 32


def variant(workload: Workload) -> Variant:
    model = torch_model.load(workload.model, workload.task)

    def run_batch(texts: list[str]) -> Any:
        if workload.task == "embed":
            # encode() sorts what it is given by length, so it is given one batch at a time.
            return model.module.encode(texts, batch_size=ROWS, convert_to_tensor=True)
        features = model.tokenizer(
            texts, padding=True, truncation=True, max_length=model.max_length, return_tensors="pt"
        )
        with torch.inference_mode():
            return model.module(**features).logits

    def predict(texts: list[str]) -> Results:
        torch.set_num_threads(workload.threads)
        outputs = [run_batch(texts[start : start + ROWS]) for start in range(0, len(texts), ROWS)]
        return model.results(torch.cat(outputs))

    return Variant(f"input order, {ROWS} padded rows", "fp32", timed(predict))
