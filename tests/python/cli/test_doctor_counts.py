"""The doctor counts the rows that run then counts, and foresees what run refuses."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker

QUICK = {"budget": 0.2, "quiet": True}


def test_parquet_rows_are_counted_from_the_footers(tiny_model, tmp_path):
    numbers = np.arange(20_000)
    for index in range(20):
        texts = pa.array(numbers + index * 20_000 if index % 2 else numbers % 5).cast(pa.string())
        pq.write_table(pa.table({"text": texts}), tmp_path / f"{index:02}.parquet")
    found = stoker.doctor(tiny_model, tmp_path, trivial=True, budget=0.01, quiet=True)
    assert found["input"]["scanned_share"] < 1
    assert found["input"]["estimated_rows"] == 400_000


@pytest.mark.parametrize("command", [stoker.doctor, stoker.tune])
def test_an_output_file_that_exists_is_noted(command, loaded_model, sample_posts, tmp_path):
    output = tmp_path / "out.parquet"
    output.write_text("earlier")
    found = command(loaded_model, sample_posts, output=output, **QUICK)
    assert any("out.parquet already exists" in note["text"] for note in found["notes"])
    found = command(loaded_model, sample_posts, output=output, overwrite=True, **QUICK)
    assert "output" not in {note["kind"] for note in found["notes"]}
    assert output.read_text() == "earlier"


def test_a_projection_from_part_of_a_batch_says_so_beside_it(tmp_path):
    pq.write_table(pa.table({"x": np.arange(4000.0)}), tmp_path / "in.parquet")

    def longer_than_the_budget(x):
        time.sleep(0.02)
        return x

    with stoker.wrap(lambda: longer_than_the_budget) as model:
        found = stoker.doctor(model, tmp_path / "in.parquet", budget=0.01, quiet=True)
    assert "start and load. The budget allowed trials of only" in " ".join(str(found).split())
