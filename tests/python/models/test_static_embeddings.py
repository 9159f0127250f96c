"""Static embeddings against sentence-transformers and model2vec's rules, and foreign heads."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from random_models import make_tokenizer
from reference import AWKWARD_TEXTS, INSTRUCTION_SETS, LONG_TEXT, POSTS, matrix
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, StaticEmbedding
from tokenizers import Tokenizer

import stoker

TEXTS = [*POSTS[:20], *AWKWARD_TEXTS, "東京 東京", " " * 5000 + "late"]
TABLE_WIDTH = 37


def bare_tokenizer(architecture="bert"):
    return Tokenizer.from_str(make_tokenizer(architecture).backend_tokenizer.to_str())


def random_table(rows):
    return np.random.default_rng(5).normal(size=(rows, TABLE_WIDTH)).astype(np.float32)


def save_module(folder, tokenizer, *later, **options):
    module = StaticEmbedding(tokenizer, random_table(tokenizer.get_vocab_size()))
    model = SentenceTransformer(modules=[module, *later], device="cpu", **options)
    model.save(str(folder), create_model_card=False)
    return model.double()  # In fp32, its sum of thousands of tokens drifts.


def save_model2vec(folder, architecture="bert", dtype="float32", clusters=None, **config):
    tokenizer = bare_tokenizer(architecture)
    size = tokenizer.get_vocab_size()
    tensors = {"embeddings": (30 * random_table(clusters or size)).astype(dtype)}
    if clusters:
        random = np.random.default_rng(6)
        tensors |= {"mapping": random.integers(clusters, size=size), "weights": random.random(size)}
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"model_type": "model2vec"} | config))
    return folder


def model2vec_embeddings(folder, texts):
    """What `StaticModel.from_pretrained(folder).encode(texts)` computes in model2vec 0.13."""
    config = json.loads((folder / "config.json").read_text())
    tensors = load_file(folder / "model.safetensors")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    vocabulary = tokenizer.get_vocab()
    unknown = vocabulary.get("[UNK]", vocabulary.get("<unk>"))
    table = tensors["embeddings"].astype(np.float64)
    if "mapping" in tensors:
        table = table[tensors["mapping"]] * tensors["weights"][:, None]
    limit = config.get("max_length", 512)
    characters = limit and limit * int(np.median([len(token) for token in vocabulary]))
    vectors = np.zeros((len(texts), TABLE_WIDTH))
    for vector, text in zip(vectors, texts, strict=True):
        ids = tokenizer.encode(text[:characters], add_special_tokens=False).ids[:limit]
        if ids := [each for each in ids if each != unknown]:
            vector += table[ids].mean(axis=0)
            vector /= np.linalg.norm(vector) if config.get("normalize") else 1
    return vectors


def embed(folder, texts=TEXTS, **options):
    with stoker.load(folder, quiet=True, **options) as model:
        return matrix(model.predict(texts)["embedding"])


def assert_close(actual, expected):
    """A vector of zeros must be met exactly."""
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected) <= 1e-5 * np.linalg.norm(expected, axis=1)[:, None]).all()


@pytest.fixture(scope="module")
def potion(tmp_path_factory):
    return save_model2vec(tmp_path_factory.mktemp("potion"), normalize=True)


@pytest.mark.parametrize("architecture", ["bert", "xlm-roberta", "roberta"])
def test_a_static_embedding_module(architecture, tmp_path):
    reference = save_module(tmp_path, bare_tokenizer(architecture))
    assert_close(embed(tmp_path), reference.encode(TEXTS))


@pytest.mark.parametrize("direction", ["left", "right"])
def test_its_truncation_prompts_and_normalizing(direction, tmp_path):
    tokenizer = bare_tokenizer()
    tokenizer.enable_truncation(20, direction=direction)
    options = {"prompts": {"query": "find: "}, "default_prompt_name": "query", "truncate_dim": 9}
    reference = save_module(tmp_path, tokenizer, Normalize(), **options)
    assert_close(embed(tmp_path), reference.encode(TEXTS))
    assert_close(embed(tmp_path, prompt=""), reference.encode(TEXTS, prompt=""))


def test_a_module_in_a_folder_of_its_own(tmp_path):
    reference = save_module(tmp_path / "0_StaticEmbedding", bare_tokenizer())
    module = {"path": "0_StaticEmbedding", "type": "sentence_transformers.models.StaticEmbedding"}
    (tmp_path / "modules.json").write_text(json.dumps([module]))
    assert_close(embed(tmp_path), reference.encode(TEXTS))


MODEL2VEC_CASES = [
    {},
    {"normalize": True, "dtype": "float16", "max_length": 16},
    {"dtype": "int8", "clusters": 11, "max_length": None},
    {"normalize": True, "dtype": "float64", "architecture": "xlm-roberta"},
]


@pytest.mark.parametrize("settings", MODEL2VEC_CASES, ids=str)
def test_a_model2vec_folder(settings, tmp_path):
    folder = save_model2vec(tmp_path, **settings)
    assert_close(embed(folder), model2vec_embeddings(folder, TEXTS))


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_each_instruction_set(instruction_set, tmp_path):
    folder = save_model2vec(tmp_path, clusters=11)
    assert_close(
        embed(folder, instruction_set=instruction_set), model2vec_embeddings(folder, TEXTS)
    )


def test_only_sentence_transformers_reads_one_without_its_config(tmp_path):
    folder = save_model2vec(tmp_path, clusters=11)
    (folder / "config.json").unlink()
    module = {"name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "modules.json").write_text(json.dumps([module]))
    assert_close(embed(folder), SentenceTransformer(str(folder), device="cpu").encode(TEXTS))


def test_windows_cover_a_long_text(tmp_path):
    reference = save_module(tmp_path, bare_tokenizer())
    texts = ["", "short", LONG_TEXT]
    assert_close(embed(tmp_path, texts, max_length=50, long="window"), reference.encode(texts))


def test_a_row_does_not_depend_on_its_batch(potion):
    together = embed(potion, threads=2)
    assert np.array_equal(embed(potion, TEXTS[::-1], batch_size=1)[::-1], together)


def test_it_runs_on_the_cpu_whatever_the_device(potion, run_stoker, sample_posts, tmp_path):
    job = ["--model", potion, "--input", sample_posts, "--output", tmp_path / "out.parquet"]
    result = run_stoker("run", *job, "--device", "cuda", "--stats", tmp_path / "stats.json")
    assert "static embeddings run on the CPU" in result.stderr
    settings = json.loads((tmp_path / "stats.json").read_text())["settings"]
    assert (settings["device"], settings["precision"]) == ("cpu", "fp32")


def test_beside_a_transformer_that_takes_the_jobs_precision(potion, tiny_model):
    models = {"fast": potion, "deep": tiny_model}
    with stoker.load(models, device="cpu", precision="int16", quiet=True) as both:
        results = both.predict(POSTS[:5])
    assert np.array_equal(matrix(results["fast_embedding"]), embed(potion, POSTS[:5]))
    alone = embed(tiny_model, POSTS[:5], device="cpu", precision="int16")
    assert np.array_equal(matrix(results["deep_embedding"]), alone)


def test_the_doctor_and_the_tuner(potion, tmp_path):
    pq.write_table(pa.table({"text": POSTS[:50]}), tmp_path / "a.parquet")
    with stoker.load(potion, quiet=True) as model:
        found = stoker.doctor(model, tmp_path / "a.parquet", budget=0.3)
        tuned = stoker.tune(model, tmp_path / "a.parquet", budget=0.2)
    assert min(found["rows_per_second"].values()) > 0
    assert "int8" not in str(found)
    assert [trial for trial in tuned["trials"] if trial["failure"]] == []


def test_a_plan_gives_it_no_gpu_memory(potion, tiny_model):
    def gpu_bytes(model):
        return stoker.plan(nodes=2, cores=8, gpus=1, model=model)["task_gpu_memory_bytes"]

    assert gpu_bytes(potion) == 0
    assert gpu_bytes({"fast": potion, "deep": tiny_model}) == gpu_bytes(tiny_model)


def test_options_that_need_layers_are_refused(potion, refusal):
    assert "always computed in fp32" in refusal(potion, "--precision", "int8", status=2)
    assert "no head for --task classify" in refusal(potion, "--task", "classify", status=1)


def test_a_dense_module_is_refused(tmp_path):
    save_module(tmp_path, bare_tokenizer(), Dense(TABLE_WIDTH, 4))
    with pytest.raises(stoker.ModelError, match=r"Dense.*only Normalize may follow"):
        stoker.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("mapping", lambda rows: rows + 1, "the row 11, but embeddings has 11 rows"),
        ("mapping", lambda rows: rows - 1, "the row -1"),
        ("mapping", lambda rows: rows.astype("float32"), "has type F32"),
        ("weights", lambda weights: weights[:-1], "but the tokenizer has"),
        ("embeddings", lambda table: table[0], "must be a matrix"),
        ("embeddings", lambda table: table[:, :0], "must be a matrix"),
    ],
)
def test_damaged_tensors_are_named(name, change, complaint, tmp_path):
    file = save_model2vec(tmp_path, clusters=11) / "model.safetensors"
    tensors = load_file(file)
    save_file(tensors | {name: change(tensors[name])}, file)
    with pytest.raises(stoker.ModelError, match=f"tensor {name} .*{complaint}"):
        stoker.load(tmp_path)


@pytest.mark.parametrize("file", ["model_head.pkl", "config_setfit.json"])
def test_a_setfit_model_embeds_only_if_asked(file, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "setfit")
    (folder / file).write_text("{}")
    for options in {}, {"task": "classify"}, {"engine": "torch", "device": "cpu"}:
        with pytest.raises(stoker.ModelError, match=r"SetFit.*pickled classifier.*runs its body"):
            stoker.load(folder, **options)
    assert np.array_equal(embed(folder, ["a"], task="embed"), embed(tiny_model, ["a"]))


def test_so_does_a_model2vec_classifier(potion, tmp_path):
    folder = shutil.copytree(potion, tmp_path / "pipeline")
    (folder / "head.safetensors").touch()
    with pytest.raises(stoker.ModelError, match="model2vec pipeline"):
        stoker.load(folder)
    assert np.array_equal(embed(folder, task="embed"), embed(potion))
