"""The steps in their order of importance, and the process that runs one of them."""

import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.gpu.context import BUNDLE, Context
from bench.gpu.schedule import Step
from bench.gpu.sizes import BERT, MINI_LM, MODELS, QWEN


def _each(*seconds: int) -> dict[str, int]:
    return dict(zip(MODELS, seconds, strict=True))


# Each has its name, its function in this package, the seconds reserved for each model that it runs
# ("" for none of them), and what it needs. One with {} in its name is a step for each model. No
# timing needs a check of accuracy to have passed: the report says so instead, and the visit still
# tells how fast the GPU is.
STEPS: list[tuple[str, str, dict[str, int], list[str]]] = [
    ("device", "correctness.device", {"": 5}, []),
    ("tests", "gpu_tests.everything", {"": 36}, ["device"]),
    ("models", "models.write_all", _each(3, 2, 5), []),
    ("reference", "pytorch.reference", _each(6, 5, 7), ["models"]),
    ("accuracy/{}", "correctness.precisions", _each(8, 6, 20), ["device", "reference"]),
    ("sizing/{}", "timing.sizing", _each(4, 4, 9), ["device", "models"]),
    ("headline/{}", "timing.headline", _each(8, 8, 14), ["sizing/{}"]),
    ("pytorch", "pytorch.ceilings_and_rates", _each(17, 17, 19), ["device", "models"]),
    ("kernels/{}", "timing.kernels", _each(7, 7, 10), ["sizing/{}"]),
    ("families", "families.check_all", {"": 40}, ["device"]),
    ("labels", "labels.check_and_time", {QWEN: 20}, ["device"]),
    ("lengths/{}", "timing.lengths", _each(10, 10, 19), ["sizing/{}"]),
    ("switches/{}", "timing.switches", {BERT: 24, MINI_LM: 24}, ["sizing/{}"]),
    ("short-jobs", "timing.short_jobs", {BERT: 6}, [f"sizing/{BERT}"]),
    ("wheel", "package.wheel", {"": 2}, []),
    ("package", "package.predict", {BERT: 12}, ["wheel", "reference", f"sizing/{BERT}"]),
    ("adapter/pytorch", "adapters.pytorch", {MINI_LM: 22}, ["wheel", "device", "reference"]),
    ("adapter/onnx", "adapters.onnx", {"": 4}, ["wheel", "device"]),
    ("adapter/keras", "adapters.keras", {"": 8}, ["wheel", "device"]),
    ("ptx/tests", "gpu_tests.kernels_from_ptx", {"": 18}, ["device"]),
    ("ptx/job", "correctness.from_ptx", {BERT: 14}, ["reference", f"sizing/{BERT}"]),
    ("sharing", "timing.sharing", {BERT: 7}, [f"sizing/{BERT}"]),
    ("host", "timing.host_scaling", {MINI_LM: 14}, ["models"]),
    ("batches/{}", "timing.batches", _each(12, 11, 21), ["sizing/{}"]),
]
# Everything else rests on these, and they meet the machine cold.
ESSENTIAL = ("device", "models", "reference", "accuracy/{}", "sizing/{}", "headline/{}", "pytorch")


def all_steps(rehearsal: bool, models: Sequence[str] = MODELS) -> Iterator[Step]:
    mode = "rehearsal" if rehearsal else "real"
    for name, function, reserved, needs in STEPS:
        chosen = {model: seconds for model, seconds in reserved.items() if model in ["", *models]}
        if chosen and "{}" not in name:
            chosen = {"": sum(chosen.values())}
        for model, seconds in chosen.items():
            limited_to = ",".join(dict.fromkeys(models))
            yield Step(
                name.format(model),
                30 + 2 * seconds if rehearsal else seconds,  # Its machine may be small, and busy.
                [need.format(model) for need in needs],
                [sys.executable, "-u", "-m", __name__, function, model, limited_to, mode],
                _environment(rehearsal, simulated=rehearsal and name == "package"),
                name in ESSENTIAL,
            )


def _environment(rehearsal: bool, simulated: bool) -> dict[str, str]:
    # None of the caller's switches may change what is measured.
    switches = ("STOKER_", "GTEST_", "CUDA_FORCE_PTX_JIT", "TORCH_ALLOW_TF32", "NVIDIA_TF32")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(switches)}
    packages = [str(BUNDLE), str(BUNDLE / "site-packages"), environment.get("PYTHONPATH", "")]
    if rehearsal:
        environment["CUDA_VISIBLE_DEVICES"] = "0" if simulated else ""
        environment["OMP_NUM_THREADS"] = "1"  # On a busy machine more would only spin.
    if simulated:
        environment["LD_LIBRARY_PATH"] = str(BUNDLE / "simulated")
        packages.insert(0, str(BUNDLE / "simulated"))
    paths = os.pathsep.join(filter(None, packages))
    return environment | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "PYTHONFAULTHANDLER": "1"}


def main() -> None:
    path, model, models, mode, deadline, findings = sys.argv[1:]
    context = Context(
        Path.cwd(), mode == "rehearsal", float(deadline), Path(findings), models.split(",")
    )
    module, function = path.split(".")
    with context.attempt(function):
        step = getattr(importlib.import_module(f"bench.gpu.{module}"), function)
        step(context, *filter(None, [model]))


if __name__ == "__main__":
    main()
