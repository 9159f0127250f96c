"""The jobs that decoders are timed on: their prompts, their results, and the usual loop."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from bench.harness.workload import Array, Results, Variant, Workload, timed

Tokens = list[int]
BASELINE_PROMPTS = 16
TOPICS = ("business", "technology", "science", "health", "music")


@dataclass(frozen=True)
class Case:
    rows: int  # By default.
    template: str = ""  # Without one, the model embeds.
    labels: tuple[str, ...] = ()

    @property
    def asks_each_label(self) -> bool:
        return "{}" in self.template

    def flags(self) -> list[str]:
        if not self.template:
            return []
        flags = ["--task", "zero-shot", "--labels", ",".join(self.labels), "--logits"]
        return [*flags, "--template", self.template, *["--multi-label"] * self.asks_each_label]


CASES = {
    "labels": Case(
        160,
        "You sort posts from social media by their topic. Read the post below, and choose the "
        f"topic that fits it best: {', '.join(TOPICS)}. Answer with one of those words only.\n"
        "Post: {text}\nTopic:",
        TOPICS,
    ),
    "questions": Case(
        24,
        "Article: {text}\nIs this about {}? Answer yes or no.",
        (*TOPICS, "politics", "sport", "war", "crime", "travel"),
    ),
    "embed": Case(96),
}


def common_start(prompts: list[Tokens]) -> Tokens:
    """It leaves each prompt at least one token."""
    places = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    return [ids[0] for ids in itertools.takewhile(lambda ids: len(set(ids)) == 1, places)]


class Job:
    """A case on a model, which is loaded in fp32.

    A prompt's output is its last token's hidden state, or that token's logits for the `answers`.
    Each answer is one token, so the rest of the vocabulary cancels out of every score.
    """

    def __init__(self, case: Case, workload: Workload) -> None:
        self.case, self.workload = case, workload
        self.tokenizer = AutoTokenizer.from_pretrained(workload.model)
        loader = AutoModelForCausalLM if case.template else AutoModel
        self.model = loader.from_pretrained(workload.model, dtype=torch.float32).eval()
        self.answers: Tokens = []
        self._around = ("", "")
        if case.template:
            for word in ("yes", "no") if case.asks_each_label else case.labels:
                if len(ids := self.tokenizer.encode(word, add_special_tokens=False)) != 1:
                    raise SystemExit(f"{word} must be one token of {workload.model}")
                self.answers += ids
            chat = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": "\0"}], tokenize=False, add_generation_prompt=True
            )
            self._around = tuple(chat.split("\0"))
        self._probes = [row[0] for row in self.prompts(["a", "1"])]

    def prompts(self, texts: list[str]) -> list[list[Tokens]]:
        """Each row's: one for each question, or else one."""
        case, (before, after) = self.case, self._around
        labels = case.labels if case.asks_each_label else [""]
        template = case.template or "{text}"
        filled = [before + template.format(x, text=text) + after for text in texts for x in labels]
        encodings = self.tokenizer.backend_tokenizer.encode_batch_fast(
            filled, add_special_tokens=not case.template
        )
        ids = [encoding.ids for encoding in encodings]
        return [ids[at : at + len(labels)] for at in range(0, len(ids), len(labels))]

    def prefix(self, rows: list[list[Tokens]]) -> Tokens:
        """The tokens before the text, however few the rows are. Embedding has no instruction."""
        return common_start([*self._probes, *(row[0] for row in rows)]) if self.answers else []

    def results(self, outputs: Array) -> Results:
        """From the outputs of all the prompts, in order."""
        if self.case.asks_each_label:
            outputs = (outputs[:, 0] - outputs[:, 1]).reshape(-1, len(self.case.labels))
        return self.results_of_logits(outputs) if self.answers else Results(outputs)

    def results_of_logits(self, logits: Array) -> Results:
        """From [rows, labels]. The values are every label's confidence."""
        scores = torch.tensor(np.asarray(logits, np.float64))
        if self.case.asks_each_label:
            answers = ["yes" if score > 0 else "no" for score in scores.flatten().tolist()]
            return Results(scores.sigmoid().numpy(), answers)
        best = [self.case.labels[index] for index in scores.argmax(1).tolist()]
        return Results(scores.softmax(1).numpy(), best)

    def baseline(self) -> Variant:
        def run_batch(prompts: list[Tokens]) -> Any:
            batch = self.tokenizer.pad(
                {"input_ids": prompts}, padding_side="left", return_tensors="pt"
            )
            if not self.answers:
                return self.model(**batch, use_cache=False).last_hidden_state[:, -1]
            return self.model(**batch, use_cache=False, logits_to_keep=1).logits[:, 0, self.answers]

        def predict(texts: list[str]) -> Results:
            torch.set_num_threads(self.workload.threads)
            prompts = [prompt for row in self.prompts(texts) for prompt in row]
            starts = range(0, len(prompts), BASELINE_PROMPTS)
            with torch.inference_mode():
                outputs = [run_batch(prompts[at : at + BASELINE_PROMPTS]) for at in starts]
            return self.results(torch.cat(outputs).numpy())

        return Variant(f"input order, {BASELINE_PROMPTS} padded prompts", "fp32", timed(predict))
