"""load, predict and run: results, keywords and errors."""

import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from api_support import assert_same_vectors, run_script, stoker

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="module")
def posts(sample_posts):
    return pyarrow.json.read_json(sample_posts)


@pytest.fixture
def command_line(run_stoker, tiny_model, sample_posts, tmp_path):
    def results(*flags):
        job = ["--model", tiny_model, "--input", sample_posts, "--precision", "fp32", *flags]
        run_stoker("run", *job, "--device", "cpu", "--output", tmp_path / "command.parquet")
        return pq.read_table(tmp_path / "command.parquet")

    return results


def test_predict_gives_what_the_command_line_writes(loaded_model, posts, command_line):
    expected = command_line("--keep", "text,id", "--prefix", "m_", "--prompt", "query: ")
    results = loaded_model.predict(posts, keep=["text", "id"], prefix="m_", prompt="query: ")
    assert results.column_names == ["text", "id", "m_embedding", "m_inference_error"]
    assert results.drop(["m_embedding"]) == expected.drop(["m_embedding"])
    assert_same_vectors(*(stoker.to_numpy(t, "m_embedding") for t in (results, expected)))


def test_run_gives_what_the_command_line_writes(
    loaded_model, tiny_model, sample_posts, command_line, tmp_path
):
    expected = stoker.to_numpy(command_line())
    options = {"precision": "fp32", "device": "cpu", "stats": tmp_path / "stats.json"}
    stats = stoker.run(model=tiny_model, input=sample_posts, output=tmp_path / "a", **options)
    assert stats == json.loads((tmp_path / "stats.json").read_text())
    assert stats["rows"] == len(expected)
    assert_same_vectors(stoker.to_numpy(pq.read_table(tmp_path / "a")), expected)

    assert loaded_model.run([sample_posts], tmp_path / "a")["resumed_rows"] == len(expected)
    loaded_model.run(sample_posts, tmp_path / "b.parquet", keep=[])
    assert_same_vectors(stoker.to_numpy(pq.read_table(tmp_path / "b.parquet")), expected)


def test_a_calls_keywords_leave_the_next_call_alone(loaded_model, tiny_model):
    def vector(model, text, **options):
        return stoker.to_numpy(model.predict([text], **options))

    plain = vector(loaded_model, "tide")
    for prompt in "abcdefa":  # More than the model keeps ready.
        expected = vector(loaded_model, f"{prompt} tide")
        assert_same_vectors(vector(loaded_model, "tide", prompt=f"{prompt} "), expected)
    assert_same_vectors(vector(loaded_model, "tide"), plain)

    with stoker.load(tiny_model, precision="fp32", prompt="a ", keep=[]) as prompted:
        assert prompted.predict(["x"]).column_names == ["embedding", "inference_error"]
        assert_same_vectors(vector(prompted, "tide"), expected)
        assert_same_vectors(vector(prompted, "tide", prompt=""), plain)


def test_a_hub_model_classifies_and_pickles_with_its_commit(hub_model):
    commit = hub_model(SENTIMENT).name
    with stoker.load(SENTIMENT, threads=1) as model:
        results = model.predict(["a wonderful day", "a dreadful day"], top_k=2, logits=True)
        assert results["prediction"].to_pylist() == ["POSITIVE", "NEGATIVE"]
        assert stoker.to_numpy(results, "logits").argmax(axis=1).tolist() == [1, 0]
        assert "top" not in model.predict(["a day"]).column_names
        assert model.__reduce__()[1] == ({"model": SENTIMENT, "revision": commit, "threads": 1},)


def test_pickles_as_its_name_and_the_settings_asked_for(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_model.parent)
    with stoker.load(tiny_model.name, max_length=9, prefix="m_") as model:
        pickled = pickle.dumps(model)
        expected = model.predict(["a long enough text"])
    assert len(pickled) < 500
    assert b"threads" not in pickled
    monkeypatch.chdir(tmp_path)
    with pickle.loads(pickled) as copy:
        assert copy.predict(["a long enough text"]) == expected


def test_keywords_override_a_config_file(tiny_model, sample_posts, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        f"model = '{tiny_model}'\ninput = ['{sample_posts}']\nthreads = 1\nmax_length = 7\n"
    )
    with stoker.load(config=config, max_length=np.int64(8), threads=None) as model:
        assert (model.settings["threads"], model.settings["max_length"]) == (1, 8)
    stats = stoker.run(config=config, output=tmp_path / "out.parquet", memory_limit="2MiB")
    assert (stats["settings"]["max_length"], stats["settings"]["memory_limit"]) == (7, 2 << 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colum": "text"}, "did you mean 'column'"),
        ({"threads": 2}, "`threads` is a keyword of stoker.load"),
        ({"overwrite": True}, "`overwrite` is a keyword of a run over files"),
        ({"column": "body"}, '`column` "body" is not in the input, whose columns are "n", "a"'),
        ({"column": "n"}, "holds int64, not text"),
        ({}, 'name one with `column`: "a", "Embedding"'),
        ({"column": "a"}, "'Embedding' clashes with a result column.*`prefix`"),
        ({"column": "a", "keep": "b"}, '`keep` takes whole columns, and "b" is not one'),
        ({"column": "a", "top_k": 2}, "`top_k` is for `task` classify"),
        ({"max_errors": -1}, "`max_errors` takes a number of rows"),
        ({"quiet": "yes"}, "`quiet` takes true or false"),
        ({"prefix": object()}, "`prefix` cannot take a value of type object"),
        ({"prefix": "\ud83d"}, "`prefix` is not valid text"),
        ({"prefix": "a\0"}, "null character"),
    ],
)
@pytest.mark.parametrize("method", ["predict", "stream"])
def test_wrong_usage_is_refused_at_the_call(loaded_model, method, options, message):
    table = pa.table({"n": [1], "a": ["x"], "Embedding": ["y"]})
    with pytest.raises(stoker.UsageError, match=message):
        getattr(loaded_model, method)(table, **options)


def test_each_kind_of_failure_has_its_class(tiny_model, sample_posts, tmp_path):
    damaged = shutil.copytree(tiny_model, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"short")
    (tmp_path / "file").touch()
    for kind, message, call in [
        (stoker.UsageError, "`model` is required", stoker.load),
        (stoker.UsageError, "`output` is required", lambda: stoker.run(tiny_model, sample_posts)),
        (stoker.UsageError, "`config`", lambda: stoker.load(config=tmp_path / "absent.toml")),
        (stoker.ModelError, "model.safetensors", lambda: stoker.load(damaged)),
        (stoker.ModelError, "`model` .* is a file", lambda: stoker.load(tmp_path / "file")),
        (stoker.DeviceError, "cuda", lambda: stoker.load(tiny_model, device="cuda:1000")),
        (
            stoker.InputError,
            "absent.csv",
            lambda: stoker.run(tiny_model, tmp_path / "absent.csv", tmp_path / "out"),
        ),
        (
            stoker.OutputError,
            "file",
            lambda: stoker.run(tiny_model, sample_posts, tmp_path / "file" / "out.parquet"),
        ),
    ]:
        with pytest.raises(stoker.Error, match=message) as raised:
            call()
        assert type(pickle.loads(pickle.dumps(raised.value))) is kind


def test_a_failed_row_stays_and_is_reported(loaded_model, caplog):
    table = pa.table({"text": [b"fine", b"\xff", None]})
    seen = []
    results = loaded_model.predict(table, column="text", on_stats=seen.append)
    assert results["embedding"].is_valid().to_pylist() == [True, False, False]
    assert results["inference_error"].is_valid().to_pylist() == [False, True, False]
    assert [(stats["rows"], stats["failed_rows"], stats["tokens"]) for stats in seen] == [(3, 1, 6)]
    assert "1 row failed" in caplog.text
    with pytest.raises(stoker.InputError, match="`max_errors` 0"):
        loaded_model.predict(table, column="text", max_errors=0)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.large_list(pa.float64())])
def test_to_numpy_keeps_the_rows_in_line(kind):
    chunks = [
        pa.array([[0, 0], [1, 2], None], kind)[1:],
        pa.array([], kind),
        pa.array([[3, 4]], kind),
    ]
    table = pa.table({"embedding": pa.chunked_array(chunks)})
    matrix = stoker.to_numpy(table)
    np.testing.assert_array_equal(matrix, np.float32([[1, 2], [np.nan] * 2, [3, 4]]), strict=True)
    assert matrix.flags.writeable
    assert stoker.to_numpy(table.to_batches()[0]).shape == (2, 2)
    assert stoker.to_numpy(table[1:2]).shape == (1, 0)
    with pytest.raises(stoker.UsageError, match=r"columns of vectors, \['embedding'\]"):
        stoker.to_numpy(table, "logits")
    with pytest.raises(stoker.UsageError, match="1 to 3 values"):
        stoker.to_numpy(pa.table({"embedding": pa.array([[1], [2, 3, 4]], kind)}))


def test_importing_stoker_and_running_files_import_no_library(tiny_model, sample_posts, tmp_path):
    script = """
        import sys
        before = set(sys.modules)
        import stoker
        stoker.run(*sys.argv[1:], quiet=True)
        imported = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*imported - sys.stdlib_module_names)
    """
    assert run_script(script, tiny_model, sample_posts, tmp_path / "out").stdout == "stoker\n"


def test_the_first_releases_pickles_still_load(tiny_model):
    def stored(call, values):
        """`call(values)`, in protocol 0, which is text."""
        return call + b"(" + pickle.dumps(values, 0).removesuffix(b".") + b"tR."

    loading = stored(b"cstoker._model\n_load_again\n", {"model": str(tiny_model), "max_length": 9})
    assert pickle.loads(loading).settings["max_length"] == 9

    wrapping = stored(
        b"cfunctools\npartial\n(cstoker._wrap\n_wrap_again\n(Vmodel\n"
        + f"c{__name__}\ndoubling\n".encode()
        + b"dtR",
        {"model": "elsewhere:doubling"},
    )
    assert pickle.loads(wrapping).predict({"x": [4]})["output"].to_pylist() == [8]


def doubling(device):
    return lambda x: 2 * x
