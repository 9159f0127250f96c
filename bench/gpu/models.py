"""Model folders with random weights, shaped like BERT-base and MiniLM."""

import json
import shutil
import struct
from pathlib import Path
from typing import Any

import numpy as np

from bench.gpu.context import BUNDLE, Context
from bench.gpu.sizes import MAX_TOKENS, Shape
from bench.harness.workload import Array

EPSILON = 1e-12
NARROW_WIDTH = 4


def folder(context: Context, model: str, *, narrow: bool = False) -> Path:
    """A model that embeds by mean pooling. A narrow one then projects to NARROW_WIDTH values, and
    so writes next to nothing. A classifier would too, but it skips most of the last layer."""
    return context.scratch / (f"{model}-narrow" if narrow else model)


def write_all(context: Context) -> None:
    for model, shape in context.sizes.shapes.items():
        _write_encoder(folder(context, model), shape)
        _write_narrow(folder(context, model, narrow=True), folder(context, model), shape.width)


def read_weights(context: Context, model: str) -> dict[str, Array]:
    data = np.fromfile(folder(context, model) / "model.safetensors", np.uint8)
    end = 8 + struct.unpack("<Q", data[:8])[0]
    return {
        name: data[end:][slice(*entry["data_offsets"])].view(np.float32).reshape(entry["shape"])
        for name, entry in json.loads(data[8:end].tobytes()).items()
    }


def _random_weights(shape: Shape, vocabulary_size: int) -> dict[str, Array]:
    generator, weights = np.random.default_rng(0), {}

    def add(name: str, *sizes: int, deviation: float, mean: float = 0) -> None:
        weights[name] = generator.standard_normal(sizes, np.float32) * deviation + mean

    def add_linear(name: str, outputs: int, inputs: int, gain: float = 0.5) -> None:
        add(f"{name}.weight", outputs, inputs, deviation=gain * inputs**-0.5)
        add(f"{name}.bias", outputs, deviation=0.02)

    def add_norm(name: str) -> None:
        add(f"{name}.LayerNorm.weight", shape.width, deviation=0.05, mean=1)
        add(f"{name}.LayerNorm.bias", shape.width, deviation=0.02)

    add("embeddings.word_embeddings.weight", vocabulary_size, shape.width, deviation=1)
    add("embeddings.position_embeddings.weight", MAX_TOKENS, shape.width, deviation=0.3)
    add("embeddings.token_type_embeddings.weight", 2, shape.width, deviation=0.05)
    add_norm("embeddings")
    for index in range(shape.layers):
        layer = f"encoder.layer.{index}"
        # Large queries and keys make attention far from uniform, so that a mistake in it shows.
        for name, gain in [("query", 1.5), ("key", 1.5), ("value", 0.7)]:
            add_linear(f"{layer}.attention.self.{name}", shape.width, shape.width, gain)
        add_linear(f"{layer}.attention.output.dense", shape.width, shape.width)
        add_norm(f"{layer}.attention.output")
        add_linear(f"{layer}.intermediate.dense", shape.inner_width, shape.width)
        add_linear(f"{layer}.output.dense", shape.width, shape.inner_width)
        add_norm(f"{layer}.output")
    add_linear("pooler.dense", shape.width, shape.width)
    return weights


def _write_encoder(target: Path, shape: Shape) -> None:
    vocabulary = BUNDLE / "data/vocab.txt"
    vocabulary_size = vocabulary.read_bytes().count(b"\n")
    config = {
        "architectures": ["BertModel"],
        "model_type": "bert",
        "vocab_size": vocabulary_size,
        "hidden_size": shape.width,
        "intermediate_size": shape.inner_width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "max_position_embeddings": MAX_TOKENS,
        "type_vocab_size": 2,
        "hidden_act": "gelu",
        "layer_norm_eps": EPSILON,
    }
    tokenizer = {"tokenizer_class": "BertTokenizer", "model_max_length": MAX_TOKENS}
    _write_json(target / "config.json", config)
    _write_json(target / "tokenizer_config.json", tokenizer | {"do_lower_case": True})
    shutil.copy(vocabulary, target)
    _write_safetensors(target / "model.safetensors", _random_weights(shape, vocabulary_size))


def _write_narrow(target: Path, encoder: Path, width: int) -> None:
    paths = {"Transformer": "", "Pooling": "pooling", "Dense": "dense"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    _write_json(target / "modules.json", modules)
    _write_json(target / "pooling/config.json", {"pooling_mode": "mean"})
    dense = {"in_features": width, "out_features": NARROW_WIDTH, "bias": False}
    _write_json(target / "dense/config.json", dense)
    weight = np.eye(NARROW_WIDTH, width, dtype=np.float32)
    _write_safetensors(target / "dense/model.safetensors", {"linear.weight": weight})
    for file in encoder.iterdir():
        (target / file.name).symlink_to(file)


def _write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def _write_safetensors(path: Path, tensors: dict[str, Array]) -> None:
    header, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, end]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        file.writelines(tensor.data for tensor in tensors.values())
