"""A job's results come from one version of its weights and of its input, or it stops."""

import json
import os
import shutil
import string
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_support import noise, pixel_model, saved, write_processor
from numbered_job import forget_origins, identities_in, ids_in, parts_in

import stoker

pytestmark = pytest.mark.filterwarnings("ignore")

# The fingerprint hashes an input of up to 32 MiB whole, and samples this one.
ROWS, TEXT_BYTES = 4500, 10_000
UNSAMPLED = 2_500_000


def overwrite(path, position, content):
    """In place, and with the time put back, as the most careless program would."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(position)
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_a_text(path, near=UNSAMPLED):
    overwrite(path, path.read_bytes().index(b"xxxx", near), b"edit")


@pytest.fixture(scope="module")
def large_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    rows = [
        {"id": n, "text": f"post {n}", "tags": [n, None][: n % 3], "body": f"{n:x<{TEXT_BYTES}}"}
        for n in range(ROWS)
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, folder / "rows.parquet", compression="none", use_dictionary=False)
    return folder


@pytest.fixture
def large(large_files, tmp_path):
    return Path(shutil.copy(large_files / "rows.jsonl", tmp_path))


@pytest.fixture(scope="module")
def model(tiny_model):
    with stoker.load(tiny_model, trivial=True) as model:
        yield model


def run(model, source, output, **options):
    return model.run(source, output, column="text", partitions=3, part_rows=700, **options)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_a_copy_resumes_and_any_edit_is_refused(name, large_files, tiny_model, model, tmp_path):
    output = tmp_path / "out"
    run(model, large_files / name, output)
    lost = pq.read_metadata(parts_in(output)[4]).num_rows
    parts_in(output)[4].unlink()

    copy = Path(shutil.copy(large_files / name, tmp_path))
    with stoker.load(tiny_model, trivial=True, max_records_per_batch=13) as other:
        assert run(other, copy, output)["rows"] == lost
    assert run(model, large_files / name, output)["rows"] == 0
    assert ids_in(output) == list(range(ROWS))

    finished = identities_in(output)
    edit_a_text(copy)
    with pytest.raises(stoker.OutputError, match=f"input has changed: part-00000-.*{name}"):
        run(model, copy, output)
    assert identities_in(output) == finished


def test_an_edit_of_a_text_that_is_not_carried_is_refused(model, tmp_path):
    path, output = tmp_path / "rows.txt", tmp_path / "out"
    path.write_text(f"{'x' * TEXT_BYTES}\n" * ROWS)
    model.run(path, output, keep=[], partitions=1, limit=250)
    overwrite(path, UNSAMPLED, b"\n")
    with pytest.raises(stoker.OutputError, match="input has changed"):
        model.run(path, output, keep=[], partitions=1, limit=250)


def test_shards_that_read_two_versions_do_not_complete_the_folder(model, large, tmp_path):
    output = tmp_path / "out"
    run(model, large, output, shard="0/2")
    edit_a_text(large)
    with pytest.raises(stoker.OutputError, match="input has changed"):
        run(model, large, output, shard="1/2")
    assert not run(model, large, output, shard="1/2", overwrite=True)["complete"]
    assert not (output / "_SUCCESS").exists()
    assert run(model, large, output, shard="0/2", overwrite=True)["complete"]
    assert "edit" in "".join(pq.read_table(output)["body"].to_pylist())


@pytest.mark.parametrize("output", ["out", "out.parquet"])
@pytest.mark.parametrize("replaces", [False, True])
def test_an_input_that_changes_during_the_job_stops_it(replaces, output, large, tmp_path):
    edited = []

    def length(batch):
        if not edited:
            edited.append(Path(shutil.copy2(large, tmp_path / "next")) if replaces else large)
            edit_a_text(edited[0], near=40_000_000)
            if replaces:
                edited[0].replace(large)
        return [0] * batch.num_rows

    options = {"batch_format": "arrow", "returns": {"n": "int64"}, "memory_limit": "1MiB"}
    with (
        stoker.wrap(lambda: length, version=1, **options) as model,
        pytest.raises(stoker.InputError, match=r"rows\.jsonl.* changed while it was being read"),
    ):
        model.run(large, tmp_path / output, columns="id", partitions=40)
    assert not (tmp_path / "out" / "_SUCCESS").exists()
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize("change", ["edited", "removed", "arrived"])
def test_the_images_that_a_column_names_count_as_input(change, tmp_path, monkeypatch):
    first, copy = tmp_path / "first", tmp_path / "copy"
    first.mkdir()
    for number in range(5):
        (first / f"{number}.png").write_bytes(saved(noise(4, 4, seed=number), compress_level=0))
    (first / "rows.csv").write_text("path\n" + "".join(f"{n}.png\n" for n in range(6)))
    with pixel_model(write_processor(tmp_path, size=4), version=1) as model:
        monkeypatch.chdir(first)
        assert model.run("rows.csv", "out", part_rows=2)["rows"] == 6
        monkeypatch.chdir(shutil.copytree(first, copy, copy_function=shutil.copy))
        assert model.run("rows.csv", "out", part_rows=2)["rows"] == 0

        monkeypatch.chdir(first)
        other = saved(noise(4, 4, seed=9), compress_level=0)
        if change == "edited":
            overwrite(first / "3.png", 0, other)
        elif change == "removed":
            (first / "3.png").unlink()
        else:
            (first / "5.png").write_bytes(other)
        with pytest.raises(stoker.OutputError, match="other images"):
            model.run("rows.csv", "out", part_rows=2)


@pytest.mark.parametrize("change", ["overwritten", "emptied", "replaced"])
def test_weights_that_change_give_the_loaded_results_or_an_error(change, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    weights = folder / "model.safetensors"
    texts = [" ".join(string.printable), string.ascii_lowercase + string.digits]
    with stoker.load(tiny_model) as original:
        expected = original.predict(texts)

    with stoker.load(folder) as model:
        before = model.predict(["!"])
        header = 8 + int.from_bytes(weights.read_bytes()[:8], "little")
        if change == "replaced":
            weights.unlink()
            weights.write_bytes(b"another")
            assert model.predict(texts) == expected
        else:
            zeros = bytes(weights.stat().st_size - header)
            os.truncate(weights, 0) if change == "emptied" else overwrite(weights, header, zeros)
            assert model.predict(["!"], reuse=False) == before
            with pytest.raises(stoker.ModelError, match=r"model\.safetensors has changed"):
                model.predict(texts)

        (tmp_path / "rows.txt").write_text("!\n")
        with pytest.raises(stoker.Error, match=r"model\.safetensors"):
            model.run(tmp_path / "rows.txt", tmp_path / "out")
        assert not (tmp_path / "out").exists()


def test_a_first_release_folder_is_refused_for_a_rule_that_shows_far_into_a_file(model, tmp_path):
    rows = f"0\t{'x' * TEXT_BYTES}\n" * 500
    for name, tail in [("plain", "1\tone\n"), ("stray", '1\t"so it begins\n2\tx\n3\tends"\n')]:
        source, output = tmp_path / f"{name}.tsv", tmp_path / name
        source.write_text(f"id\ttext\n{rows}{tail}")
        run(model, source, output)
        forget_origins(output)
    assert run(model, tmp_path / "plain.tsv", tmp_path / "plain")["rows"] == 0
    with pytest.raises(stoker.OutputError, match="rule that a CSV file has one quoting"):
        run(model, source, output)
