"""Models that a user's factory makes: `stoker.wrap`, and --model package.module:factory."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stoker import _reporting
from stoker._external.adapter import Adapter, Parameters
from stoker._external.call_serializer import CallSerializer
from stoker._external.devices import choose_devices, load_on_device
from stoker._external.downloads import tokenizer_folder
from stoker._external.frameworks import (
    Framework,
    able_to_use,
    device_scope,
    framework_named,
    imported_frameworks,
    keras_backend,
    limit_memory_by_environment,
)
from stoker._external.keras_adapter import KerasAdapter, placed_on
from stoker._external.loaded import Loaded, TextConfig
from stoker._external.mapped_files import WEIGHT_SUFFIXES, MappedFiles, mapped_files
from stoker.errors import ModelError, UsageError


def load_factory(
    values: Mapping[str, Any], result_names: Sequence[str], given: Mapping[str, Callable[..., Any]]
) -> Loaded:
    """`given` has the functions for the options model and prepare, unless they are imported."""
    factory = given.get("model") or _imported(values["model"], "--model")
    prepare = given.get("prepare")
    if prepare is None and "prepare" in values:
        prepare = _imported(values["prepare"], "--prepare")
    text = TextConfig(tokenizer_folder(values["tokenizer"])) if "tokenizer" in values else None

    unrelated = mapped_files()
    loaded = load_on_device(values.get("device", "auto"), lambda on: _load(factory, on, values))
    if loaded.adapter.framework == "python":  # It may call a model that was loaded before.
        unrelated = {file for file in unrelated if file.suffix not in WEIGHT_SUFFIXES}
    loaded.mapped = MappedFiles(mapped_files() - unrelated)
    on_first_wait = None if values.get("quiet") else _warn_of_serial_calls
    loaded.serializers = {device: CallSerializer(on_first_wait) for device in loaded.devices}
    loaded.result_names, loaded.text, loaded.prepare_rows = result_names, text, prepare
    if values.get("batch_format") == "arrow":
        loaded.form = "arrow"
    return loaded


def _warn_of_serial_calls() -> None:
    _reporting.warn(
        "the model keeps tensors from one call to the next, so its lanes run one at a time; "
        "--lanes 1 gives one lane all the cores"
    )


def _load(factory: Callable[..., Any], choice: str, values: Mapping[str, Any]) -> Loaded:
    parameters = Parameters(factory)
    # A module's class without an __init__ of its own shows (*args), but takes none.
    is_variadic = parameters.takes_any_number and not isinstance(factory, type)
    by_position = parameters.required > 0 or is_variadic
    by_name = "device" in parameters.names
    fraction = None if choice == "cpu" else values.get("gpu_memory_fraction")
    if fraction:
        limit_memory_by_environment(fraction)

    def make(device: str) -> Any:
        frameworks = able_to_use([device], imported_frameworks())
        if fraction:
            for framework in frameworks:
                framework.limit_memory(fraction, [device])
        try:
            with device_scope(device, frameworks):
                if by_name:
                    return factory(device=device)
                return factory(device) if by_position else factory()
        except Exception:
            choose_devices(choice, imported_frameworks())  # A CPU build explains it better.
            raise

    models = [make(choose_devices(choice, [])[0])]
    # Only now is it known which framework has to see the GPUs.
    frameworks = _frameworks_of(models[0])
    devices = choose_devices(choice, frameworks)
    is_placed = by_position or by_name or _is_module(models[0]) or _is_keras(models[0])
    if not is_placed:
        devices = devices[:1]  # Nothing could put a second copy on another device.
    models += map(make, devices[1:])

    frameworks = able_to_use(devices, frameworks)
    warnings = _limit_memory(fraction, devices, frameworks) if fraction else []
    if choice.startswith("cuda") and not (is_placed or any(f.places_by_scope for f in frameworks)):
        warnings.append(
            f"{values['model']} is not told of {devices[0]}, so it may compute on the CPU; give it "
            "a parameter for the device"
        )
    if choice != "cpu" and values.get("precision") == "fp32":
        for framework in frameworks:
            framework.disable_tf32()
    if _is_keras(models[0]):
        models = [
            placed_on(device, model, frameworks, warnings)
            for device, model in zip(devices, models, strict=True)
        ]
    adapter = _adapter_for(models, devices, frameworks, values)
    if adapter.framework != "torch" and values.get("precision", "fp32") != "fp32":
        raise UsageError("--precision can change a PyTorch module only; set it in the factory")
    return Loaded(adapter, devices, warnings=warnings)


def _limit_memory(fraction: float, devices: list[str], frameworks: list[Framework]) -> list[str]:
    """Gives a warning for whatever stays unlimited."""
    unlimited = [f for f in frameworks if not f.limit_memory(fraction, devices)]
    return [
        f"--gpu-memory-fraction cannot limit {framework.name}; {framework.limit_remedy}"
        for framework in (unlimited if frameworks else [Framework("this function")])
    ]


def _frameworks_of(model: object) -> list[Framework]:
    """A plain function may use any that has been imported."""
    if _is_keras(model):
        return [framework_named(str(keras_backend()))]
    if _is_module(model):
        return [framework_named("torch")]
    imported = imported_frameworks()
    return [f for f in imported if type(model).__module__.startswith(f.name)] or imported


def _is_keras(model: object) -> bool:
    return "keras" in sys.modules and isinstance(model, sys.modules["keras"].Model)


def _is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _adapter_for(
    models: list[Any], devices: list[str], frameworks: list[Framework], values: Mapping[str, Any]
) -> Adapter:
    if _is_keras(models[0]):  # On PyTorch, it is a module as well.
        return KerasAdapter(models, devices, frameworks)
    if _is_module(models[0]):
        from stoker._external.torch_adapter import TorchAdapter

        return TorchAdapter(models, devices, values)
    if not callable(models[0]):
        raise ModelError(
            f"{values['model']} gave a {type(models[0]).__name__}, which cannot be called; a "
            "factory returns a model or a function, such as an estimator's predict"
        )
    return Adapter(models, devices, frameworks)


def _imported(path: str, flag: str) -> Callable[..., Any]:
    module_name, _, name = path.partition(":")
    if not module_name or not name:
        raise UsageError(f"{flag} takes package.module:function, not '{path}'")
    # As with `python -m`, a module in the working folder needs no installing.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # One that the user's module imports.
        raise ModelError(f"{flag} {path}: there is no module {error.name}") from error
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise ModelError(f"{flag} {path}: {module_name} has no function {name}")
    found: Callable[..., Any] = function
    return found
