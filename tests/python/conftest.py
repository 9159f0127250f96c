"""Fixtures for the tests that drive stoker from outside, as a user does."""

import functools
import json
import os
import string
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

CHECKOUT = Path(__file__).resolve().parents[2]

# pytest put this folder there, where its ray/ would pass for the package if Ray were missing.
sys.path.remove(str(Path(__file__).parent))

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Ray reads this as it is imported. Without it, Ray finds its own address by way of a public one.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def stoker_command():
    """The path of the program under test: $STOKER_COMMAND, or else the installed `stoker`."""
    installed = Path(sysconfig.get_path("scripts"), "stoker")
    command = Path(os.environ.get("STOKER_COMMAND", installed)).absolute()
    if not command.is_file():
        pytest.fail(f"{command} does not exist: run `make test`, or set STOKER_COMMAND")
    return str(command)


@pytest.fixture(scope="session")
def run_stoker(stoker_command):
    """run_stoker(*args, status=0, **options) runs the program and gives its CompletedProcess.

    The test fails unless the exit status is `status`; None accepts any. `options` go to
    subprocess.run, and `env` adds to the environment. The streams are text.
    """

    def run(*args, status=0, env=None, **options):
        options = {"capture_output": True, "text": True, "timeout": 600, **options}
        command = [stoker_command, *map(str, args)]
        result = subprocess.run(command, env={**os.environ, **(env or {})}, check=False, **options)
        assert status is None or result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def build_folder():
    """The CMake build folder, for the test programs in it: $STOKER_BUILD."""
    if "STOKER_BUILD" not in os.environ:
        pytest.skip("STOKER_BUILD is not set")
    return Path(os.environ["STOKER_BUILD"]).absolute()


@pytest.fixture(scope="session")
def hub_model():
    """hub_model(name) gives the folder of a Hub model, without its other weight formats.

    It does not use stoker's own download, so the references do not depend on that being right.
    """
    from huggingface_hub import snapshot_download

    @functools.cache
    def folder(name):
        wanted = ["*config*.json", "modules.json", "*token*.json", "vocab.*", "merges.txt"]
        path = snapshot_download(
            name,
            allow_patterns=[*wanted, "*.safetensors"],
            ignore_patterns=["onnx/*", "openvino/*", "data_config.json"],
        )
        return Path(path)

    return folder


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real corpora beside the checkout. They are not part of the project."""
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} does not exist")
    return folder


@pytest.fixture(scope="session")
def sample_posts():
    """The project's own sample table, with the columns id and text."""
    return CHECKOUT / "examples" / "posts.jsonl"


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A random BERT that spells words letter by letter: 32 wide, 2 layers, 128 tokens at most.

    It has no head and no modules.json, so it embeds by mean pooling. Copy it before changing it.
    """
    characters = string.ascii_lowercase + string.digits
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *characters]
    vocabulary += [f"##{character}" for character in characters]
    config = {
        "architectures": ["BertModel"],
        "model_type": "bert",
        "vocab_size": len(vocabulary),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "max_position_embeddings": 128,
        "type_vocab_size": 2,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-12,
        "pad_token_id": 0,
    }
    tokenizer = {"tokenizer_class": "BertTokenizer", "do_lower_case": True, "model_max_length": 128}

    folder = tmp_path_factory.mktemp("tiny_model")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    write_safetensors(folder / "model.safetensors", random_bert_weights(config))
    return folder


def random_bert_weights(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    random = np.random.default_rng(0)
    weights = {}

    def add_linear(name, outputs, inputs):
        weights[f"{name}.weight"] = random.normal(0, inputs**-0.5, (outputs, inputs))
        weights[f"{name}.bias"] = random.normal(0, 0.1, outputs)

    def add_norm(name):
        weights[f"{name}.LayerNorm.weight"] = random.normal(1, 0.1, width)
        weights[f"{name}.LayerNorm.bias"] = random.normal(0, 0.1, width)

    for table, rows in [
        ("word", config["vocab_size"]),
        ("position", config["max_position_embeddings"]),
        ("token_type", config["type_vocab_size"]),
    ]:
        weights[f"embeddings.{table}_embeddings.weight"] = random.normal(0, 1, (rows, width))
    add_norm("embeddings")
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        for projection in ["self.query", "self.key", "self.value", "output.dense"]:
            add_linear(f"{layer}.attention.{projection}", width, width)
        add_norm(f"{layer}.attention.output")
        add_linear(f"{layer}.intermediate.dense", inner, width)
        add_linear(f"{layer}.output.dense", width, inner)
        add_norm(f"{layer}.output")
    add_linear("pooler.dense", width, width)
    return weights


def write_safetensors(path, tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, tensor in tensors.items():
        start = len(data)
        data += tensor.astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, len(data)]}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    path.write_bytes(struct.pack("<Q", len(encoded)) + encoded + data)


@pytest.fixture(scope="session")
def loaded_model(tiny_model):
    """The tiny model through the Python API, in fp32 on two threads."""
    import stoker

    with stoker.load(tiny_model, device="cpu", precision="fp32", threads=2) as model:
        yield model


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one SparkSession of the tests, as `cluster_settings` in spark_support.py describes it."""
    import spark_support

    pytest.importorskip("stoker", reason="the wheel is not installed")
    folder = tmp_path_factory.mktemp("spark")
    settings = spark_support.cluster_settings(folder) | spark_support.log_settings(folder)
    session = spark_support.start_spark(settings | spark_support.connect_settings())
    yield session
    session.stop()


@pytest.fixture(scope="session")
def ray_cluster(tmp_path_factory):
    """The module ray, started as `start_ray` in ray_support.py describes."""
    import ray_support

    pytest.importorskip("stoker", reason="the wheel is not installed")
    with ray_support.start_ray(tmp_path_factory.mktemp("ray_home")) as ray:
        yield ray
