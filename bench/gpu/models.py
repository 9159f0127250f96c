"""Model folders with random weights, shaped like BERT-base, MiniLM and Qwen3-Embedding."""

import json
import math
import shutil
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.gpu.context import BUNDLE, Context
from bench.gpu.sizes import MAX_TOKENS, Shape
from bench.harness.workload import Array

EPSILON, RMS_EPSILON = 1e-12, 1e-6
ROPE_THETA = 1e6
NARROW_WIDTH = 4
VOCABULARY = BUNDLE / "data/vocab.txt"
# NumPy has no bf16, so its bits are held as integers.
STORED_TYPES = {"F32": np.float32, "BF16": np.int16}


class Weight(NamedTuple):
    """A tensor of normally distributed values."""

    name: str
    sizes: tuple[int, ...]
    deviation: float
    mean: float = 0


def folder(context: Context, model: str, *, narrow: bool = False) -> Path:
    """A model that embeds. A narrow one then projects to NARROW_WIDTH values, and so writes next
    to nothing. A classifier would too, but BERT's skips most of the last layer."""
    return context.scratch / (f"{model}-narrow" if narrow else model)


def write_all(context: Context) -> None:
    for model in context.models:
        shape, whole = context.sizes.shapes[model], folder(context, model)
        architecture, narrow = ARCHITECTURES[shape.model_type], folder(context, model, narrow=True)
        _write_transformer(whole, shape)
        shutil.copytree(whole, narrow, copy_function=lambda file, link: Path(link).symlink_to(file))
        if architecture.modules:
            write_modules(whole, [architecture.pooling], architecture.modules)
        write_modules(narrow, [architecture.pooling], [*architecture.modules, "Dense"])
        dense = {"in_features": shape.width, "out_features": NARROW_WIDTH, "bias": False}
        write_json(narrow / "Dense/config.json", dense)
        weight = np.eye(NARROW_WIDTH, shape.width, dtype=np.float32)
        _write_safetensors(narrow / "Dense/model.safetensors", {"linear.weight": weight}, "F32")


def read_weights(context: Context, model: str) -> dict[str, Array]:
    data = np.fromfile(folder(context, model) / "model.safetensors", np.uint8)
    end = 8 + struct.unpack("<Q", data[:8])[0]
    return {
        name: data[end:][slice(*entry["data_offsets"])]
        .view(STORED_TYPES[entry["dtype"]])
        .reshape(entry["shape"])
        for name, entry in json.loads(data[8:end].tobytes()).items()
    }


def vocabulary_size() -> int:
    return VOCABULARY.read_bytes().count(b"\n")


def write_tokenizer(target: Path, max_tokens: int) -> None:
    """Every model takes BERT's, so that the rows keep their ids."""
    tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": max_tokens}
    write_json(target / "tokenizer_config.json", tokenizer | {"do_lower_case": True})
    shutil.copy(VOCABULARY, target)


def write_modules(target: Path, pooling: Sequence[str], later: Sequence[str] = ()) -> None:
    """Those of sentence-transformers, each in a folder of its own name."""
    paths = {"Transformer": ""} | {name: name for name in ["Pooling", *later]}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    write_json(target / "modules.json", modules)
    write_json(target / "Pooling/config.json", {"pooling_mode": pooling})


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def _bert_weights(shape: Shape) -> Iterator[Weight]:
    width = shape.width

    def linear(name: str, outputs: int, inputs: int, gain: float = 0.5) -> Iterator[Weight]:
        yield Weight(f"{name}.weight", (outputs, inputs), gain * inputs**-0.5)
        yield Weight(f"{name}.bias", (outputs,), 0.02)

    def norm(name: str) -> Iterator[Weight]:
        yield Weight(f"{name}.LayerNorm.weight", (width,), 0.05, mean=1)
        yield Weight(f"{name}.LayerNorm.bias", (width,), 0.02)

    yield Weight("embeddings.word_embeddings.weight", (vocabulary_size(), width), 1)
    yield Weight("embeddings.position_embeddings.weight", (MAX_TOKENS, width), 0.3)
    yield Weight("embeddings.token_type_embeddings.weight", (2, width), 0.05)
    yield from norm("embeddings")
    for index in range(shape.layers):
        layer = f"encoder.layer.{index}"
        # Large queries and keys make attention far from uniform, so that a mistake in it shows.
        for name, gain in [("query", 1.5), ("key", 1.5), ("value", 0.7)]:
            yield from linear(f"{layer}.attention.self.{name}", width, width, gain)
        yield from linear(f"{layer}.attention.output.dense", width, width)
        yield from norm(f"{layer}.attention.output")
        yield from linear(f"{layer}.intermediate.dense", shape.inner_width, width)
        yield from linear(f"{layer}.output.dense", width, shape.inner_width)
        yield from norm(f"{layer}.output")
    yield from linear("pooler.dense", width, width)


def _qwen_weights(shape: Shape) -> Iterator[Weight]:
    """Every row ends in the same token, so attention must add much more than its embedding."""
    width = shape.width
    yield Weight("embed_tokens.weight", (vocabulary_size(), width), 1)
    yield Weight("norm.weight", (width,), 0.05, mean=1)
    for index in range(shape.layers):
        for name, outputs, inputs, gain in [
            ("self_attn.q_proj", shape.query_width, width, 1),
            ("self_attn.k_proj", shape.key_width, width, 1),
            ("self_attn.v_proj", shape.key_width, width, 1),
            ("self_attn.o_proj", width, shape.query_width, 0.7),
            ("mlp.gate_proj", shape.inner_width, width, 1),
            ("mlp.up_proj", shape.inner_width, width, 1),
            ("mlp.down_proj", width, shape.inner_width, 0.5),
        ]:
            yield Weight(f"layers.{index}.{name}.weight", (outputs, inputs), gain * inputs**-0.5)
        for name, size, mean in [
            ("input_layernorm", width, 1),
            ("post_attention_layernorm", width, 1),
            # These two make attention far from uniform.
            ("self_attn.q_norm", shape.head_width, 1.4),
            ("self_attn.k_norm", shape.head_width, 1.4),
        ]:
            yield Weight(f"layers.{index}.{name}.weight", (size,), 0.1, mean)


class Architecture(NamedTuple):
    weights: Callable[[Shape], Iterator[Weight]]
    config: Callable[[Shape], dict[str, Any]]  # Beyond the sizes that all of them state.
    stored_type: str
    pooling: str
    modules: Sequence[str]  # After the pooling. Without any, a folder is a bare transformer.


ARCHITECTURES = {
    "bert": Architecture(
        _bert_weights,
        lambda _: {
            "architectures": ["BertModel"],
            "type_vocab_size": 2,
            "hidden_act": "gelu",
            "layer_norm_eps": EPSILON,
        },
        "F32",
        "mean",
        [],
    ),
    "qwen3": Architecture(
        _qwen_weights,
        lambda shape: {
            "architectures": ["Qwen3Model"],
            "num_key_value_heads": shape.key_heads,
            "head_dim": shape.head_width,
            "hidden_act": "silu",
            "rms_norm_eps": RMS_EPSILON,
            "rope_theta": ROPE_THETA,
        },
        "BF16",
        "lasttoken",
        ["Normalize"],
    ),
}


def _write_transformer(target: Path, shape: Shape) -> None:
    architecture = ARCHITECTURES[shape.model_type]
    config = {
        "model_type": shape.model_type,
        "vocab_size": vocabulary_size(),
        "hidden_size": shape.width,
        "intermediate_size": shape.inner_width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "max_position_embeddings": MAX_TOKENS,
    }
    write_json(target / "config.json", config | architecture.config(shape))
    write_tokenizer(target, MAX_TOKENS)

    # Drawing every value would take most of the time, so tensors are shifted windows of one draw.
    weights, shift = list(architecture.weights(shape)), 1009
    most = max(math.prod(weight.sizes) for weight in weights)
    normal = np.random.default_rng(0).standard_normal(most + shift * len(weights), np.float32)

    def make(index: int, weight: Weight) -> tuple[str, Array]:
        window = normal[shift * index :][: math.prod(weight.sizes)]
        values = window.reshape(weight.sizes) * np.float32(weight.deviation)
        values += weight.mean
        if architecture.stored_type == "BF16":
            values = values.view(np.int16)[..., 1::2].copy()  # The upper half of each.
        return weight.name, values

    with ThreadPoolExecutor() as pool:
        tensors = dict(pool.map(make, range(len(weights)), weights))
    _write_safetensors(target / "model.safetensors", tensors, architecture.stored_type)


def _write_safetensors(path: Path, tensors: dict[str, Array], stored_type: str) -> None:
    header, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": stored_type, "shape": tensor.shape, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        file.writelines(tensor.data for tensor in tensors.values())
