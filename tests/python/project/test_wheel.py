"""The installed wheel and program stand alone, and share a process with other native code."""

import json
import platform
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

PACKAGE = Path(pytest.importorskip("stoker", reason="the wheel is not installed").__file__).parent
RUNTIMES = {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s"}

# Uses pyarrow, PyTorch and stoker in the order given, twice over.
NEIGHBOURS = """
import os, sys
order, scope, *arguments = sys.argv[1:]
sys.setdlopenflags(os.RTLD_NOW | getattr(os, scope))

def use_stoker():
    from stoker.__main__ import main
    sys.argv[1:] = arguments
    assert main() == 0

def use_neighbours():
    import pyarrow as pa, pyarrow.parquet as pq, pyarrow.fs, torch
    table = pa.table({"n": range(1000)})
    pq.write_table(table, "neighbour.parquet")
    assert pq.read_table("neighbour.parquet") == table
    assert (torch.ones(256, 256) @ torch.ones(256, 256)).sum() == 256**3
    return torch.get_num_threads()

if order == "stoker first":
    use_stoker()
threads = use_neighbours()
use_stoker()
assert use_neighbours() == threads
"""


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def assert_stands_alone(binaries, root):
    assert binaries
    for binary in binaries:
        report = output_of("ldd", binary)
        assert "not found" not in report
        for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", report):
            assert name in RUNTIMES or Path(path).resolve().is_relative_to(root.resolve()), binary


def test_python_m_stoker_is_the_command():
    assert metadata.version("stoker") in output_of(sys.executable, "-m", "stoker", "--version")


def test_an_argument_need_not_be_utf8(run_stoker, tiny_model, sample_posts, tmp_path):
    output = tmp_path / "caf\udce9.jsonl"
    flags = ["--model", tiny_model, "--input", sample_posts, "--output", output]
    run_stoker("run", *flags, errors="replace")
    assert len(output.read_bytes().splitlines()) == len(sample_posts.read_bytes().splitlines())


def test_needs_only_the_c_and_cpp_runtimes():
    assert_stands_alone(list(PACKAGE.rglob("*.so*")), PACKAGE)


def test_exports_no_name_that_another_copy_of_a_library_has():
    libraries = list((PACKAGE / "lib").iterdir())
    for store in ["s3", "gcs", "azure"]:
        assert any(library.name.startswith(f"libarrow_{store}-") for library in libraries)
    for library in libraries:
        symbols = output_of("nm", "-D", "--defined-only", library)
        names = re.findall(r" [^A] (\S*(?:arrow|parquet|dnnl|omp_|fmt|hwy|simdjson)\S*)", symbols)
        assert {name for name in names if ".stoker" not in name} <= {
            "arrow_filesystem_get_registry"
        }


@pytest.mark.parametrize("scope", ["RTLD_LOCAL", "RTLD_GLOBAL"])
@pytest.mark.parametrize("order", ["stoker first", "neighbours first"])
def test_runs_beside_pyarrow_and_pytorch(
    order, scope, run_stoker, tiny_model, sample_posts, tmp_path
):
    import numpy as np
    import pyarrow.parquet as pq

    job = ["run", "--model", tiny_model, "--input", sample_posts, "--precision", "fp32"]
    run_stoker(*job, "--output", tmp_path / "alone.parquet")
    flags = ["--output", "beside.parquet", "--overwrite"]
    output_of(sys.executable, "-c", NEIGHBOURS, order, scope, *job, *flags, cwd=tmp_path)
    alone, beside = (
        pq.read_table(tmp_path / name)["embedding"].to_pylist()
        for name in ["alone.parquet", "beside.parquet"]
    )
    np.testing.assert_allclose(beside, alone, atol=1e-5, equal_nan=False)


def test_the_wheel_is_small_and_loads_on_amazon_linux_2023():
    (wheel,) = (Path(__file__).parents[3] / "dist").glob("*.whl")
    assert wheel.stat().st_size < 60 * 2**20
    needed = int(re.search(r"manylinux_2_(\d+)_x86_64", wheel.name)[1])
    builder = int(platform.libc_ver()[1].split(".")[1])
    if builder > 36:
        pytest.skip("a wheel built on a newer system than Debian 12 may need that system's glibc")
    assert needed <= 34


def test_notices_have_the_licence_of_everything_bundled():
    notices = (PACKAGE / "THIRD_PARTY_NOTICES.txt").read_text()
    titles = " ".join(re.findall(r"^=+\n(.+)\n=+$", notices, re.MULTILINE))
    for package in ["pyarrow", "onednn", "gomp", "fmt", "simdjson", "hwy", "nanobind", "curl"]:
        assert package in titles
    assert "was not found on the machine" not in notices


def test_cmake_installs_a_program_that_needs_no_python(
    build_folder, tiny_model, sample_posts, tmp_path
):
    output_of("cmake", "--install", build_folder, "--component", "program", "--prefix", tmp_path)
    program = tmp_path / "bin" / "stoker"
    assert_stands_alone([program], tmp_path)
    flags = ["--model", tiny_model, "--input", sample_posts, "--output", "-"]
    rows = output_of(program, "run", *flags, env={}).splitlines()
    assert len(rows) == len(sample_posts.read_bytes().splitlines())
    assert len(json.loads(rows[0])["embedding"]) == 32
