"""The notebook's Python cells, on one executor that holds all of its worker's GPUs."""

import re
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from spark_support import simulated_gpus

stoker = pytest.importorskip("stoker", reason="the wheel is not installed")
NOTEBOOK = Path(__file__).parents[3] / "examples" / "databricks.py"


def test_it_installs_this_version_from_a_file():
    (wheel,) = re.findall(r"%pip install (.+)", NOTEBOOK.read_text())
    assert re.fullmatch(rf"/\S+/stoker-{metadata.version('stoker')}-\S+\.whl", wheel)


def test_it_goes_from_posts_to_a_table_and_its_diagnosis(
    spark, tiny_model, sample_posts, tmp_path, monkeypatch, capsys
):
    posts = pyarrow.json.read_json(sample_posts).select(["id", "text"]).sort_by("id")
    pq.write_table(posts, tmp_path / "posts.parquet")
    given = {
        "model": str(tiny_model),
        "posts": str(tmp_path / "posts.parquet"),
        "table": "notebook_vectors",
        "folder": str(tmp_path / "vectors"),
        "event_log": spark.conf.get("spark.eventLog.dir"),
        "device": "cuda" if simulated_gpus() else "cpu",
    }
    declared, shown = {}, []

    def declare(name, *_):
        declared[name] = given[name]

    widgets = SimpleNamespace(text=declare, dropdown=declare, get=declared.__getitem__)
    runtime = SimpleNamespace(
        spark=spark,
        dbutils=SimpleNamespace(widgets=widgets),
        display=lambda frame: shown.append(frame.collect()),
    )
    monkeypatch.setitem(sys.modules, "databricks.sdk.runtime", runtime)
    names = {}
    exec(compile(NOTEBOOK.read_text(), NOTEBOOK, "exec"), names)

    expected = stoker.load(tiny_model, precision="fp32", device="cpu").predict(posts)
    for scored in (spark.table(given["table"]).toArrow(), pq.read_table(given["folder"])):
        scored = scored.sort_by("id")
        assert scored["text"].to_pylist() == posts["text"].to_pylist()
        for got, wanted in zip(scored["embedding"], expected["embedding"], strict=True):
            assert got.is_valid == wanted.is_valid
            np.testing.assert_allclose(got.as_py() or [], wanted.as_py() or [], atol=2e-2)
    assert [len(rows) for rows in shown] == [10, 5]
    assert len(names["stats"]["gpus"]) == (2 if simulated_gpus() else 0)
    assert names["diagnosis"]["application"]
    assert f"{len(posts)} rows, of which 0 failed" in capsys.readouterr().out
