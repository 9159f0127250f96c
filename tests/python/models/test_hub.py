"""`--model NAME`, against a Hub on loopback and an empty cache."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from fake_hub import FakeHub

model_files = pytest.importorskip("stoker.model_files", reason="the wheel is not installed")

NAME = "example/tiny"
MODULES = [
    {"type": "sentence_transformers.models.Transformer", "path": ""},
    {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
    {"type": "sentence_transformers.models.Normalize", "path": "2_Normalize"},
]
UNWANTED = ["README.md", "pytorch_model.bin", "onnx/model.onnx", "openvino/config.json", "a.py"]
TRAINERS_FILES = ["training_args.bin", "optimizer.bin", "optimizer.pt", "rng_state.pth"]


@pytest.fixture
def plain_files(tiny_model):
    return {file.name: file.read_bytes() for file in tiny_model.iterdir()}


@pytest.fixture
def files(plain_files):
    """The tiny model with first-token pooling, which only modules.json reveals."""
    return plain_files | {
        "modules.json": json.dumps(MODULES).encode(),
        "1_Pooling/config.json": b'{"pooling_mode_cls_token": true}',
    }


@pytest.fixture
def hub(files, tmp_path, monkeypatch):
    with FakeHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.commit = server.publish(NAME, files | dict.fromkeys(UNWANTED, b"unwanted"))
        server.cache = tmp_path / "home" / "hub" / "models--example--tiny"
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.chdir(tmp_path)
        Path("input.jsonl").write_text('{"text": "green tea"}\n')
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def embed(run_stoker):
    def run(model, *flags, **options):
        flags = ["--model", model, "--input", "input.jsonl", "--output", "-", "--quiet", *flags]
        return run_stoker("run", *flags, **options)

    return run


def as_folder(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def cache_as_another_library_would(hub, files):
    as_folder(files, hub.cache / "snapshots" / hub.commit)
    as_folder({"refs/main": hub.commit.encode()}, hub.cache)


def test_downloads_only_what_it_needs_and_then_needs_no_hub(hub, embed, files, tmp_path):
    expected = embed(as_folder(files, tmp_path / "folder")).stdout
    assert embed(NAME).stdout == expected
    assert hub.downloaded() == set(files)
    # With telemetry on, the client adds such things as its PyTorch version, and asks for more.
    assert all(NAME in path and "torch" not in agent for _, path, agent in hub.requests)

    hub.requests.clear()
    again = embed(NAME, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.stdout == expected
    assert hub.requests == []
    assert "stoker.hub" in again.stderr
    assert not re.search("huggingface_hub|pyarrow|numpy", again.stderr)


def test_a_partial_cache_is_completed_or_refused(hub, embed, files, plain_files, tmp_path):
    expected = embed(as_folder(files, tmp_path / "whole")).stdout
    assert embed(as_folder(plain_files, tmp_path / "partial")).stdout != expected
    cache_as_another_library_would(hub, plain_files)

    offline = embed(NAME, status=1, env={"HF_HUB_OFFLINE": "1"})
    assert "may be incomplete" in offline.stderr
    assert embed(NAME).stdout == expected
    assert hub.downloaded() == {"modules.json", "1_Pooling/config.json"}


def test_trusts_the_listing_that_snapshot_download_leaves(hub, embed, files):
    cache_as_another_library_would(hub, files)
    listing = {"format_version": 1, "files": {name: {} for name in [*files, *UNWANTED]}}
    as_folder({f"trees/{hub.commit}.json": json.dumps(listing).encode()}, hub.cache)
    embed(NAME)
    assert hub.requests == []


def test_revision_is_a_branch_or_a_commit(hub, embed, plain_files, tiny_model):
    commit = hub.publish(NAME, plain_files, branch="mean")
    expected = embed(tiny_model).stdout
    assert embed(NAME, "--revision", "mean").stdout == expected
    assert embed(NAME, "--revision", commit).stdout == expected
    assert embed(NAME).stdout != expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["example/absent"], "example/absent is neither a folder nor a model"),
        (["absent"], "as in sentence-transformers/absent"),
        (["https://huggingface.co/example/tiny/tree/main"], "not its address: example/tiny\n"),
        (["example/gated"], "example/gated is gated"),
        (["example/keras"], "example/keras has neither safetensors weights nor pytorch_model.bin"),
        (["example/decoder"], "gpt2"),
        (["example/damaged"], "modules.json: [0] must be an object"),
        (["example/escaping"], "leads out of the model's folder"),
        ([NAME, "--revision", "v9"], "has no revision v9"),
    ],
)
def test_says_why_a_model_cannot_be_had(hub, embed, files, arguments, message):
    hub.publish("example/gated", files)
    hub.gated.add("example/gated")
    others = dict.fromkeys(["tf_model.h5", *TRAINERS_FILES], b"")
    hub.publish("example/keras", {"config.json": files["config.json"], **others})
    hub.publish("example/decoder", files | {"config.json": b'{"model_type": "gpt2"}'})
    hub.publish("example/damaged", files | {"modules.json": b"[1]"})
    escaping = json.dumps([MODULES[0] | {"path": "../other"}]).encode()
    hub.publish("example/escaping", files | {"modules.json": escaping})

    errors = embed(*arguments, status=1).stderr
    assert message in errors
    assert "Traceback" not in errors
    assert "model.safetensors" not in hub.downloaded()


CHAT_CONFIG = b'{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}'


def test_a_chat_model_is_refused_before_its_weights_are_fetched(hub, embed, plain_files):
    hub.publish("example/chat", plain_files | {"config.json": CHAT_CONFIG})
    assert "LlamaForCausalLM, a language model" in embed("example/chat", status=1).stderr
    assert "model.safetensors" not in hub.downloaded()
    embed("example/chat", "--task", "embed", status=1)  # These are not a Llama's weights.
    assert "model.safetensors" in hub.downloaded()


def test_a_language_models_modules_decide_whether_it_is_fetched(hub, files):
    hub.publish("example/chat", files | {"config.json": CHAT_CONFIG})
    script = "import stoker, sys; stoker.load('example/chat', task=sys.argv[1])"
    for task, reason in [("classify", "a language model"), ("auto", "config.json")]:
        assert "model.safetensors" not in hub.downloaded()
        result = subprocess.run(
            [sys.executable, "-c", script, task], capture_output=True, text=True, check=False
        )
        assert re.search(f"ModelError: .*{reason}", result.stderr)
    assert "model.safetensors" in hub.downloaded()


def test_downloads_a_pickle_only_for_want_of_safetensors(hub, embed, plain_files, tiny_model):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load

    pickled = io.BytesIO()
    torch.save(load(plain_files.pop("model.safetensors")), pickled)
    wanted = plain_files | {"pytorch_model.bin": pickled.getvalue()}
    hub.publish("example/pickled", wanted | dict.fromkeys(TRAINERS_FILES, b"unwanted"))
    assert embed("example/pickled").stdout == embed(tiny_model).stdout
    assert hub.downloaded() == set(wanted)

    hub.requests.clear()
    embed("example/pickled")
    assert hub.requests == []


@pytest.mark.parametrize("sign", ["model_head.pkl", "config_setfit.json"])
def test_a_setfit_model_embeds_only_when_asked(hub, embed, files, sign):
    hub.publish("example/setfit", files | {sign: b"{}"})
    assert "SetFit" in embed("example/setfit", status=1).stderr
    assert "model.safetensors" not in hub.downloaded()
    assert embed("example/setfit", "--task", "embed").stdout == embed(NAME).stdout
    assert "SetFit" in embed("example/setfit", status=1, env={"HF_HUB_OFFLINE": "1"}).stderr


def test_downloads_static_embeddings(hub, embed):
    from safetensors.numpy import save
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "green": 1, "tea": 2}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    table = np.float32([[9, 9], [1, 2], [5, 6]])
    static = {
        "modules.json": json.dumps([STATIC | {"path": "0_Static"}]).encode(),
        "0_Static/tokenizer.json": tokenizer.to_str().encode(),
        "0_Static/model.safetensors": save({"embedding.weight": table}),
    }
    hub.publish("example/static", static)
    assert json.loads(embed("example/static").stdout)["embedding"] == [3, 4]


def test_a_cache_that_knows_nothing_of_rare_files_needs_no_hub(hub, embed):
    expected = embed(NAME).stdout
    for pattern in ["*setfit*", "*.pkl", "chat_template.*", "bpe.codes", "*.model"]:
        markers = list((hub.cache / ".no_exist" / hub.commit).glob(pattern))
        assert markers
        for marker in markers:
            marker.unlink()
    assert embed(NAME, env={"HF_HUB_OFFLINE": "1"}).stdout == expected


@pytest.mark.parametrize("path", ["./tiny", "/absent/tiny", "a/b/c", "tiny/", "input.jsonl"])
def test_a_mistyped_folder_is_not_sent_to_the_hub(hub, embed, path):
    errors = embed(path, status=1).stderr
    assert path in errors
    assert "folder" in errors
    assert hub.requests == []


def test_an_unreachable_hub_is_a_plain_error(hub, embed):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        errors = embed(NAME, status=1, env={"HF_ENDPOINT": endpoint}).stderr
    assert "Connection refused" in errors
    assert "not in the cache" in errors
    assert "Traceback" not in errors


def test_ctrl_c_stops_a_download_and_leaves_a_usable_cache(hub, embed, stoker_command):
    hub.stall_weights = True
    command = [stoker_command, "run", "--model", NAME, "--input", "input.jsonl", "--output", "-"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert hub.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=10)
    assert process.returncode != 0
    assert "Traceback" not in errors

    hub.stall_weights = False
    assert len(json.loads(embed(NAME).stdout)["embedding"]) == 32


def fetched_from(folder):
    """Every name that stoker asks a repository with this content for."""
    asked = []

    def fetch(name):
        asked.append(name)
        return folder / name if (folder / name).exists() else None

    model_files.fetch_needed_files(fetch)
    return asked


def test_follows_modules_into_folders_and_indexes_into_shards(files, tmp_path):
    dense = {"type": "sentence_transformers.models.Dense", "path": "projection"}
    index = {"weight_map": {"a": "one.safetensors", "b": "two.safetensors", "c": "one.safetensors"}}
    repository = {
        "modules.json": json.dumps([MODULES[0] | {"path": "0_Encoder"}, dense]).encode(),
        "0_Encoder/config.json": files["config.json"],
        "0_Encoder/model.safetensors.index.json": json.dumps(index).encode(),
    }
    assert {
        "0_Encoder/one.safetensors",
        "0_Encoder/two.safetensors",
        "0_Encoder/tokenizer.json",
        "projection/config.json",
        "projection/model.safetensors",
    } <= set(fetched_from(as_folder(repository, tmp_path)))


STATIC = {"type": "sentence_transformers.models.StaticEmbedding"}
BERT = {"config.json": {"model_type": "bert"}}


@pytest.mark.parametrize(
    ("described", "wanted", "unwanted"),
    [
        (BERT, ["spm.model", "model.safetensors"], ["pytorch_model.bin"]),
        (BERT, ["tokenizer.json", "chat_template.jinja", "chat_template.json"], ["spiece.model"]),
        (BERT, ["tokenizer.json", "bpe.codes", "vocab.txt"], []),
        (BERT, ["config_setfit.json", "model.safetensors"], ["model_head.pkl"]),
        (BERT | {"modules.json": MODULES}, ["model_head.pkl", "pytorch_model.bin"], []),
        (
            BERT | {"pytorch_model.bin.index.json": {"weight_map": {"a": "1.bin"}}},
            ["1.bin"],
            TRAINERS_FILES,
        ),
        (
            {"config.json": {}, "modules.json": [STATIC | {"path": "."}]},
            ["tokenizer.json", "model.safetensors"],
            [],
        ),
        ({"config.json": {"model_type": "model2vec"}}, ["pipeline.skops", "tokenizer.json"], []),
        (
            {"modules.json": [STATIC | {"path": "0_Static"}]},
            ["0_Static/tokenizer.json", "0_Static/model.safetensors"],
            [],
        ),
    ],
)
def test_fetches_what_each_kind_of_repository_needs(tmp_path, described, wanted, unwanted):
    repository = {name: json.dumps(content).encode() for name, content in described.items()}
    repository |= dict.fromkeys(wanted + unwanted, b"")
    fetched = [name for name in fetched_from(as_folder(repository, tmp_path)) if name in repository]
    assert set(fetched) == {*described, *wanted}
    # The loader must be able to refuse a model before its weights come.
    assert not any(map(model_files.is_weights, fetched[:-1]))


def test_asks_for_every_file_that_the_loaders_name(files, tmp_path):
    sources = Path(__file__).parents[3] / "src" / "stoker"
    code = "".join(f.read_text() for d in ["model", "text"] for f in (sources / d).rglob("*.cpp"))
    named = set(
        re.findall(r'"(\w[\w.]*\.(?:json|txt|safetensors|bin|jinja|model|codes|pkl|skops))"', code)
    )
    bare = {name: files[name] for name in ["modules.json", "config.json"]}
    asked = set(fetched_from(as_folder(bare, tmp_path)))
    for_images = bare | {"config.json": b'{"model_type": "vit", "patch_size": 16}'}
    asked |= set(fetched_from(as_folder(for_images, tmp_path)))
    for_static = {"modules.json": json.dumps([STATIC | {"path": "."}]).encode()}
    asked |= set(fetched_from(as_folder(for_static, tmp_path)))
    assert "config.json" in named
    assert named - asked == {"data.pkl", "constants.pkl"}  # These are inside pytorch_model.bin.


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"])
def test_finds_the_cache_where_huggingface_hub_does(variable):
    script = (
        "from huggingface_hub.constants import HF_HUB_CACHE\n"
        "from stoker.hub_cache import cache_root\n"
        "print(HF_HUB_CACHE, cache_root())"
    )
    env = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    env |= {"HOME": "/home/user", "PLACE": "place", variable: "~/$PLACE"}
    if metadata.version("huggingface_hub").startswith("0."):  # Some of these expand nothing.
        env[variable] = "/home/user/place"
    theirs, ours = subprocess.check_output([sys.executable, "-c", script], env=env).split()
    assert ours == theirs
    assert ours.startswith(b"/home/user/place")


CAUSAL = {"config.json": {"architectures": ["Qwen3ForCausalLM"]}}
POOLED = CAUSAL | {"modules.json": MODULES}
SCORER = {"architectures": ["Qwen3ForSequenceClassification"], "num_key_value_heads": 2}
IN_CONFIG = {"tokenizer_config.json": {"chat_template": "a"}}
BERTWEET = {"tokenizer_class": "BertweetTokenizer"}


@pytest.mark.parametrize(
    ("described", "task", "unknown", "is_needed"),
    [
        (CAUSAL, "embed", "chat_template.", False),
        (POOLED, "auto", "chat_template.", False),
        (POOLED, "zero-shot", "chat_template.jinja", True),
        (CAUSAL, "auto", "chat_template.json", True),
        (CAUSAL | IN_CONFIG, "rerank", "chat_template.jinja", True),
        (CAUSAL | IN_CONFIG, "rerank", "chat_template.json", False),
        (CAUSAL | {"chat_template.jinja": "a"}, "auto", "chat_template.json", False),
        ({"config.json": SCORER}, "rerank", "chat_template.jinja", True),
        ({"config.json": BERTWEET}, "auto", "bpe.codes", True),
        (
            BERT | {"tokenizer_config.json": {"tokenizer_class": "PhobertTokenizer"}},
            "embed",
            "bpe.codes",
            True,
        ),
    ],
)
def test_a_cache_must_know_only_the_files_that_the_job_reads(
    tmp_path, described, task, unknown, is_needed
):
    as_folder({name: json.dumps(content).encode() for name, content in described.items()}, tmp_path)

    def find(file):
        if file.startswith(unknown):
            raise model_files.NotCached(file)
        return tmp_path / file if file in described else None

    try:
        model_files.fetch_needed_files(find, task)
    except model_files.NotCached:
        assert is_needed
    else:
        assert not is_needed
