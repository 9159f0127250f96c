"""Holds a shallow model of each family, at its real width, to transformers' results in fp32."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.gpu import correctness, jobs, models, pytorch, tables
from bench.gpu.context import Context
from bench.gpu.network import Tensor
from bench.gpu.package import require
from bench.gpu.sizes import MAX_TOKENS, POSTS
from bench.gpu.tables import Row, Table
from bench.harness.workload import Array

MOST_JOBS = 4  # At once. Each takes a few GB of the GPU's memory.
JOB_SECONDS = 40
DISTINCT_IMAGES = 8
# A mean hides what goes wrong at one position. The last token alone lets a decoder skip work.
BOTH, LAST = ("mean", "lasttoken"), ("lasttoken",)

Inputs = list[dict[str, Tensor]]


class Family(NamedTuple):
    model_type: str
    settings: Mapping[str, Any]  # Where they differ from the defaults of transformers.
    pooling: tuple[str, ...] = ()  # Without any it classifies, and its logits are compared.
    auto_class: str = "AutoModel"
    max_tokens: int = 2000
    tiny: Mapping[str, Any] | None = None  # A rehearsal takes the families that have these.


def widths(hidden: int, inner: int, heads: int, key_heads: int) -> dict[str, int]:
    heads_of = {"num_attention_heads": heads, "num_key_value_heads": key_heads}
    return {"hidden_size": hidden, "intermediate_size": inner, **heads_of}


# The slowest to load comes first. Mistral's window is shortened, so that rows outgrow it.
FAMILIES = {
    "Mistral": Family("mistral", {"num_hidden_layers": 2, "sliding_window": 600}, LAST),
    "Gemma 3": Family(
        "gemma3_text",
        widths(1152, 6912, 4, 1)
        | {
            "sliding_window": 512,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        },
        LAST,
    ),
    "Qwen2": Family("qwen2", widths(896, 4864, 14, 2), LAST),
    "Llama": Family("llama", widths(576, 1536, 9, 3), BOTH, tiny=widths(192, 64, 3, 1)),
    "ModernBERT": Family("modernbert", {"pad_token_id": 0}, BOTH),
    "DeBERTa-v3": Family(
        "deberta-v2",
        {
            "hidden_size": 768,
            "intermediate_size": 3072,
            "num_attention_heads": 12,
            "relative_attention": True,
            "position_buckets": 256,
            "norm_rel_ebd": "layer_norm",
            "share_att_key": True,
            "pos_att_type": ["p2c", "c2p"],
            "position_biased_input": False,
        },
        BOTH,
        max_tokens=MAX_TOKENS,
    ),
    "MPNet": Family("mpnet", {"max_position_embeddings": 514}, BOTH, max_tokens=MAX_TOKENS),
    "DistilBERT": Family(
        "distilbert",
        {"num_labels": 64},
        auto_class="AutoModelForSequenceClassification",
        max_tokens=MAX_TOKENS,
    ),
    "ViT": Family(
        "vit",
        {"num_labels": 64},
        auto_class="AutoModelForImageClassification",
        tiny={
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_attention_heads": 1,
            "image_size": 32,
        },
    ),
}


def check_all(context: Context) -> None:
    """Models are made one at a time, since transformers is not thread-safe, while jobs run."""
    transformers = require("transformers")
    context.record("notes", "transformers", transformers.__version__)
    torch.manual_seed(0)
    with ThreadPoolExecutor(MOST_JOBS) as pool, pytorch.exact_arithmetic():
        for name, family in FAMILIES.items():
            if context.rehearsal and not family.tiny:
                continue
            with context.attempt(name):
                folder = context.scratch / f"family-{family.model_type}"
                network = save(context, transformers, family, folder)
                if network.main_input_name == "pixel_values":
                    table, inputs = _images(context, network.config, folder)
                else:
                    table, inputs = _texts(context, family, folder)
                expected = np.array([_result(network, family, one) for one in inputs])
                correctness.require_variety(expected)
                flags = [*jobs.NO_COLUMNS, *([] if family.pooling else ["--logits"])]
                job = jobs.Job(folder, table, flags, {}, "auto", True, JOB_SECONDS)
                pool.submit(_check, context, name, job, expected)


def save(context: Context, transformers: Any, family: Family, folder: Path) -> Any:
    """Saves random weights as bf16, and gives the model with those same values in fp32."""
    settings = {"num_hidden_layers": 3, "vocab_size": models.vocabulary_size(), **family.settings}
    if context.rehearsal:
        settings |= {"num_hidden_layers": 2, **(family.tiny or {})}
    config = transformers.AutoConfig.for_model(family.model_type, **settings)
    with torch.device(context.framework_device):
        auto_class = getattr(transformers, family.auto_class)
        network = auto_class.from_config(config, attn_implementation="eager")
    network.eval().requires_grad_(False)
    # As initialised, biases and norms do nothing, and attention is nearly uniform.
    for module in network.modules():
        for weight in module.parameters(recurse=False):
            if weight.dim() == 1:
                weight += 0.1 * torch.randn_like(weight)
            elif isinstance(module, torch.nn.Embedding):
                weight.normal_(0, 1 / float(getattr(module, "embed_scale", 1)))
            else:
                weight.normal_(0, 1.3 * weight[0].numel() ** -0.5)
            # One by one, since casting the model would round RoPE's frequencies too.
            weight.data = weight.data.bfloat16()
    network.save_pretrained(folder)
    for weight in network.parameters():
        weight.data = weight.data.float()
    return network


def _texts(context: Context, family: Family, folder: Path) -> tuple[Table, Inputs]:
    """Completes the model's folder. The table repeats the inputs, so that batches are full."""
    models.write_tokenizer(folder, family.max_tokens)
    if family.pooling:
        models.write_modules(folder, family.pooling)
    sizes = context.sizes
    rows = tables.distinct_rows(POSTS)[: sizes.family_posts]
    rows += [
        tables.row_of(length) for length in sizes.family_lengths if length <= family.max_tokens
    ]
    copies = 1 + sizes.family_tokens // sum(len(row.ids) for row in rows)
    inputs = [{"input_ids": torch.tensor([row.ids])} for row in rows]
    return tables.write(context, folder.name, rows * copies), inputs


def _images(context: Context, config: Any, folder: Path) -> tuple[Table, Inputs]:
    """Likewise. The images have the model's own size, and so are not resized."""
    side, files = config.image_size, context.scratch / "images"
    processor = {"image_processor_type": "ViTImageProcessor", "size": side}
    models.write_json(folder / "preprocessor_config.json", processor)
    files.mkdir()
    generator = np.random.default_rng(0)
    tints = generator.integers(128, size=(DISTINCT_IMAGES, 1, 1, 3))
    images = (tints + generator.integers(128, size=(DISTINCT_IMAGES, side, side, 3))).astype("u1")
    tokens = 1 + (side // config.patch_size) ** 2
    copies = 1 + context.sizes.family_tokens // (len(images) * tokens)
    for index, image in enumerate(images):
        require("PIL.Image").fromarray(image).save(first := files / f"0000-{index}.png")
        for copy in range(1, copies):
            (files / f"{copy:04}-{index}.png").hardlink_to(first)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    table = Table(files, [Row("", [0] * tokens)] * len(images), copies)
    return table, [{"pixel_values": one} for one in pixels.split(1)]


def _result(network: Any, family: Family, inputs: dict[str, Tensor]) -> Array:
    """Of one row alone, so that no padding or mask has a part in it."""
    outputs = network(**{name: value.to(network.device) for name, value in inputs.items()})
    if not family.pooling:
        return outputs.logits[0].cpu().numpy()
    tokens = outputs.last_hidden_state[0]
    pooled = {"mean": tokens.mean(0), "lasttoken": tokens[-1]}
    return torch.cat([pooled[mode] for mode in family.pooling]).cpu().numpy()


def _check(context: Context, name: str, job: jobs.Job, expected: Array) -> None:
    with context.attempt(name):
        stats, output = jobs.run(context, job)
        precision, seconds = stats["settings"]["precision"], stats["load_seconds"]
        note = f"{precision}, {stats['model_batches']} batches, loaded in {seconds:.2f} s"
        context.record("notes", name, note)
        name = jobs.require_fast_path(context, name, stats)
        column = "logits" if "--logits" in job.flags else "embedding"
        values = np.array([json.loads(line)[column] for line in output.splitlines()], float)
        repeated = np.tile(expected, (job.table.total(0) // len(expected), 1))
        correctness.judge(context, name, values, repeated, "16-bit")
