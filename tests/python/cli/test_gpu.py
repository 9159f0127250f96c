"""The program on simulated GPUs, which it opens as it would NVIDIA's libraries, and without any."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def simulated(build_folder):
    folder = build_folder / "tests/cuda/simulated"
    if not folder.is_dir():
        pytest.skip("this build has no GPU kernels")
    packages = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": packages, "CUDA_VISIBLE_DEVICES": "0,1"}


@pytest.fixture
def embed(run_stoker, tiny_model, tmp_path):
    table = tmp_path / "texts.jsonl"
    table.write_text(
        "".join(json.dumps({"text": f"row {i}" * (i % 3 + 1)}) + "\n" for i in range(20))
    )

    def run(*flags, **options):
        return run_stoker(
            "run", "--model", tiny_model, "--input", table, "--output", "-", *flags, **options
        )

    return run


def unit_embeddings(result):
    vectors = np.array([json.loads(line)["embedding"] for line in result.stdout.splitlines()])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_auto_takes_every_gpu_and_agrees_with_the_cpu(embed, simulated, tmp_path):
    on_gpus = embed("--stats", tmp_path / "stats.json", "--batch-tokens", 32, env=simulated)
    on_cpu = embed("--device", "cpu", "--precision", "fp32")
    assert np.abs(unit_embeddings(on_gpus) - unit_embeddings(on_cpu)).max() < 2e-3
    assert "device: cuda:0,1 (Simulated GPU 90), fp16, sm_90," in on_gpus.stderr

    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["settings"]["lanes"] == 3
    assert [gpu["mean_utilization_percent"] for gpu in stats["gpus"]] == [90, 91]
    assert sum(gpu["busy_share"] for gpu in stats["gpus"]) > 0


def test_a_gpu_with_faulty_fp16_gives_the_right_results_in_fp32(embed, simulated):
    faulty = simulated | {"SIMULATED_FP16_IS_FAULTY": "1", "CUDA_VISIBLE_DEVICES": "0"}
    on_gpu = embed("--device", "cuda", "--batch-tokens", 32, env=faulty)
    on_cpu = embed("--device", "cpu", "--precision", "fp32")
    assert np.abs(unit_embeddings(on_gpu) - unit_embeddings(on_cpu)).max() < 1e-4
    assert "cuda:0: in the start-up check, the fp16 results are not finite" in on_gpu.stderr
    assert "fp32, sm_90 (fallback)" in on_gpu.stderr


def test_a_shard_that_falls_back_to_fp32_keeps_the_other_shards_parts(
    run_stoker, tiny_model, simulated, tmp_path
):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("a b\n")
    job = ["run", "--model", tiny_model, "--input", tmp_path / "*.txt", "--batch-tokens", 32]
    job += ["--output", tmp_path / "out", "--partitions", 2, "--overwrite", "--shard"]
    run_stoker(*job, "0/2", env=simulated)
    second = run_stoker(*job, "1/2", env=simulated | {"SIMULATED_FP16_IS_FAULTY": "1"})
    assert "(fallback)" in second.stderr
    assert (tmp_path / "out/_SUCCESS").exists()


def test_the_profile_has_the_jobs_kernels_and_follows_the_switches(embed, simulated, tmp_path):
    def launches(disabled):
        file = tmp_path / f"profile-{disabled}.jsonl"
        switches = {"STOKER_CUDA_PROFILE": str(file), "STOKER_CUDA_DISABLE": disabled}
        embed("--device", "cuda:0", "--batch-tokens", 1024, env=simulated | switches)
        profile = json.loads(file.read_text())
        assert 0 < profile["check"]["error"] < profile["check"]["bound"]
        assert profile["check"]["tuned_ranks"] == [0] * (4 if disabled == "fused_gemm" else 2)
        assert all(kernel["seconds"] > 0 for kernel in profile["kernels"])
        return {kernel["name"]: kernel["launches"] for kernel in profile["kernels"]}

    assert launches("")["embed_norm_fp16"] == 1
    assert launches("fused_gemm")["embed_norm_fp16"] == 1
    assert launches("whole_tail_batches")["embed_norm_fp16"] > 1
    refused = embed(status=2, env=simulated | {"STOKER_CUDA_DISABLE": "gelu"})
    assert "STOKER_CUDA_DISABLE" in refused.stderr


def test_the_doctor_and_the_tuner_watch_the_gpus(run_stoker, tiny_model, simulated, tmp_path):
    (tmp_path / "texts.jsonl").write_text('{"text": "a b"}\n' * 8)
    job = ["--model", tiny_model, "--input", tmp_path / "texts.jsonl", "--batch-tokens", 32]
    job += ["--budget", 0.5, "--report", tmp_path / "report.html"]
    assert "cuda:1" in run_stoker("doctor", *job, env=simulated).stdout
    assert "GPU utilisation, as the driver" in (tmp_path / "report.html").read_text()
    tuned = json.loads(run_stoker("tune", *job, "--json", env=simulated).stdout)
    assert [gpu["mean_utilization_percent"] for gpu in tuned["gpus"]] == [90, 91]


def test_cublas_is_found_in_another_folder_of_packages_and_not_at_import(
    simulated, tiny_model, tmp_path
):
    (tmp_path / "libcuda.so.1").symlink_to(Path(simulated["LD_LIBRARY_PATH"], "libcuda.so.1"))
    script = (
        "import sys, stoker; "
        "assert 'simulated' not in open('/proc/self/maps').read(); "
        "print(len(stoker.load(sys.argv[1], device='cuda', batch_tokens=32).predict(['a', 'b'])))"
    )
    only_the_driver = os.environ | simulated | {"LD_LIBRARY_PATH": str(tmp_path)}
    command = [sys.executable, "-c", script, tiny_model]
    assert subprocess.check_output(command, env=only_the_driver) == b"2\n"


def test_cuda_without_a_gpu_fails_and_auto_takes_the_cpu(embed):
    failed = embed("--device", "cuda", status=1, env=NO_GPU)
    assert "--device cuda: " in failed.stderr
    assert failed.stdout == ""
    assert "device: cpu" in embed(env=NO_GPU).stderr


def test_devices_follows_cuda_visible_devices(run_stoker, simulated):
    second = simulated | {"CUDA_VISIBLE_DEVICES": "GPU-a1"}
    (gpu,) = json.loads(run_stoker("devices", "--json", env=second).stdout)["gpus"]
    assert (gpu["device"], gpu["usable"], gpu["power_watts"]) == ("cuda:0", True, 301.5)
    assert gpu["uuid"] == "GPU-a1010203-0405-0607-0809-0a0b0c0d0e0f"
    assert run_stoker("devices", env=second).stdout.splitlines()[1:] == [
        "cuda:0  Simulated GPU 90, sm_90, 0 B used of 1.0 GiB, utilisation 91%, 302 W, 1501 MHz"
    ]


def test_devices_says_why_there_is_no_gpu(run_stoker):
    listing = json.loads(run_stoker("devices", "--json", env=NO_GPU).stdout)
    assert listing["gpus"] == []
    assert listing["cpu"]["threads"] >= 1
    assert f"no GPU: {listing['why_no_gpus']}\n" in run_stoker("devices", env=NO_GPU).stdout
    assert "stoker devices --json" in run_stoker("devices", "--help").stdout
    assert "--jsn" in run_stoker("devices", "--jsn", status=2).stderr
