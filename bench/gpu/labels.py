"""Labels posts with a language model: its scores against transformers' in fp32, and its rate."""

import functools
import json
from typing import Any

import numpy as np
import torch

from bench.gpu import families, jobs, models, pytorch, tables
from bench.gpu.context import Context
from bench.gpu.package import require
from bench.gpu.sizes import MAX_TOKENS, POSTS, QWEN

JOB_SECONDS = 40
MOST_ERROR = 0.1  # In a logit, as the start-up check allows a log-probability in fp16.
# Each word here is one token.
LABELS = ["sport", "money", "travel", "food and drink", "food safety", "local news"]
INSTRUCTION = "read the post below and then say which of the topics that we follow it is about :"
ENDINGS = {"answers": "topic :", "questions": "is this about {} ? answer yes or no ."}


def check_and_time(context: Context) -> None:
    """A job gives both: its table repeats the posts that are checked, so that batches are full."""
    transformers = require("transformers")
    shape, folder = context.sizes.shapes[QWEN], context.scratch / "language-model"
    settings = families.widths(shape.width, shape.inner_width, shape.heads, shape.key_heads)
    settings |= {"num_hidden_layers": shape.layers, "head_dim": shape.head_width}
    if not context.rehearsal:
        settings["vocab_size"] = transformers.Qwen3Config().vocab_size
    torch.manual_seed(0)
    family = families.Family("qwen3", settings, auto_class="AutoModelForCausalLM")
    network = families.save(context, transformers, family, folder)
    models.write_tokenizer(folder, MAX_TOKENS)

    posts = [row for row in tables.distinct_rows(POSTS) if len(row.ids) < MAX_TOKENS // 2]
    posts = posts[: context.sizes.labelled_posts]
    copies = 1 + context.sizes.labelled_tokens // sum(len(row.ids) for row in posts)
    table = tables.write(context, folder.name, posts * copies)
    for name, ending in ENDINGS.items():
        flags = ["--labels", ",".join(LABELS), "--template", f"{INSTRUCTION} {{text}} {ending}"]
        flags += ["--logits", *jobs.NO_COLUMNS]
        job = jobs.Job(folder, table, flags, to_stdout=True, timeout=JOB_SECONDS)
        with context.attempt(name), pytorch.exact_arithmetic():
            expected = np.array([_logits(network, row, ending) for row in posts])
            stats, output = jobs.run(context, job)
            jobs.record(context, name, stats)
            context.record("notes", name, f"{stats['rows'] / stats['run_seconds']:,.0f} rows/s")
            values = np.array([json.loads(line)["logits"] for line in output.splitlines()], float)
            expected = np.tile(expected, (copies, 1))
            error = float(np.abs(values - expected).max())
            kept = float(np.mean(values.argmax(1) == expected.argmax(1)))
            context.record("accuracy", name, {"largest_error": error, "labels_kept": kept})
            if not error <= MOST_ERROR:
                context.fail(name, f"a logit is {error} off, past the bound of {MOST_ERROR}")
    context.discard(folder)


def _logits(network: Any, row: tables.Row, ending: str) -> list[float]:
    """One for each label. The rows are padded on the right, which causal attention never sees."""
    opening = [row.ids[0], *_ids_of(INSTRUCTION), *row.ids[1:-1]]
    asks = "{}" in ending
    prompts = [opening + _ids_of(ending.format(label)) for label in LABELS]
    answers = [[] if asks else _ids_of(label) for label in LABELS]
    sequences = [torch.tensor(one + other) for one, other in zip(prompts, answers, strict=True)]
    batch = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True).to(network.device)
    yes, no = _ids_of("yes no")
    logits = []
    for scores, prompt, answer in zip(network(batch).logits, prompts, answers, strict=True):
        after = scores[len(prompt) - 1 :].log_softmax(-1)
        total = after[0, yes] - after[0, no] if asks else after[range(len(answer)), answer].sum()
        logits.append(float(total))
    return logits


@functools.cache
def _ids_of(words: str) -> list[int]:
    """Each word must be a token."""
    tokens = models.VOCABULARY.read_text(encoding="utf-8").split("\n")
    return [tokens.index(word) for word in words.split()]
