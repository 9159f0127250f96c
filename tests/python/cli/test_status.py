"""`stoker status`, and what each part records of the models that made it."""

import json
import os
import pickle
import shutil
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker
from cluster_support import EXACT, recorded_models
from fake_hub import FakeHub
from image_support import noise, saved, write_processor
from s3_server import S3Server

VERSION_1 = Path(__file__).parents[1] / "io" / "fixtures" / "parts_v1" / "output"
JOB = {"column": "text", "max_errors": "100%", "quiet": True}


@pytest.fixture(autouse=True)
def folder(tmp_path, tiny_model, monkeypatch):
    """The working folder. It has the model, and two files of ten good rows under in/."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "model")
    Path("in").mkdir()
    write_posts("a.jsonl", 10)
    write_posts("b.jsonl", 10)
    return tmp_path


def write_posts(name, rows, *lines):
    posts = [json.dumps({"day": f"d{n % 2}", "text": f"{name} {n}"}) for n in range(rows)]
    Path("in", name).write_text("\n".join([*posts, *lines]) + "\n")


def score(model="model", **options):
    return stoker.run(model, "in", "out/", **JOB | EXACT | options)


def made_by(model, revision="", task="embed", precision="fp32", name=""):
    values = {"name": name, "model": model, "revision": revision, "task": task}
    return values | {"precision": precision, "stoker_version": stoker.__version__}


def counts_of(status):
    return {failure["reason"]: failure["rows"] for failure in status["failures"]}


def snapshot(folder):
    return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in folder.rglob("*")}


def test_a_folder_is_named_as_the_user_named_it_on_every_route(run_stoker, folder):
    flags = ["--input", "in", "--column", "text", "--device", "cpu", "--stats", "stats.json"]
    run_stoker("run", "--model", "./model", "--output", "command/", *flags)
    used = json.loads(Path("stats.json").read_text())["settings"]["precision"]
    assert used != "auto"
    assert recorded_models(folder / "command") == [made_by("./model", precision=used)]

    model = stoker.load("./model", **EXACT)
    model.run("in", "loaded/", **JOB)
    pickle.loads(pickle.dumps(model)).run("in", "pickled/", **JOB)
    assert recorded_models(folder / "loaded") == [made_by("./model")]
    assert recorded_models(folder / "pickled") == [made_by(str(folder / "model"))]

    score(trivial=True)
    assert recorded_models(folder / "out") == [made_by("model", precision="trivial")]
    assert "model, embed, --trivial (the results are random)" in str(stoker.status("out"))


def test_a_hub_model_records_the_commit_that_was_loaded(run_stoker, folder):
    files = {file.name: file.read_bytes() for file in Path("model").iterdir()}
    Path("job.toml").write_text(
        '[models.a]\nmodel = "example/tiny"\n'
        '[models.b]\nmodel = "example/tiny"\nrevision = "next"\n'
    )
    job = ["run", "--config", "job.toml", "--input", "in", "--column", "text"]
    job += ["--device", "cpu", "--precision", "fp32"]
    with FakeHub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        env = {"HF_HOME": "home", "HF_HUB_CACHE": "home/hub", "HF_ENDPOINT": hub.url}
        main = hub.publish("example/tiny", files)
        other = hub.publish("example/tiny", files | {"README.md": b"new"}, branch="next")
        try:
            run_stoker(*job, "--output", "out/", env=env | {"HF_HUB_OFFLINE": "0"})
        finally:
            hub.shutdown()
    run_stoker(*job, "--output", "torch/", "--engine", "torch", env=env | {"HF_HUB_OFFLINE": "1"})
    expected = [made_by("example/tiny", main, name="a"), made_by("example/tiny", other, name="b")]
    assert recorded_models(folder / "out") == recorded_models(folder / "torch") == expected
    assert f"b: example/tiny at {other}, embed, fp32" in run_stoker("status", "out").stdout


def test_an_onnx_file_claims_no_precision(folder):
    onnx = pytest.importorskip("onnx")
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (int64[n] x) => (int64[n] y) { y = Neg(x) }'
    )
    onnx.save(graph, "negate.onnx")
    pq.write_table(pa.table({"x": [1, 2]}), "x.parquet")
    stoker.load("negate.onnx", device="cpu").run("x.parquet", "out/")
    assert recorded_models(folder / "out") == [made_by("negate.onnx", task="", precision="")]


def lengths(device):
    def measure(text):
        for each in text:
            if each.endswith(("3", "4")):
                raise ValueError(f"cannot measure {str(each)!r} in {len(each)} steps")
        return {"n": [len(each) for each in text]}

    return measure


def test_a_function_records_its_version_and_fails_under_its_name(folder):
    mine = stoker.wrap(lengths, column="text", version="v7", returns=["n:int64"], device="cpu")
    score({"topic": "model", "mine": mine})
    assert recorded_models(folder / "out") == [
        made_by("model", name="topic"),
        made_by(f"{__name__}:lengths", "v7", task="", precision="", name="mine"),
    ]
    assert counts_of(stoker.status("out")) == {
        "mine: ValueError: cannot measure '...' in N steps": 4
    }


def test_a_job_with_a_huge_version_resumes():
    mine = stoker.wrap(lengths, version="é" * 50_000, returns=["n:int64"], device="cpu", **JOB)
    mine.run("in", "out/")
    assert mine.run("in", "out/")["resumed_rows"] == 20
    assert stoker.status("out")["made_by"][0]["models"][0]["revision"] == "é" * 512 + "..."


def test_it_counts_the_rows_and_groups_their_failures(run_stoker, folder):
    write_posts("a.jsonl", 10, '{"text": "open', "[1]")
    write_posts("b: 2.jsonl", 5, '{"text": 1.2.3}', '{"text"')
    score(part_rows=4, prefix="my.")
    shutil.rmtree("model")
    before = snapshot(folder)

    status = json.loads(run_stoker("status", "out/", "--json").stdout)
    errors = pq.read_table("out")["my.inference_error"].drop_null().to_pylist()
    parts = len(list(folder.glob("out/part-*")))
    assert (status["format"], status["complete"], status["parts"]) == ("parquet", True, parts)
    assert (status["rows"], status["failed_rows"], len(errors)) == (29, 4, 4)
    assert list(counts_of(status).items()) == [("not valid JSON", 3), ("not a JSON object", 1)]
    assert [failure["example"] for failure in status["failures"]] == errors[:2]
    (group,) = status["made_by"]
    assert (group["rows"], group["parts"]) == (29, parts)
    assert (group["models"][0]["model"], group["models"][0]["revision"]) == ("model", None)
    assert (status["unfinished"], status["incremental"]) == (None, None)

    text = run_stoker("status", "out/").stdout
    assert "out/ is a folder of Parquet parts, and is complete." in text
    assert f"Done: 29 rows in {parts} parts; 4 failed." in text
    assert f"3  not valid JSON\n       as in: {errors[0]}\n" in text
    assert stoker.status("out/") == status
    assert f"{stoker.status('out/')}\n" == text
    assert snapshot(folder) == before


def test_images_that_fail_alike_count_together(folder):
    Path("cut.png").write_bytes(saved(noise(8, 8))[:60])
    Path("good.png").write_bytes(saved(noise(8, 8)))
    paths = ["good.png", "cut.png", "./cut.png", "gone", "a b/gone.jpg", "\x1b[2J.png"]
    pq.write_table(pa.table({"image": paths}), "images.parquet")
    processor = write_processor(folder, size=4)
    model = stoker.wrap("image_support:give_pixels", image_processor=processor, device="cpu")
    model.run("images.parquet", "out/", column="image", max_errors="100%", quiet=True)
    assert list(counts_of(stoker.status("out")).values()) == [3, 2]


def test_users_text_cannot_command_the_terminal(run_stoker):
    hostile = "\x1b[2J\u202e\n"
    pq.write_table(pa.table({"text": ["a"], "inference_error": [hostile]}), "rows.parquet")
    model, output = os.fsdecode(b"m\xff\x1b"), f"out{hostile}"
    Path("model").rename(model)
    stoker.run(model, "rows.parquet", output + "/", **JOB)
    text = run_stoker("status", output).stdout
    assert all(line.isprintable() for line in text.split("\n"))
    assert text.count(r"\x1b") >= 3
    status = json.loads(run_stoker("status", output, "--json").stdout)
    assert status["failures"][0]["example"] == hostile


def test_parts_of_the_first_release_tell_what_their_fingerprint_does():
    footers = [pq.read_metadata(part) for part in VERSION_1.glob("part-*")]
    job = json.loads(footers[0].metadata[b"stoker.part"])["job"]
    status = stoker.status(VERSION_1)
    assert (status["complete"], status["format_version"]) == (False, 1)
    assert status["rows"] == sum(footer.num_rows for footer in footers)
    assert job["--trivial"] == "on"
    known = {"task": job["--task"], "precision": "trivial", "model_hash": job["model"]}
    assert status["made_by"][0]["models"] == [dict.fromkeys(made_by("")) | known]
    assert f"hash {job['model']}" in str(status)


def test_each_provenance_has_its_own_rows():
    shutil.copytree("model", "copy")
    first = score(partitions=2, shard="0/2")["rows"]
    assert not stoker.status("out")["complete"]
    score("copy", partitions=2)
    groups = stoker.status("out")["made_by"]
    rows = {group["models"][0]["model"]: group["rows"] for group in groups}
    assert rows == {"model": first, "copy": 20 - first}


def overwrite_column(part, name):
    """With bytes that are no page of Parquet."""
    group = pq.read_metadata(part).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    (chunk,) = (each for each in chunks if each.path_in_schema.startswith(name))
    with part.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_it_reads_only_the_error_columns_that_hold_an_error(folder):
    write_posts("b.jsonl", 9, "bad")
    score(partitions=1, part_rows=10)
    clean, failed = sorted(folder.glob("out/part-*"))
    overwrite_column(clean, "inference_error")
    overwrite_column(failed, "embedding")
    overwrite_column(failed, "text")
    status = stoker.status("out")
    assert (status["rows"], status["failed_rows"], status["unreadable_parts"]) == (20, 1, [])

    overwrite_column(failed, "inference_error")
    status = stoker.status("out")
    assert [Path(part["path"]).name for part in status["unreadable_parts"]] == [failed.name]
    assert (status["rows"], status["complete"]) == (10, False)


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_damaged_or_missing_part_is_reported(is_removed, incremental, run_stoker, folder):
    score(part_rows=5, incremental=incremental)
    part = sorted(folder.glob("out/part-*"))[1]
    rows = pq.read_metadata(part).num_rows
    if is_removed:
        part.unlink()
    else:
        part.write_bytes(part.read_bytes()[:100])
    before = snapshot(folder)
    text = run_stoker("status", "out").stdout
    assert "is not complete" in text
    assert f"Done: {20 - rows} rows" in text
    assert is_removed or part.name in text
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "options", [{}, {"output_format": "delta"}, {"partition_by": "day"}], ids=str
)
def test_it_says_what_an_incremental_run_would_do(options, run_stoker, folder):
    write_posts("c.jsonl", 3, "bad")
    score(incremental=True, **options)
    assert "finds nothing new" in str(stoker.status("out", "in"))
    write_posts("a.jsonl", 12)
    Path("in/b.jsonl").unlink()
    write_posts("d.jsonl", 7)
    before = snapshot(folder)

    status = stoker.status("out", "in")
    assert status["format"] == options.get("output_format", "parquet")
    assert (status["delta_version"] is not None) == ("output_format" in options)
    assert status["partition_by"] == (["day"] if "partition_by" in options else [])
    assert (status["complete"], status["rows"], status["failed_rows"]) == (True, 24, 1)
    changes = status["incremental"]
    kinds = ["changed", "missing", "unchanged", "added"]
    found = [(changes[kind]["files"], changes[kind]["stored_rows"]) for kind in kinds]
    assert found == [(1, 10), (1, 10), (1, 4), (1, 0)]
    assert changes["added"]["bytes"] == Path("in/d.jsonl").stat().st_size
    assert "`missing_files`" in changes["refusal"]

    text = run_stoker("status", "out", "--input", "in", "--missing-files", "drop").stdout
    assert "score 1 new file" in text
    assert "drop the rows of 1 missing file" in text
    assert snapshot(folder) == before

    score(incremental=True, missing_files="drop", **options)
    status = stoker.status("out", "in")
    assert (status["rows"], status["incremental"]["unchanged"]["files"]) == (12 + 4 + 7, 3)


@pytest.mark.parametrize("options", [{}, {"output_format": "delta"}], ids=str)
def test_an_unfinished_update_is_counted_apart(options):
    score(incremental=True, partitions=2, **options)
    write_posts("c.jsonl", 6)
    write_posts("d.jsonl", 6)
    saved_rows = score(incremental=True, partitions=2, shard="0/2", **options)["rows"]
    status = stoker.status("out")
    assert (status["complete"], status["rows"]) == (False, 20)
    assert 0 < status["unfinished"]["rows"] == saved_rows < 12
    assert f"Saved by an unfinished run: {saved_rows} rows" in str(status)


def test_on_an_object_store(run_stoker, monkeypatch):
    write_posts("c.jsonl", 20, "bad", "worse")
    server = S3Server()
    try:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        server.client.create_bucket(Bucket="status")
        output = "s3://status/out"
        flags = ["--column", "text", "--part-rows", 2, "--partitions", 1]
        run_stoker("run", "--model", "model", "--input", "in", "--output", output, *flags)
        status = json.loads(run_stoker("status", output, "--json").stdout)
    finally:
        server.stop()
    assert (status["complete"], status["parts"], status["rows"]) == (True, 21, 42)
    assert sum(counts_of(status).values()) == status["failed_rows"] == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["in/a.jsonl"], 1, "in/a.jsonl is a single file"),
        (["nowhere"], 1, "nowhere"),
        (["in"], 1, "in"),
        (["-"], 2, "not at standard input or output"),
        ([], 2, "give the output folder first"),
        (["--input", "in", "out"], 2, "give the output folder first"),
        (["out", "other"], 2, "unexpected argument 'other'"),
        (["out", "--missing-files", "keep"], 2, "--missing-files needs --input"),
        (["out", "--inputs", "in"], 2, "did you mean --input?"),
    ],
)
def test_refusals(arguments, status, message, run_stoker):
    result = run_stoker("status", *arguments, status=status)
    assert message in result.stderr
    assert not result.stdout


def test_python_raises_and_the_help_lists_it(run_stoker):
    with pytest.raises(stoker.OutputError, match="is a single file"):
        stoker.status("in/a.jsonl")
    with pytest.raises(stoker.UsageError, match="`missing_files` needs `input`"):
        stoker.status("out", missing_files="keep")
    assert "\n  status " in run_stoker("--help").stdout
    assert "--missing-files keep|drop" in run_stoker("status", "--help").stdout
