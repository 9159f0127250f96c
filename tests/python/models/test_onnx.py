"""--model file.onnx, on ONNX Runtime."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from api_support import stoker
from huggingface_hub import snapshot_download
from reference import POSTS, assert_vectors_match, matrix, reference_embeddings

TEXTS = ["ab", "c", "de f"]
IDS = [[2, 37, 74, 3], [2, 39, 3], [2, 40, 77, 42, 3]]  # In the vocabulary of `tiny_model`.

# A token's vector is (id, 1).
TOKEN_VECTORS = """
    ids = Cast <to = 1> (input_ids)
    mask = Cast <to = 1> (attention_mask)
    last = Constant <value = int64[1] {2}> ()
    first_value = Unsqueeze (ids, last)
    second_value = Unsqueeze (mask, last)
    tokens = Concat <axis = 2> (first_value, second_value)
"""
TOKEN_INPUTS = "int64[B, T] input_ids, int64[B, T] attention_mask"


def write(file, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), file)
    return file


@pytest.fixture
def export(tiny_model, tmp_path):
    """export(output, node, files) writes a model that takes tokens, beside a tokenizer."""

    def make(output, node, files=()):
        for name in ["vocab.txt", "tokenizer_config.json"]:
            shutil.copy(tiny_model / name, tmp_path)
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(json.dumps(content))
        graph = f"({TOKEN_INPUTS}) => ({output}) {{ {TOKEN_VECTORS} {node} }}"
        return write(tmp_path / "model.onnx", graph)

    return make


def score(file, data=TEXTS, **options):
    with stoker.load(file, device="cpu", **options) as model:
        return model.predict(data)


def test_a_real_export_on_the_command_line(predict, hub_model):
    files = ["onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json"]
    folder = Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files))
    results = predict(folder / "onnx" / "model.onnx", POSTS[:30], precision="auto")
    vectors = matrix(results["embedding"])
    expected = reference_embeddings(hub_model("sentence-transformers/all-MiniLM-L6-v2"), POSTS[:30])
    # The export has no modules.json to ask for the norm.
    assert_vectors_match(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), expected)


HIDDEN = ("float[B, T, 2] last_hidden_state", "last_hidden_state = Identity (tokens)")
LARGEST = "= ReduceMax <axes = [1], keepdims = 0> (tokens)"


def modules(*kinds):
    return [{"type": f"sentence_transformers.models.{kind}", "path": kind} for kind in kinds]


def test_token_vectors_are_pooled_as_the_files_say(export):
    means = np.array([[np.mean(ids), 1] for ids in IDS])
    assert_vectors_match(stoker.to_numpy(score(export(*HIDDEN))), means)

    files = {
        "modules.json": modules("Transformer", "Pooling", "Normalize"),
        "Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
    }
    firsts = np.array([[2, 1]] * 3) / np.sqrt(5)
    assert_vectors_match(stoker.to_numpy(score(export(*HIDDEN, files))), firsts)

    with pytest.raises(stoker.ModelError, match="more than a mean or a first token"):
        score(export(*HIDDEN, {"modules.json": modules("Transformer", "Pooling", "Dense")}))


def test_a_sentence_embedding_with_its_prompt(export):
    prompts = {"prompts": {"last": "z9 "}, "default_prompt_name": "last"}
    files = {"config_sentence_transformers.json": prompts}
    file = export("float[B, 2] sentence_embedding", f"sentence_embedding {LARGEST}", files)
    assert score(file)["embedding"].to_pylist() == [[108, 1]] * 3
    assert score(file, prompt="")["embedding"].to_pylist() == [[max(ids), 1] for ids in IDS]
    with pytest.raises(stoker.UsageError, match="has no `task` classify"):
        score(file, task="classify")


def test_logits_get_their_labels(export):
    head = ("float[B, 2] logits", f"logits {LARGEST}")
    assert score(export(*head))["logits"].to_pylist() == [[max(ids), 1] for ids in IDS]
    labelled = export(*head, {"config.json": {"id2label": {"0": "large", "1": "small"}}})
    assert score(labelled)["prediction"].to_pylist() == ["large"] * 3
    assert score(labelled, returns="logits").column_names == ["text", "logits", "inference_error"]
    with pytest.raises(stoker.ModelError, match=r"shape \[2\] a row, which does not fit"):
        score(export(*head, {"config.json": {"id2label": dict(enumerate("abc"))}}))


def test_a_tokenizer_is_found_or_named(export, tiny_model, tmp_path):
    (tmp_path / "alone").mkdir()
    file = shutil.copy(export(*HIDDEN), tmp_path / "alone")
    with pytest.raises(stoker.UsageError, match="give `tokenizer`"):
        score(file)
    assert score(file, tokenizer=tiny_model)["embedding"][1][0].as_py() == pytest.approx(44 / 3)


@pytest.mark.parametrize("rows", ["B", "1"])
def test_columns_are_fitted_to_the_inputs(tmp_path, rows):
    column = f"float[{rows}, 1]"
    graph = f"({column} a, {column} b) => ({column} less, {column} more)"
    file = write(tmp_path / "m.onnx", graph + "{ less = Sub (a, b) more = Add (a, b) }")
    data = {"id": ["x", "y"], "b": [1, 2], "a": [10.0, 20.0]}
    assert score(file, data)["less"].to_pylist() == [[9], [18]]
    swapped = score(file, {"p": [1], "q": [3]}, columns=["q", "p"], returns="less:float32")
    assert swapped.to_pylist() == [{"p": 1, "q": 3, "less": 2, "inference_error": None}]

    for options, message in [
        ({"columns": ["a"]}, r"has the inputs \['a', 'b'\], but `columns` gives \['a'\]"),
        ({"returns": "most"}, r"m.onnx has \['less', 'more'\]"),
        ({"precision": "bf16"}, "cannot change an ONNX file"),
    ]:
        with pytest.raises(stoker.UsageError, match=message):
            score(file, data, **options)


def test_a_job_is_resumed_while_the_file_is_the_same(export, tmp_path, sample_posts):
    def run(file):
        return stoker.run(file, sample_posts, tmp_path / "out", device="cpu")

    file = export(*HIDDEN)
    assert run(file)["rows"] == run(file)["resumed_rows"] == 203
    with pytest.raises(stoker.OutputError, match="the model has changed"):
        run(export(HIDDEN[0], "last_hidden_state = Neg (tokens)"))


def test_what_is_missing_or_damaged(export, tmp_path):
    file = export(*HIDDEN)
    with pytest.raises(stoker.DeviceError, match="0 usable GPUs"):
        stoker.load(file, device="cuda")
    (tmp_path / "modules.json").write_text("[")
    with pytest.raises(stoker.ModelError, match=r"modules\.json is damaged"):
        score(file)
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(stoker.ModelError, match="ONNX Runtime cannot load"):
        score(file)
    with pytest.raises(stoker.ModelError, match=r"absent\.onnx does not exist"):
        score(tmp_path / "absent.onnx")


def test_external_data_is_read_once_and_counts_as_the_model(tmp_path):
    def export(factor):
        model = onnx.load(write(tmp_path / "m.onnx", "(float[B, 1] x) => (float[B, W] y) {}"))
        weights = onnx.numpy_helper.from_array(np.full((1, 4096), factor, np.float32), "w")
        model.graph.initializer.append(weights)
        model.graph.node.append(onnx.helper.make_node("Mul", ["x", "w"], ["y"]))
        (tmp_path / "weights.bin").write_bytes(b"")
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    (tmp_path / "in.jsonl").write_text('{"x": 1}')
    job = (tmp_path / "in.jsonl", tmp_path / "out")
    with stoker.load(export(2), device="cpu") as model:
        model.run(*job)
        export(3)
        assert set(model.predict({"x": [1]})["y"][0].as_py()) == {2}
    with pytest.raises(stoker.OutputError, match="the model has changed"):
        stoker.run(tmp_path / "m.onnx", *job, device="cpu")


@pytest.mark.parametrize(("kind", "value"), [("int64", 1.5), ("int8", 300), ("float", 1e300)])
def test_an_input_that_its_type_would_change(tmp_path, kind, value):
    file = write(tmp_path / "m.onnx", f"({kind}[B] x) => ({kind}[B] y) {{ y = Identity (x) }}")
    scored = score(file, {"x": [1, value]}, max_errors=1)
    assert scored["y"].to_pylist() == [1, None]
    assert f"takes {kind}, not {value}" in scored["inference_error"][1].as_py()


def test_the_saved_settings_of_an_export(export):
    def with_options(**options):
        files = {"modules.json": [{"type": "Transformer", "path": ""}]}
        files["config_sentence_transformers.json"] = options
        output = "float[B, T, 2] last_hidden_state"
        return export(output, "last_hidden_state = Identity (tokens)", files)

    vectors = matrix(score(with_options(truncate_dim=1))["embedding"])
    np.testing.assert_allclose(vectors, [[np.mean(ids)] for ids in IDS], rtol=1e-6)
    with pytest.raises(stoker.ModelError, match='model_type "SparseEncoder"'):
        score(with_options(model_type="SparseEncoder"))
