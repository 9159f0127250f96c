"""`--incremental` takes over a folder of any release, and does not compute its rows again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from api_support import assert_same_vectors, stoker
from cluster_support import EXACT
from image_support import noise, pixel_model, write_processor
from incremental_support import (
    Shouter,
    assert_as_from_scratch,
    computed_rows,
    posts,
    rows_in,
    shouted,
    texts,
    write,
)
from numbered_job import identities_in, numbered_lines, parts_in

FIXTURES = Path(__file__).parent / "fixtures"
OUT = Path("out")


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shouter()


def run_plainly(job, **options):
    write("in/a.jsonl", posts(range(6)))
    write("in/c.jsonl", posts(range(6, 10)))
    return job.update(incremental=False, partitions=2, **options)


def forget(*keys):
    """Takes the index out of each part, and these keys out of its record."""
    for part in parts_in(OUT):
        record = json.loads(pq.read_metadata(part).metadata[b"stoker.part"])
        footer = {"stoker.part": json.dumps({k: v for k, v in record.items() if k not in keys})}
        pq.write_table(pq.read_table(part).replace_schema_metadata(footer), part)


def test_a_plain_jobs_parts_stay_as_they_are(job):
    run_plainly(job)
    before = {part.name: identities_in(OUT)[part.name] for part in parts_in(OUT)}
    assert job.update() == []
    write("in/b.jsonl", posts([10]))
    assert job.update() == texts([10])
    assert before.items() <= identities_in(OUT).items()
    assert rows_in() == shouted(posts(range(11)))


@pytest.mark.parametrize("keep", [None, []])
def test_a_plain_job_whose_input_has_changed(job, keep):
    run_plainly(job, keep=keep)
    write("in/a.jsonl", posts([11, 4, 2]))
    Path("in/c.jsonl").rename("c.jsonl")
    with pytest.raises(stoker.InputError, match=r"no longer has 1 file \(.*c\.jsonl"):
        job.update(keep=keep)
    assert job.update(keep=keep, missing_files="keep") == texts([11])
    assert_as_from_scratch(job.model, ["in", "c.jsonl"], keep=keep)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("shard", ["0/2", "1/2"])
def test_an_unfinished_plain_job(job, shard, has_index):
    begun = run_plainly(job, shard=shard)
    assert 0 < len(begun) < 10
    if not has_index:
        forget("index", "origin", "partitions")
    write("in/d.jsonl", posts([10]))
    assert sorted(begun + job.update(partitions=2)) == texts(range(11))
    assert rows_in() == shouted(posts(range(11)))


@pytest.mark.parametrize("forgotten", [["index"], ["index", "origin"]], ids="+".join)
@pytest.mark.parametrize("keep", [None, ["id"]])
@pytest.mark.parametrize("added", ["", "0", "b", "z", "0bz"])
def test_parts_without_an_index(job, added, keep, forgotten):
    run_plainly(job, keep=keep)
    forget(*forgotten)
    for number, name in enumerate(added, 10):
        write(f"in/{name}.jsonl", posts([number]))
    assert job.update(keep=keep, partitions=2) == texts(range(10, 10 + len(added)))
    write("in/a.jsonl", posts([3, 20]))
    assert job.update(keep=keep) == texts([20])
    assert_as_from_scratch(job.model, keep=keep)


@pytest.mark.parametrize(("keep", "computed"), [(None, [11]), (["id"], [0, 11, 6, 7, 8, 9])])
def test_parts_without_an_index_whose_input_has_changed(job, keep, computed):
    run_plainly(job, keep=keep)
    forget("index", "origin")
    write("in/a.jsonl", posts([0, 11]))
    for missing_files in [None, "keep"]:
        with pytest.raises(stoker.InputError, match="does not record which file each row came"):
            job.update(keep=keep, missing_files=missing_files)
    assert job.update(keep=keep, missing_files="drop") == texts(computed)
    assert_as_from_scratch(job.model, keep=keep)


def test_parts_without_an_index_keep_their_own_partitions(job):
    """A daily job need not repeat a flag that no longer matters to it."""
    run_plainly(job, keep=["id"])
    forget("index", "origin")
    assert job.update(keep=["id"]) == []


@pytest.mark.parametrize("keep", [None, ["id"]])
def test_a_model_is_added_to_parts_without_an_index(job, keep):
    run_plainly(job, keep=keep)
    forget("index", "origin")
    job.seen.clear()
    added = Shouter(version=2)
    with stoker.load({"new": added.model, "old": job.model}, keep=keep) as both:
        both.run("in", "out", incremental=True, part_rows=4, partitions=2)
        assert (sorted(added.seen), job.seen) == (texts(range(10)), [])
        assert_as_from_scratch(both)


@pytest.mark.parametrize(("source", "computed"), [("in", 1), ("photos", 0)])
@pytest.mark.parametrize("forgotten", [[], ["index"], ["index", "origin"]], ids="+".join)
def test_images_are_adopted_and_missing_ones_tried_again(forgotten, source, computed):
    write("in/a.jsonl", [{"id": n, "path": f"photos/{n}.png"} for n in range(3)])
    Path("photos").mkdir()
    for number in range(2):
        noise(4, 4, seed=number).save(f"photos/{number}.png")
    with pixel_model(write_processor(Path("processor"), size=4), max_errors=1) as model:
        model.run(source, "out")
        if forgotten:
            forget(*forgotten)
        # Without an index, a part's one digest of its images cannot tell which of them is new.
        if computed and forgotten != ["index"]:
            noise(4, 4, seed=2).save("photos/2.png")
        assert computed_rows(model.run(source, "out", incremental=True)) == computed
        assert_as_from_scratch(model, source)


@pytest.mark.parametrize("is_finished", [False, True])
def test_the_first_releases_folder(is_finished):
    shutil.copytree(FIXTURES / "parts_v1/output", "out")
    shutil.copytree(FIXTURES / "parts_v1/input", "in")
    options = {"part_rows": 4, "partitions": 2}
    settings = {"column": "text", "trivial": True, "reuse": False, **EXACT}
    with stoker.load(FIXTURES / "parts_v1/model", **settings) as model:
        if is_finished:
            model.run("in", "out", **options)
        write("in/c.jsonl", numbered_lines(3, first=12))
        stats = model.run("in", "out", incremental=True, **options)
        assert computed_rows(stats) == (3 if is_finished else 5)
        assert_as_from_scratch(model)


def spelled(number):
    """A text of its own, in the two words that the fixtures' model knows."""
    return " ".join(["post", "number"][int(bit)] for bit in f"{number:b}")


def test_a_folder_of_format_version_2_is_finished():
    """The fixture is never regenerated: an update begun by any release must be able to finish.

    Its committed version has the rows 0 to 2, kept from a file that has gone, and 3 to 9 from
    four others. Then a.jsonl lost 5 and gained 10, and e.jsonl came with 11 to 18. The unfinished
    plan has computed all but 16 to 18. A checkout gives the input another place and other times,
    as a copy does.
    """
    shutil.copytree(FIXTURES / "parts_v2/output", "out")
    assert not stoker.status("out")["complete"]
    settings = {"column": "text", "reuse": False, **EXACT}
    with stoker.load(FIXTURES / "parts_v1/model", **settings) as model:
        stats = model.run(FIXTURES / "parts_v2/input", "out", incremental=True, part_rows=4)
        assert computed_rows(stats) == 3
        numbers = [number for number in range(19) if number != 5]
        expected = stoker.to_numpy(model.predict([spelled(n) for n in numbers]), "embedding")
    rows = sorted(rows_in(), key=lambda row: row["id"])
    assert [(row["id"], row["text"]) for row in rows] == [(n, spelled(n)) for n in numbers]
    assert_same_vectors(np.array([row["embedding"] for row in rows]), expected)
