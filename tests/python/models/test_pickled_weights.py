"""pytorch_model.bin as torch.save writes it, and tensor names behind a wrapper's prefix."""

import collections
import functools
import io
import json
import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import torch
import transformers
from image_support import noise, saved
from random_models import TINY_FP32_BOUND, randomize, save_model
from reference import POSTS, assert_vectors_match, load, matrix, reference_logits, sentence_model
from safetensors.torch import load_file
from sentence_transformers.sentence_transformer import modules

import stoker

TEXTS = POSTS[:3]
CLASSIFIER = "AutoModelForSequenceClassification"
FORMATS = {"zip": {}, "legacy": {"_use_new_zipfile_serialization": False}}


def pickled(content, form="zip", **options):
    file = io.BytesIO()
    torch.save(content, file, **FORMATS[form], **options)
    return file.getvalue()


def take_weights(folder):
    """Gives the folder's tensors, and removes their file."""
    tensors = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    (folder / "model.safetensors").unlink()
    return tensors


def outputs(folder, rows=TEXTS, **options):
    with load(folder, **options) as model:
        if options.get("task") == "classify":
            return matrix(model.predict(rows, logits=True)["logits"])
        return matrix(model.predict(rows)["embedding"])


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """classifier(architecture) gives a folder without weights, its tensors, and torch's logits."""

    @functools.cache
    def save(architecture):
        folder = save_model(tmp_path_factory.mktemp(architecture), architecture, CLASSIFIER)
        expected = reference_logits(folder, TEXTS, batch_size=1)
        return folder, take_weights(folder), expected

    return save


@pytest.fixture
def weights(classifier):
    return dict(classifier("bert")[1])


@pytest.fixture
def check(classifier, tmp_path):
    """check(content) runs the classifier with that pytorch_model.bin, or with a dict of files."""

    def run(content, architecture="bert"):
        folder, _, expected = classifier(architecture)
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        files = content if isinstance(content, dict) else {"pytorch_model.bin": content}
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        assert_vectors_match(outputs(tmp_path, task="classify"), expected, "fp32", TINY_FP32_BOUND)

    return run


@pytest.fixture
def refused(check):
    def run(content, reason):
        with pytest.raises(stoker.ModelError, match=rf"pytorch_model\.bin.*{reason}"):
            check(content)

    return run


def reversed_axes(tensor):
    """The same values, stored with the first axis innermost, as a transpose leaves them."""
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


def in_one_storage(tensors):
    """Views at different offsets, of which every other skips elements."""
    flat = torch.zeros(2 * sum(t.numel() for t in tensors.values()) + 3)
    views, start = {}, 3
    for index, (name, tensor) in enumerate(tensors.items()):
        step = 1 + index % 2
        view = flat[start : start + step * tensor.numel() : step].view(tensor.shape)
        views[name], start = view.copy_(tensor), start + step * tensor.numel()
    return views


def rezipped(content, change=lambda members: members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file, "w", compression) as new,
    ):
        for name, data in change({name: old.read(name) for name in old.namelist()}).items():
            new.writestr(name, data)
    return file.getvalue()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("form", FORMATS)
def test_a_state_dict_as_a_module_gives_it(check, weights, form, protocol):
    state = collections.OrderedDict(weights)
    state._metadata = collections.OrderedDict({"": {"version": 1}, "bert": {"version": 1.5}})
    state["bert.embeddings.position_ids"] = torch.arange(70_000).expand(1, -1)
    state["bert.embeddings.token_type_ids"] = torch.zeros(1, dtype=torch.int64).expand(1, 512)
    state["tied.weight"] = state["bert.embeddings.word_embeddings.weight"]
    state |= {"empty": torch.zeros(0, 3), "scalar": torch.tensor(True)}
    for name in ["classifier.weight", "classifier.bias"]:
        state[name] = torch.nn.Parameter(state[name])
    state["classifier.bias"]._is_hf_initialized = True
    check(pickled(state, form, pickle_protocol=protocol))


# ModernBERT's projections are parts of one matrix, and DeBERTa's table is read row by row.
@pytest.mark.parametrize("architecture", ["bert", "modernbert", "deberta-v2", "qwen3"])
@pytest.mark.parametrize("form", FORMATS)
def test_tensors_that_are_not_contiguous(check, classifier, form, architecture):
    tensors = classifier(architecture)[1]
    check(pickled({name: reversed_axes(t) for name, t in tensors.items()}, form), architecture)
    check(pickled(in_one_storage(tensors), form), architecture)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_an_image_model_gives_what_its_safetensors_give(tmp_path, dtype):
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = transformers.ViTConfig(**shape, num_hidden_layers=1, image_size=24, patch_size=8)
    model = randomize(transformers.ViTModel(config))
    model.layernorm.weight.data.fill_(1.5)
    model.to(dtype).save_pretrained(tmp_path)
    processor = {"image_processor_type": "ViTImageProcessor", "size": 24}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    images = [saved(noise(24, 24))]
    expected = outputs(tmp_path, images)

    tensors = {name: reversed_axes(t) for name, t in take_weights(tmp_path).items()}
    tensors["layernorm.weight"] = torch.tensor(1.5, dtype=dtype).expand(32)
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    np.testing.assert_array_equal(outputs(tmp_path, images), expected)


def test_shards(check, weights):
    shard_of = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(weights)}
    files = {"pytorch_model.bin.index.json": json.dumps({"weight_map": shard_of}).encode()}
    for shard, form in zip(sorted(set(shard_of.values())), FORMATS, strict=True):
        files[shard] = pickled({n: t for n, t in weights.items() if shard_of[n] == shard}, form)
    check(files)


def test_a_dense_module(tmp_path):
    model = sentence_model(save_model(tmp_path / "encoder"))
    model.append(randomize(modules.Dense(model.get_embedding_dimension(), 8)))
    model.save(str(tmp_path / "model"), create_model_card=False)
    for folder in [tmp_path / "model", tmp_path / "model" / "2_Dense"]:
        torch.save(take_weights(folder), folder / "pytorch_model.bin")
    assert_vectors_match(outputs(tmp_path / "model"), model.encode(TEXTS))


def test_zip64(check, weights, monkeypatch):
    content = pickled(weights)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # Most sizes and offsets then take 64 bits.
    check(rezipped(content))


class Python2Pickler(pickle._Pickler):
    """Writes `str` as bytes, an OrderedDict as a list of pairs, and a GPU as the location."""

    def save(self, value, save_persistent_id=True):
        if isinstance(value, str):
            data = b"cuda:0" if value == "cpu" else value.encode()
            self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
        elif isinstance(value, collections.OrderedDict):
            self.save_reduce(collections.OrderedDict, (list(map(list, value.items())),))
        else:
            super().save(value, save_persistent_id)


def test_a_file_from_python_2_and_a_gpu(check, weights):
    module = type("module", (), {"Pickler": Python2Pickler, "dump": staticmethod(pickle.dump)})
    content = pickled(collections.OrderedDict(weights), "legacy", pickle_module=module)
    assert b"U\x06cuda:0" in content
    check(content)


@pytest.mark.parametrize("form", FORMATS)
def test_nothing_but_tensors_is_admitted(refused, weights, tmp_path, form):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in [2, 4]:
        content = pickled(weights | {"extra": MakesAFolder()}, form, pickle_protocol=protocol)
        refused(content, r"posix\.mkdir")
    assert not (tmp_path / "made").exists()
    refused(pickled(torch.nn.Identity(), form), r"torch\.nn\.modules\.linear\.Identity.*state_dict")
    refused(pickled({"state_dict": weights, "epoch": 3}, form), '"state_dict" is not a tensor')
    refused(pickled(list(weights.values()), form), "does not hold a state dict")
    refused(pickled({"a": torch.ones(2)._neg_view()}, form), '"a" is a negated')
    refused(pickled({name: t.double() for name, t in weights.items()}, form), "has type F64")


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_download_is_named_wherever_it_ends(refused, form):
    content = pickled({"a": torch.ones(2, 3), "b": torch.ones(4)}, form)
    for size in [*range(0, len(content), len(content) // 30), len(content) - 1]:
        refused(content[:size], "cut off")


def test_other_kinds_of_file_are_named(refused, weights):
    content = pickled(weights)
    refused(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS")
    refused(b"<!doctype html>", "not a file that torch.save wrote")
    refused(pickle.dumps({"a": 1}), "not a file that torch.save wrote")
    refused(rezipped(content, lambda _: {"a/b.txt": b""}), "without .data.pkl")
    refused(rezipped(content, compression=zipfile.ZIP_DEFLATED), "compressed")
    refused(rezipped(content, lambda old: old | {"archive/byteorder": b"big"}), "big-endian")
    legacy = pickled(weights, "legacy")
    refused(legacy.replace(b"little_endianq\x02\x88", b"little_endianq\x02\x89"), "big-endian")
    refused(rezipped(content, lambda old: old | {"archive/data/0": b"1234"}), "past its storage")
    # By this member, torch.load knows what torch.jit.save wrote.
    refused(rezipped(content, lambda old: old | {"archive/constants.pkl": b""}), "TorchScript")


@pytest.mark.parametrize(
    ("opcodes", "reason"),
    [
        (b"(" * 2_000_000, "limit of 1000000 steps"),
        (b")" + b"\x85" * 500_000, "does not hold a state dict"),
        (b"}r\xff\xff\xff\xffU\x01aj\xff\xff\xff\xffs", '"a" is not a tensor'),
        (b"X\xff\xff\xff\xff", "text of 4294967295 bytes"),
        (b"h\x07", "malformed"),
        (
            b"ccollections\nOrderedDict\nq\0NN\x86q\1("
            + b"h\1" * 9999
            + b"t\x85q\2"
            + b"h\0h\2R" * 9999,
            "limit of 1000000 steps",
        ),
    ],
    ids=["long", "deep", "cyclic", "long text", "no memo", "copies"],
)
def test_a_small_file_cannot_take_much_time_or_memory(refused, opcodes, reason):
    members = {"archive/data.pkl": b"\x80\x02" + opcodes + b"."}
    refused(rezipped(pickled({}), lambda _: members), reason)


def test_a_stride_of_zero_cannot_make_a_small_file_a_large_model(refused, weights):
    content = pickled(
        {name: torch.ones(()).expand(t.shape) for name, t in weights.items()}, "legacy"
    )
    refused(content, "more values than its file has bytes")


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert", "qwen3"])
@pytest.mark.parametrize("prefix", ["model.", "module.", "_orig_mod.", "0.auto_model."])
def test_a_wrapped_classifier_keeps_its_head(check, classifier, architecture, prefix):
    tensors = classifier(architecture)[1]
    check(pickled({prefix + name: t for name, t in tensors.items()}), architecture)


def test_a_head_outside_the_wrapped_classifier_is_refused(refused, weights):
    wrapped = {f"model.{name}": tensor for name, tensor in weights.items()}
    refused(pickled(wrapped | {"calibration.weight": torch.ones(2, 2)}), "calibration.weight")
