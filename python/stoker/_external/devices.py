"""The devices that `--device` means for a model that a framework runs."""

from collections.abc import Callable, Sequence

from stoker._external import driver
from stoker._external.frameworks import Framework
from stoker._external.loaded import Loaded
from stoker.errors import DeviceError


class UnusableGpuError(DeviceError):
    """The model cannot run on a GPU, but may on the CPU. The message has a cause and a remedy."""


def load_on_device(choice: str, load: Callable[[str], Loaded]) -> Loaded:
    """Gives `load(choice)` or, if that is auto and no GPU will do, `load("cpu")`."""
    try:
        return load(choice)
    except UnusableGpuError as error:
        if choice != "auto":
            raise DeviceError(f"--device {choice}: {error}") from error
        reason = str(error)
    loaded = load("cpu")
    if driver.status() != driver.NO_DEVICE:
        loaded.warnings.append(f"the model runs on the CPU, and a GPU goes unused: {reason}")
    return loaded


def choose_devices(choice: str, frameworks: Sequence[Framework]) -> list[str]:
    """`frameworks` are those that the model may run on; without any, the driver's GPUs count."""
    if choice == "cpu":
        return ["cpu"]
    gpus = max(f.gpu_count() for f in frameworks) if frameworks else len(driver.gpu_memory())
    asked = [int(ordinal) for ordinal in choice.partition(":")[2].split(",") if ordinal]
    if gpus > max(asked, default=0):
        return [f"cuda:{ordinal}" for ordinal in asked or range(gpus)]

    if gpus > 0:
        remedy = "they are numbered from 0"
    elif (status := driver.status()) == driver.NO_DEVICE:
        remedy = "check the NVIDIA driver and CUDA_VISIBLE_DEVICES, or give --device cpu"
    elif status != 0:
        remedy = f"the NVIDIA driver fails with CUDA error {status}, so check it with nvidia-smi"
    else:
        remedy = ", or ".join(framework.remedy for framework in frameworks)
    names = " or ".join(framework.name for framework in frameworks) or "the process"
    raise UnusableGpuError(f"{names} sees {gpus} usable GPUs; {remedy}")
