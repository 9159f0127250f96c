"""Incremental runs over an output that has lost some of its files."""

import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from api_support import stoker
from incremental_support import Shouter, posts, rows_in, shouted, texts, write
from numbered_job import identities_in, parts_in

OUT = Path("out")
DAMAGE = {
    "removed": os.remove,
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 9),
}


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    """Done, in parts with the posts 0 to 3, 4 to 7, and 8 and 9. The first file has six."""
    monkeypatch.chdir(tmp_path)
    write("in/a.jsonl", posts(range(6)))
    write("in/b.jsonl", posts(range(6, 10)))
    job = Shouter()
    job.update(partitions=1)
    return job


def overwrite(path, position, count=40):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * count)


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_only_a_lost_parts_rows_are_computed(job, damage, incremental, caplog):
    part = parts_in(OUT)[1]
    DAMAGE[damage](part)
    assert job.update(incremental=incremental) == texts(range(4, 8))
    assert f"{part.name} is missing or damaged" in caplog.text
    assert rows_in() == shouted(posts(range(10)))


def test_the_loss_of_kept_rows_is_told_and_mended_if_their_file_returns(job, caplog):
    Path("in/a.jsonl").rename("a.jsonl")
    job.update(missing_files="keep")
    parts_in(OUT)[1].unlink()
    assert job.update() == texts([6, 7])
    assert "without 2 rows whose input has gone" in caplog.text
    assert rows_in() == shouted(posts([0, 1, 2, 3, 6, 7, 8, 9]))
    Path("a.jsonl").rename("in/a.jsonl")
    assert job.update() == texts([4, 5])
    assert rows_in() == shouted(posts(range(10)))


def test_stored_results_that_cannot_be_read_are_computed_again(job, caplog):
    part = parts_in(OUT)[0]
    overwrite(part, 4, pq.read_metadata(part).row_group(0).column(3).data_page_offset)
    write("in/a.jsonl", posts(range(5)))
    assert job.update() == texts(range(4))
    assert part.name in caplog.text
    assert rows_in() == shouted(posts([0, 1, 2, 3, 4, 6, 7, 8, 9]))


@pytest.mark.parametrize("position", [4, -40], ids=["rows", "footer"])
def test_rows_that_cannot_be_carried_over_stop_the_run_until_the_part_is_removed(job, position):
    part = parts_in(OUT)[1]
    overwrite(part, position % part.stat().st_size)
    write("in/a.jsonl", posts(range(4)))
    with pytest.raises(stoker.OutputError, match=f"{part.name}.*restore or remove it"):
        job.update()
    part.unlink()
    assert job.update() == texts([6, 7])
    assert rows_in() == shouted(posts([0, 1, 2, 3, 6, 7, 8, 9]))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_lost_manifest_is_refused_until_it_is_restored(job, damage):
    (manifest,) = (path for path in OUT.glob("_stoker-*") if path.suffix != ".committed")
    shutil.copy(manifest, "saved")
    DAMAGE[damage](manifest)
    before = identities_in(OUT)
    with pytest.raises(stoker.OutputError, match=f"{manifest.name}.*overwrite"):
        job.update()
    assert identities_in(OUT) == before
    shutil.copy("saved", manifest)
    assert job.update() == []


def test_parts_alone_are_refused_until_they_are_overwritten(job):
    for path in OUT.glob("_*"):
        path.unlink()
    with pytest.raises(stoker.OutputError, match="has parts, but not the files named _stoker-"):
        job.update()
    assert job.update(overwrite=True) == texts(range(10))
    assert rows_in() == shouted(posts(range(10)))


def test_a_copy_without_the_empty_files(job):
    write("in/c.jsonl", posts([10]))
    job.update()
    for path in [*OUT.glob("*.committed"), OUT / "_SUCCESS"]:
        path.unlink()
    assert job.update() == []
    assert rows_in() == shouted(posts(range(11)))
