"""What an installed package is too old for is refused, with the version that it needs."""

import json
import shutil

import pyarrow as pa
import pytest
from api_support import stoker


@pytest.mark.skipif(hasattr(pa, "string_view"), reason="`make test-oldest` runs it")
def test_string_views_need_pyarrow_16(loaded_model):
    import polars as pl

    class Stream:
        __arrow_c_stream__ = pl.DataFrame({"text": ["a"]}).__arrow_c_stream__

    with pytest.raises(stoker.InputError, match=f"pyarrow 16 or later, but {pa.__version__} is"):
        loaded_model.predict(Stream())


@pytest.mark.parametrize(
    ("package", "version", "message"),
    [
        ("torch", "2.3.1+cpu", r"needs torch 2\.6 or later, but 2\.3\.1\+cpu is installed"),
        ("transformers", "4.9.2", r"needs transformers 4\.50 or later"),
        ("sentence_transformers", "2.7.0", r"needs sentence-transformers 3\.4 or later"),
    ],
)
def test_the_torch_engine(package, version, message, tiny_model, monkeypatch):
    pytest.importorskip("sentence_transformers")
    pytest.importorskip("stoker._external.transformers_model")  # So that it sees the true versions.
    monkeypatch.setattr(f"{package}.__version__", version)
    with pytest.raises(stoker.ModelError, match=message):
        stoker.load(tiny_model, engine="torch", device="cpu")


def test_a_module_of_a_later_sentence_transformers(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("sentence_transformers"), "__version__", "4.0.1")
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    module = {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.later.Encoder"}
    (folder / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(stoker.ModelError, match="may need sentence-transformers 6 or later"):
        stoker.load(folder, engine="torch", device="cpu")


def test_delta_tables(loaded_model, tmp_path, monkeypatch):
    import deltalake

    deltalake.write_deltalake(tmp_path / "table", pa.table({"text": ["a"]}))
    assert loaded_model.run(tmp_path / "table", tmp_path / "out.jsonl")["rows"] == 1
    monkeypatch.setattr(deltalake, "__version__", "0.25.5")
    with pytest.raises(stoker.InputError, match=r"needs deltalake 1\.0 or later, but 0\.25\.5"):
        loaded_model.run(tmp_path / "table", tmp_path / "other.jsonl")
