"""The C++ tests of the kernels and the encoder, on the real GPU."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

from bench.gpu import jobs
from bench.gpu.context import BUNDLE, Context

MOST_SHARDS = 12


def everything(context: Context) -> None:
    _run(context, "*OnGpu*", {})


def kernels_from_ptx(context: Context) -> None:
    """Only tests that never call cuBLASLt, whose own PTX may take minutes to compile."""
    cache = str(context.scratch / "compiled-for-tests")
    _run(context, "KernelsOnGpu*", {"CUDA_FORCE_PTX_JIT": "1", "CUDA_CACHE_PATH": cache})


def _run(context: Context, pattern: str, variables: dict[str, str]) -> None:
    """In shards, since the references take a core each, and a fault ruins its process's context."""
    shards = min(MOST_SHARDS, len(os.sched_getaffinity(0)))
    # Without this variable the tests take a simulator of their own, and sizes that suit it.
    real = {} if context.rehearsal else {"STOKER_TEST_GPU": "1"}
    environment = jobs.environment(context) | variables | real | {"GTEST_TOTAL_SHARDS": str(shards)}

    def run_shard(index: int) -> int:
        passed = 0
        with subprocess.Popen(
            [BUNDLE / "bin/cuda_test", f"--gtest_filter={pattern}"],
            env=environment | {"GTEST_SHARD_INDEX": str(index)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout or []:
                print(f"{index}: {line}", end="")
                if ended := re.match(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+).* ms\)$", line):
                    context.record("tests", ended[1].lower(), ended[2])
                    passed += ended[1] == "OK"
        if process.returncode != 0:
            context.fail(f"shard {index}", f"cuda_test ended with status {process.returncode}")
        return passed

    with ThreadPoolExecutor(shards) as pool:
        if sum(pool.map(run_shard, range(shards))) == 0:
            raise RuntimeError(f"no test of {pattern} passed")
