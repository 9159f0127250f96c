"""`stoker` as a shell, a terminal and a job scheduler see it."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

STAGES = ["read", "prepare", "pack", "model", "finish", "write"]
STATS_PAGE = Path(__file__).resolve().parents[3] / "docs" / "reference" / "statistics.md"

# The promise is one second. The rest is for a machine that is busy with other work.
STOP_SECONDS = 3


def write_texts(path, texts):
    path.write_text("".join(json.dumps({"id": i, "text": t}) + "\n" for i, t in enumerate(texts)))
    return path


@pytest.fixture
def posts(tmp_path):
    return write_texts(tmp_path / "posts.jsonl", ["green tea", None, "z " * 300, "rain"])


@pytest.fixture
def job(tiny_model, posts):
    return ["run", "--model", tiny_model, "--input", posts, "--column", "text"]


@pytest.fixture(scope="module")
def long_job(tiny_model, tmp_path_factory):
    """A job of many seconds, which the tests never let finish."""
    path = write_texts(tmp_path_factory.mktemp("long") / "long.jsonl", ["a" * 99] * 200_000)
    return ["run", "--model", tiny_model, "--input", path, "--column", "text", "--threads", 1]


@pytest.fixture
def start(stoker_command):
    """start(*args, **options) gives the running program, with pipes for its three streams."""
    with contextlib.ExitStack() as stack:

        def started(*args, **options):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [stoker_command, *map(str, args)]
            process = stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes | options))
            stack.callback(process.kill)
            return process

        yield started


def read_until(descriptor, pattern):
    """What comes from the descriptor, up to the read in which it matches the pattern."""
    data = b""
    while not re.search(pattern, data):
        assert select.select([descriptor], [], [], 30)[0], data
        piece = os.read(descriptor, 1 << 16)
        assert piece, data
        data += piece
    return data


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stop(process, number=signal.SIGINT):
    process.send_signal(number)
    assert process.wait(STOP_SECONDS) == 1
    return process.stderr.read().decode()


@pytest.mark.parametrize("command", [[], ["run"]])
def test_help_shows_an_example(run_stoker, command):
    result = run_stoker(*command, "--help")
    assert "\n  stoker run --model " in result.stdout
    assert ("--max-records-per-batch N" in result.stdout) == bool(command)
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert result.stderr == ""


def test_version(run_stoker):
    assert re.fullmatch(r"stoker \d+\.\d+\.\d+\n", run_stoker("--version").stdout)


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ([], "a command such as run is required"),
        (["embed"], "not 'embed'"),
        (["run", "--input", "a.csv", "--output", "b.csv"], "--model is required"),
        (["run", "--batch_size", "8"], "did you mean --batch-size?"),
        (["run", "--resume"], "there is no flag --resume"),
        (["run", "posts.jsonl"], "unexpected argument 'posts.jsonl'"),
        (["run", "--threads", "0"], "--threads takes a whole number"),
        (["run", "--model"], "--model"),
        (["run", "--config", "absent.toml"], "absent.toml: No such file"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(run_stoker, args, reason):
    result = run_stoker(*args, status=2)
    assert reason in result.stderr
    assert result.stderr.count("\n") == 1
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        (["--output", "out.xlsx"], 2, ".xlsx"),
        (["--column", "body"], 2, "body"),
        (["--input", "absent.jsonl"], 1, "absent.jsonl"),
        (["--revision", "v2"], 2, "--revision"),
        (["--stats", "absent/stats.json"], 2, "--stats absent/stats.json cannot be written"),
        (["--stats", "posts.jsonl"], 2, "one of the input's files"),
        (["--stats", "out/stats.json"], 2, "one of the output's parts"),
        (["--trace", "posts.jsonl"], 2, "--trace posts.jsonl is one of the input's files"),
        (["--stats", "a.json", "--trace", "./a.json"], 2, "--stats and --trace are both"),
        (["--input", ".", "--output", "-", "--stats", "s.json"], 2, "taken for input"),
        (["--output", "~/out/"], 2, "folder named ~"),
        ([], 1, "config.json"),
    ],
)
def test_mistakes_surface_before_the_model_loads(
    run_stoker, posts, tmp_path, flags, status, reason
):
    (tmp_path / "no_model").mkdir()
    args = ["run", "--model", "no_model", "--input", posts, *flags]
    for flag, usual in [("--column", "text"), ("--output", "out/")]:
        args += [] if flag in flags else [flag, usual]
    assert reason in run_stoker(*args, status=status, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["no_model", "posts.jsonl"]


def test_a_name_clash_is_refused_and_a_prefix_cures_it(run_stoker, tiny_model, job, tmp_path):
    first, second = tmp_path / "first.parquet", tmp_path / "second.parquet"
    run_stoker(*job, "--output", first)
    again = ["run", "--model", tiny_model, "--input", first, "--column", "text", "--output", second]
    assert "--prefix" in run_stoker(*again, status=2).stderr
    run_stoker(*again, "--prefix", "b_")
    table = pq.read_table(second)
    assert table.column_names[-2:] == ["b_embedding", "b_inference_error"]
    assert table["b_embedding"] == table["embedding"]


def test_the_summary_and_the_stats_describe_the_run(run_stoker, job, tmp_path):
    path = tmp_path / "stats.json"
    args = [*job, "--output", tmp_path / "out", "--stats", path, "--device", "cpu"]
    messages = run_stoker(*args, "--precision", "fp32", "--threads", 3).stderr
    stats = json.loads(path.read_text())
    settings = stats["settings"]

    assert (stats["rows"], stats["truncated_rows"], stats["failed_rows"]) == (4, 1, 0)
    assert stats["null_rows"] == 1
    assert stats["tokens"] == (8 + 2) + 128 + (4 + 2)
    assert (stats["resumed_rows"], stats["complete"], stats["gpus"]) == (0, True, [])
    assert list(stats["stages"]) == STAGES
    assert all(stage["busy_seconds"] > 0 for stage in stats["stages"].values())
    assert 0 < sum(s["limiting_seconds"] for s in stats["stages"].values()) <= stats["run_seconds"]
    assert stats["load_seconds"] > 0
    in_force = {"task": "embed", "max_length": 128, "device": "cpu", "lanes": 3, "workers": 3}
    assert in_force.items() <= settings.items()

    assert f"cut at 128 tokens (from {stats['max_length_source']})" in messages
    assert "wrote 4 rows" in messages
    assert "1 truncated, 0 failed, 1 with a null input" in messages
    assert f"fp32, {settings['instruction_set']}, 3 threads" in messages
    assert f"limited by: {stats['limiting_stage']}" in messages
    assert not re.search("[\r\x1b]", messages)

    page = STATS_PAGE.read_text()
    assert [key for key in [*stats, *stats["stages"]["read"]] if f"`{key}`" not in page] == []

    assert run_stoker(*args, "--precision", "fp32", "--quiet").stderr == ""
    stats = json.loads(path.read_text())
    assert (stats["rows"], stats["resumed_rows"]) == (0, 4)
    assert "nothing to do" in run_stoker(*args, "--precision", "fp32").stderr


def test_the_settings_in_the_stats_repeat_the_job_as_a_config_file(run_stoker, job, tmp_path):
    path, config = tmp_path / "stats.json", tmp_path / "job.toml"
    first = run_stoker(*job, "--output", "-", "--stats", path, "--device", "cpu", "--keep", "id")
    settings = json.loads(path.read_text())["settings"]
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items() if value is not None]
    config.write_text("\n".join(lines))

    assert run_stoker("run", "--config", config, "--workers", 7).stdout == first.stdout
    assert json.loads(path.read_text())["settings"] == settings | {"workers": 7}


def test_threads_follow_affinity(stoker_command, job, tmp_path):
    core = str(min(os.sched_getaffinity(0)))
    command = ["taskset", "-c", core, stoker_command, *job, "--output", "-"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ", 1 thread\n" in result.stderr


def test_trivial_changes_only_the_results(run_stoker, job):
    real, trivial = (run_stoker(*job, "--output", "-", *flag) for flag in [[], ["--trivial"]])
    assert "the results are random" in trivial.stderr
    assert "1 truncated" in trivial.stderr
    for ours, theirs in zip(trivial.stdout.splitlines(), real.stdout.splitlines(), strict=True):
        row, real_row = json.loads(ours), json.loads(theirs)
        vector, real_vector = row.pop("embedding"), real_row.pop("embedding")
        assert row == real_row
        if row["text"] is not None:
            assert len(set(vector)) == len(real_vector)
            assert vector != real_vector


def test_failed_rows_are_reported_without_terminal_escapes(run_stoker, tiny_model, tmp_path):
    path = write_texts(tmp_path / "\x1b[2Jposts.jsonl", ["tea"] * 5)
    path.write_text(path.read_text() + '{"id": 5, "te\n')
    output = tmp_path / "out.parquet"
    args = ["run", "--model", tiny_model, "--input", path, "--output", output, "--quiet"]

    strict = run_stoker(*args, "--max-errors", 0, status=1).stderr
    assert "--max-errors 0" in strict
    assert not output.exists()
    lenient = run_stoker(*args).stderr
    assert lenient.startswith("1 row failed")
    for messages in [strict, lenient]:
        assert "\\x1b[2Jposts.jsonl" in messages
        assert "\x1b" not in messages


def test_a_terminal_gets_a_bar_that_fits_and_is_cleared(start, long_job, tmp_path):
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 90, 0, 0))
    environment = os.environ | {"TERM": "xterm"}
    process = start(*long_job, "--output", tmp_path / "out", stderr=device, env=environment)
    os.close(device)
    shown = read_until(terminal, rb"(left\r\x1b\[K.*){2}")
    process.send_signal(signal.SIGINT)
    shown += read_until(terminal, rb"interrupted.*\n")
    os.close(terminal)

    *_, bar, last = shown.decode().split("\r\x1b[K")
    assert re.fullmatch(r"\[[#.]{20}\] \d+%  [\d,]+ rows  [\d,.]+ rows/s  .* left", bar)
    assert len(bar) < 90
    assert last.startswith("stoker: interrupted")


def test_a_slow_input_gets_its_results_and_plain_progress_lines(start, tiny_model):
    process = start("run", "--model", tiny_model, "--input-format=txt", "--input=-", "--output=-")
    for text in ["first", "second"]:
        process.stdin.write(f"{text}\n".encode())
        assert json.loads(read_until(process.stdout.fileno(), rb"\n"))["text"] == text
    read_until(process.stderr.fileno(), rb"(?m)^2 rows  [\d.]+ rows/s\n")
    assert "interrupted; the output is incomplete" in stop(process)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_single_file(start, long_job, tmp_path, number):
    process = start(*long_job, "--output", tmp_path / "out.parquet", "--stats", tmp_path / "s.json")
    read_until(process.stderr.fileno(), rb"texts are cut")
    assert "out.parquet was not written" in stop(process, number)
    assert list(tmp_path.iterdir()) == []


def test_a_signal_leaves_whole_parts(start, long_job, tmp_path):
    process = start(*long_job, "--output", tmp_path, "--part-rows", 100)
    wait_until(lambda: any(tmp_path.glob("*.parquet")))
    assert "the same command carries on" in stop(process, signal.SIGTERM)
    assert not (tmp_path / "_SUCCESS").exists()
    ids = pq.read_table(tmp_path)["id"].to_pylist()
    assert len(set(ids)) == len(ids) > 0


def test_a_signal_stops_a_job_whose_output_nobody_reads(start, long_job):
    process = start(*long_job, "--output", "-")
    assert select.select([process.stdout], [], [], 30)[0]
    assert "interrupted" in stop(process)


def test_a_signal_stops_a_job_before_its_input_begins(start, tiny_model):
    process = start("run", "--model", tiny_model, "--input", "-", "--output", "-")

    def catches_sigterm():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (signal.SIGTERM - 1) & 1

    wait_until(catches_sigterm)
    assert "interrupted before any row was written" in stop(process, signal.SIGTERM)


def test_a_closed_pipe_ends_the_job_quietly(start, long_job):
    process = start(*long_job, "--output", "-", "--quiet")
    read_until(process.stdout.fileno(), rb"\n")
    process.stdout.close()
    assert process.wait(STOP_SECONDS) == 0
    assert process.stderr.read() == b""


def test_a_full_disk_is_not_taken_for_a_closed_pipe(start, job):
    with Path("/dev/full").open("wb") as full:
        process = start(*job, "--output", "-", stdout=full)
    assert process.wait(30) == 1
    assert b"No space left" in process.stderr.read()
