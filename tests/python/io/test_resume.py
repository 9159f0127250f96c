"""Folders of parts under real kills, full disks, shards and rival processes."""

import gzip
import json
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from numbered_job import (
    identities_in,
    ids_in,
    job_arguments,
    numbered_lines,
    parts_in,
    start,
    wait_until,
)

ROWS = 20_000
VERSION_1 = Path(__file__).parent / "fixtures" / "parts_v1"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The same rows as a file that splits, one that does not, and a single row group."""
    folder = tmp_path_factory.mktemp("sources")
    lines = numbered_lines(ROWS).encode()
    (folder / "rows.jsonl").write_bytes(lines)
    (folder / "rows.jsonl.gz").write_bytes(gzip.compress(lines))
    pq.write_table(pyarrow.json.read_json(pa.BufferReader(lines)), folder / "rows.parquet")
    return folder


@pytest.mark.parametrize(
    ("name", "several"),
    [
        ("rows.jsonl", False),
        ("rows.jsonl.gz", False),
        ("rows.parquet", False),
        ("rows.jsonl", True),
    ],
)
def test_killed_runs_add_up_to_every_row_once(
    name, several, sources, tmp_path, tiny_model, stoker_command, run_stoker
):
    output = tmp_path / "out"
    flags = ["--part-rows", 250, "--partitions", 3]
    flags += ["--model", f"b={tiny_model}"] if several else []
    model = f"a={tiny_model}" if several else tiny_model
    arguments = job_arguments(model, sources / name, output, *flags)
    chance = random.Random(name)
    kept, interrupted = {}, 0
    while interrupted < 5 and len(kept) < 60:
        enough = len(kept) + chance.randrange(1, 5)
        threads = str(chance.randrange(1, 4))
        with start(stoker_command, [*arguments, "--threads", threads]) as process:
            wait_until(lambda enough=enough: len(parts_in(output)) >= enough, process)
            time.sleep(chance.random() / 500)
            process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        interrupted += not (output / "_SUCCESS").exists()

        ids = ids_in(output)
        assert ids == sorted(set(ids))
        assert not (output / "_SUCCESS").exists() or len(ids) == ROWS
        now = {n: i for n, i in identities_in(output).items() if n.startswith("part-")}
        assert kept.items() <= now.items()
        kept = now
    assert interrupted > 0

    left = ROWS - len(ids_in(output))
    run_stoker(*arguments, "--stats", tmp_path / "stats.json")
    assert json.loads((tmp_path / "stats.json").read_text())["rows"] == left
    assert ids_in(output) == list(range(ROWS))
    results = pq.read_table(output).drop_columns(["id", "text", "inference_error"])
    computed = [name for name in results.column_names if results[name].null_count == 0]
    assert computed == (["a_embedding", "b_embedding"] if several else ["embedding"])
    finished = identities_in(output)
    assert kept.items() <= finished.items()
    assert set(finished) == {"_SUCCESS", *(part.name for part in parts_in(output))}

    run_stoker(*arguments)
    assert identities_in(output) == finished


def test_a_killed_run_leaves_no_single_file(tmp_path, tiny_model, stoker_command):
    arguments = job_arguments(tiny_model, "-", tmp_path / "out.csv")
    with start(stoker_command, arguments, stdin=subprocess.PIPE) as process:
        process.stdin.write(numbered_lines(60_000))  # Returns once most of it has been read.
        process.stdin.flush()
        assert process.poll() is None
        process.kill()
    assert [path for path in tmp_path.iterdir() if not path.name.startswith(".")] == []


def with_little_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


def test_a_run_that_is_out_of_room_keeps_its_whole_parts(tmp_path, tiny_model, run_stoker):
    source, output = tmp_path / "rows.jsonl", tmp_path / "out"
    large = {"id": 250, "text": "a", "blob": random.Random(0).randbytes(200_000).hex()}
    source.write_text(numbered_lines(250) + json.dumps(large) + "\n" + numbered_lines(49, 251))
    arguments = job_arguments(tiny_model, source, output, "--part-rows", 100, "--partitions", 1)

    failure = run_stoker(*arguments, status=1, preexec_fn=with_little_room)
    assert f"cannot write {output}/part-00000-000000000200" in failure.stderr
    assert "File too large" in failure.stderr
    assert ids_in(output) == list(range(200))
    assert len(list(output.iterdir())) == 2

    run_stoker(*arguments)
    assert ids_in(output) == list(range(300))


@pytest.mark.parametrize("name", ["out.parquet", "out.arrow", "out.csv", "out.jsonl"])
def test_a_run_that_is_out_of_room_keeps_the_old_file(
    name, sources, tmp_path, tiny_model, run_stoker
):
    (tmp_path / name).write_text("old")
    arguments = job_arguments(tiny_model, sources / "rows.jsonl", tmp_path / name, "--overwrite")
    assert name in run_stoker(*arguments, status=1, preexec_fn=with_little_room).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_changed_model_or_input_is_refused_until_overwrite(tmp_path, tiny_model, run_stoker):
    source, output = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    for index in range(10):
        (source / f"{index}.jsonl").write_text(numbered_lines(100, 100 * index))
    run_stoker(*job_arguments(tiny_model, source, output))
    finished = identities_in(output)

    model = shutil.copytree(tiny_model, tmp_path / "moved_model")
    source = source.rename(tmp_path / "moved_input")
    arguments = job_arguments(model, source, output)
    run_stoker(*arguments, "--lanes", 1, "--batch-size", 3)

    for path, words in [
        (model / "model.safetensors", "the model has changed"),
        (source / "4.jsonl", "the input was"),
    ]:
        original = path.read_bytes()
        path.write_bytes(original[:-4] + b"0" + original[-3:])
        refusal = run_stoker(*arguments, status=1).stderr
        assert words in refusal
        assert "--overwrite" in refusal
        path.write_bytes(original)
    assert identities_in(output) == finished

    (source / "9.jsonl").unlink()
    run_stoker(*arguments, "--overwrite")
    assert ids_in(output) == list(range(900))


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.jsonl.gz", "rows.parquet"])
def test_shards_at_once_share_the_rows_evenly(name, sources, tmp_path, tiny_model, stoker_command):
    output = tmp_path / "out"
    arguments = job_arguments(tiny_model, sources / name, output, "--part-rows", 500)
    stats = [tmp_path / f"{index}.json" for index in range(3)]
    shards = [
        start(stoker_command, [*arguments, "--shard", f"{index}/3", "--stats", stats[index]])
        for index in range(3)
    ]
    for shard in shards:
        messages = shard.communicate()[1]
        assert shard.returncode == 0, messages
    rows = [json.loads(path.read_text())["rows"] for path in stats]
    assert sum(rows) == ROWS
    assert rows == pytest.approx([ROWS / 3] * 3, rel=0.15)
    assert (output / "_SUCCESS").exists()
    assert ids_in(output) == list(range(ROWS))


@pytest.mark.parametrize("second_flags", [[], ["--prefix", "other_"]])
def test_two_runs_at_once_cannot_corrupt_a_folder(
    second_flags, sources, tmp_path, tiny_model, stoker_command
):
    output = tmp_path / "out"
    arguments = job_arguments(tiny_model, sources / "rows.jsonl", output, "--part-rows", 500)
    runs = [start(stoker_command, arguments + flags) for flags in ([], second_flags)]
    messages = [run.communicate()[1] for run in runs]
    successes = sum(run.returncode == 0 for run in runs)

    assert successes <= 1 if second_flags else successes == 2, messages
    assert (output / "_SUCCESS").exists() == (successes > 0)
    assert len({tuple(pq.read_schema(part).names) for part in parts_in(output)}) <= 1
    assert successes == 0 or ids_in(output) == list(range(ROWS))


def test_standard_input_says_that_it_cannot_be_resumed_or_sharded(tmp_path, tiny_model, run_stoker):
    arguments = job_arguments(tiny_model, "-", tmp_path / "out")
    lines = numbered_lines(30)
    run_stoker(*arguments, input=lines)
    assert ids_in(tmp_path / "out") == list(range(30))
    assert "cannot be resumed" in run_stoker(*arguments, input=lines, status=1).stderr
    refusal = run_stoker(*arguments, "--shard", "0/2", input=lines, status=2)
    assert "cannot be sharded" in refusal.stderr


def test_a_folder_of_format_version_1_is_resumed(tmp_path, run_stoker):
    """The fixture is never regenerated: a job begun by any release must be able to finish."""
    output = shutil.copytree(VERSION_1 / "output", tmp_path / "out")
    begun = identities_in(output)
    assert ids_in(output) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]

    flags = ["--part-rows", 4, "--partitions", 2, "--precision", "fp32"]
    run_stoker(*job_arguments(VERSION_1 / "model", VERSION_1 / "input", output, *flags))
    assert ids_in(output) == list(range(12))
    assert begun.items() <= identities_in(output).items()
    assert (output / "_SUCCESS").exists()


@pytest.mark.parametrize(
    ("name", "job_id", "first_rows"),
    [("rows.jsonl", "f23b0973a8fbd58e", 5163), ("rows.csv", "e63d86fd9353b495", 10412)],
)
def test_a_job_with_default_settings_keeps_its_id(name, job_id, first_rows, tmp_path, run_stoker):
    """These ids are never updated: if one changes, users' unfinished folders no longer resume.

    They cover what the fixture does not: the default partitions, and which files of a
    sentence-transformers folder count as the model.
    """
    model = shutil.copytree(VERSION_1 / "model", tmp_path / "model")
    (model / "1_Pooling").mkdir()
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    for file, content in {
        "modules.json": [
            {"path": p, "type": f"sentence_transformers.models.{t}"} for p, t in modules
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": 7},
        "config_sentence_transformers.json": {"prompts": {}},
        "special_tokens_map.json": {"unk_token": "[UNK]"},
        "preprocessor_config.json": {},
    }.items():
        (model / file).write_text(json.dumps(content))
    rows = numbered_lines(ROWS)
    if name == "rows.csv":
        rows = "id,text\n" + "".join(f'{i},"post\nnumber {i}"\n\n' for i in range(ROWS))
    (tmp_path / name).write_text(rows)

    flags = ["--precision", "fp32"]
    run_stoker(*job_arguments(model, tmp_path / name, tmp_path / "out", *flags))
    parts = parts_in(tmp_path / "out")
    assert {part.stem.rpartition("-")[2] for part in parts} == {job_id}
    assert pq.read_metadata(parts[0]).num_rows == first_rows


def test_a_wide_table_keeps_the_division_that_its_folder_was_begun_with(tmp_path, run_stoker):
    """The name is the one that the first release gives this job's second part."""
    header = ",".join(["text", *(f"c{n}" for n in range(1001))])
    (tmp_path / "wide.csv").write_text(header + "\n" + ("post" + ",1" * 1001 + "\n") * 200)
    output = tmp_path / "out"
    arguments = job_arguments(VERSION_1 / "model", tmp_path / "wide.csv", output)
    run_stoker(*arguments)
    [part] = parts_in(output)
    record = json.loads(pq.read_metadata(part).metadata[b"stoker.part"])
    record["job"] = {name: value for name, value in record["job"].items() if "rule" not in name}
    footer = {"stoker.part": json.dumps(record | {"rows": 0, "ends_partition": False})}
    part.unlink()
    begun = output / "part-00001-000000000000-bec9ad25c9adb450.parquet"
    pq.write_table(pa.table({"text": pa.array([], "string")}, metadata=footer), begun)

    run_stoker(*arguments)
    assert parts_in(output)[1:] == [begun]
    assert pq.read_table(output).num_rows == 200
