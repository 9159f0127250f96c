"""The steps in their order of importance, and the process that runs one of them."""

import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.gpu.context import BUNDLE, Context
from bench.gpu.schedule import Step
from bench.gpu.sizes import BERT, MINI_LM

# Each has its name, its function in this package, the seconds reserved for it, and what it needs.
# One with {} in its name is run for each model. No timing needs a check of accuracy to have
# passed: the report says so instead, and the visit still tells how fast the GPU is.
STEPS = [
    ("device", "correctness.device", 15, []),
    ("tests", "gpu_tests.everything", 40, ["device"]),
    ("models", "models.write_all", 12, []),
    ("reference", "pytorch.reference", 25, ["models"]),
    ("accuracy/{}", "correctness.precisions", 14, ["device", "reference"]),
    ("sizing/{}", "timing.sizing", 13, ["device", "models"]),
    ("headline/{}", "timing.headline", 14, ["sizing/{}"]),
    ("pytorch", "pytorch.ceilings_and_rates", 35, ["device", "models"]),
    ("kernels/{}", "timing.kernels", 9, ["sizing/{}"]),
    ("lengths/{}", "timing.lengths", 18, ["sizing/{}"]),
    ("switches/{}", "timing.switches", 34, ["sizing/{}"]),
    ("short-jobs", "timing.short_jobs", 12, [f"sizing/{BERT}"]),
    ("wheel", "package.wheel", 4, []),
    ("package", "package.predict", 16, ["wheel", "reference", f"sizing/{BERT}"]),
    ("adapter/pytorch", "adapters.pytorch", 30, ["wheel", "device", "reference"]),
    ("adapter/onnx", "adapters.onnx", 5, ["wheel", "device"]),
    ("adapter/keras", "adapters.keras", 15, ["wheel", "device"]),
    ("ptx/tests", "gpu_tests.kernels_from_ptx", 18, ["device"]),
    ("ptx/job", "correctness.from_ptx", 16, ["reference", f"sizing/{BERT}"]),
    ("sharing", "timing.sharing", 10, [f"sizing/{BERT}"]),
    ("host", "timing.host_scaling", 16, ["models"]),
    ("batches/{}", "timing.batches", 14, ["sizing/{}"]),
]
# Everything else rests on these, and they meet the machine cold.
ESSENTIAL = ("device", "models", "reference", "accuracy/{}", "sizing/{}", "headline/{}", "pytorch")


def all_steps(rehearsal: bool) -> Iterator[Step]:
    mode = "rehearsal" if rehearsal else "real"
    for name, function, seconds, needs in STEPS:
        for model in [BERT, MINI_LM] if "{}" in name else [""]:
            yield Step(
                name.format(model),
                2 * seconds if rehearsal else seconds,  # Its machine may be small, and busy.
                [need.format(model) for need in needs],
                [sys.executable, "-u", "-m", __name__, function, model, mode],
                _environment(rehearsal, simulated=rehearsal and name == "package"),
                name in ESSENTIAL,
            )


def _environment(rehearsal: bool, simulated: bool) -> dict[str, str]:
    # None of the caller's switches may change what is measured.
    switches = ("STOKER_", "GTEST_", "CUDA_FORCE_PTX_JIT", "TORCH_ALLOW_TF32")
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
    path, model, mode, deadline, findings = sys.argv[1:]
    context = Context(Path.cwd(), mode == "rehearsal", float(deadline), Path(findings))
    module, function = path.split(".")
    with context.attempt(function):
        step = getattr(importlib.import_module(f"bench.gpu.{module}"), function)
        step(context, *filter(None, [model]))


if __name__ == "__main__":
    main()
