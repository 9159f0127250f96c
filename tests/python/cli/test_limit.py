"""--limit over files, and limits on the address space."""

import resource
import subprocess
import sys

import pytest
from numbered_job import ids_in, job_arguments, numbered_lines, parts_in

import stoker


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in")
    for index in range(3):
        (folder / f"{index}.jsonl").write_text(numbered_lines(100, 100 * index))
    return folder


@pytest.mark.parametrize("limit", [0, 1, 100, 250, 1000])
def test_limit_takes_the_first_rows_in_all(limit, source, loaded_model, tmp_path):
    options = {"limit": limit, "partitions": 7, "part_rows": 30}
    for shard in ["1/2", "0/2"]:
        stats = loaded_model.run(source, tmp_path, shard=shard, **options)
    assert stats["complete"]
    parts_in(tmp_path)[-1].unlink()
    loaded_model.run(source, tmp_path, **options)
    assert ids_in(tmp_path) == list(range(min(limit, 300)))

    with pytest.raises(stoker.OutputError, match=f'`limit` was "{limit}" and is now not given'):
        loaded_model.run(source, tmp_path, partitions=7, part_rows=30)


def test_limit_does_not_wait_for_the_end_of_a_pipe(stoker_command, tiny_model):
    arguments = job_arguments(tiny_model, "-", "-", "--limit", 2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([stoker_command, *arguments], **pipes) as process:
        process.stdin.write(numbered_lines(5))
        process.stdin.flush()
        assert len(process.stdout.readlines()) == 2
        assert process.wait() == 0


def test_too_little_address_space_is_an_error(source, tiny_model, run_stoker, tmp_path):
    arguments = job_arguments(tiny_model, source, tmp_path / "out.parquet", "--overwrite")
    failures = 0
    for limit in [n << 20 for n in range(100, 420, 8)]:
        result = run_stoker(
            *arguments,
            status=None,
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
        )
        failures += result.returncode != 0
        is_reported = result.returncode == 1 and "out of memory" in result.stderr
        assert result.returncode == 0 or is_reported, (limit >> 20, result)
    assert failures > 0


def test_the_import_fits_the_address_space_that_it_asks_for():
    script = (
        "size = lambda: int(open('/proc/self/statm').read().split()[0]) * 4096\n"
        "before = size()\n"
        "import stoker.__main__\n"
        "print(size() - before)"
    )
    taken = int(subprocess.check_output([sys.executable, "-c", script]))
    assert taken < stoker._address_space.IMPORT_BYTES - (8 << 20)


def test_the_doctor_takes_its_own_sample(source, tiny_model, run_stoker):
    refusal = run_stoker("doctor", "--model", tiny_model, "--input", source, "--limit", 5, status=2)
    assert "--limit is for a run" in refusal.stderr
