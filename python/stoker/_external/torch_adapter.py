"""PyTorch modules."""

import copy
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from stoker import _reporting
from stoker._external.adapter import Adapter, Inputs, Parameters
from stoker._external.columns import are_finite
from stoker._external.failures import is_device_fault, is_out_of_memory
from stoker._external.onednn_linear import OnednnLinearMode, gains_from_onednn

_AUTOCAST_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_setting_threads = threading.Lock()


class TorchAdapter(Adapter):
    framework = "torch"
    takes_text = False
    # A batch on each core beats all cores on one batch, until the lanes queue for the GIL.
    most_lanes = 8

    def __init__(
        self, modules: Sequence[Any], devices: Sequence[str], values: Mapping[str, Any]
    ) -> None:
        # A factory may give the same module whatever the device.
        modules = [
            copy.deepcopy(module) if index > 0 and module is modules[0] else module
            for index, module in enumerate(modules)
        ]
        moved = [m.to(device).eval() for m, device in zip(modules, devices, strict=True)]
        super().__init__(moved, devices)
        for module in moved:
            _copy_mapped_weights(module)
        # A user who gives `lanes` answers for what the calls share.
        self._attributes = [[] if "lanes" in values else _attributes_of(m) for m in moved]
        self._parameters = Parameters(getattr(modules[0], "_orig_mod", modules[0]).forward)
        self.precision = values.get("precision", "fp32")
        floats = (weight.dtype for weight in modules[0].parameters() if weight.is_floating_point())
        self._float = next(floats, torch.get_default_dtype())
        self._uses_onednn = devices[0] == "cpu" and gains_from_onednn(modules[0])
        self._streams: dict[int, Any] = {}
        self._warns_of_overflow = not values.get("quiet")
        for device in devices:
            if device != "cpu":
                torch.cuda.synchronize(device)  # The weights were copied on another stream.

    def open_lane(self, lane: int, device: int, threads: int) -> None:
        super().open_lane(lane, device, threads)
        _set_threads_of_this_thread(threads)
        if self._devices[device] != "cpu":
            torch.cuda.set_device(self._devices[device])
            self._streams[lane] = torch.cuda.Stream(self._devices[device])

    def stored_state(self, lane: int) -> object:
        values = map(dict.values, self._attributes[self._lanes[lane]])
        return [
            _StoredTensor(value)
            for value in list(itertools.chain.from_iterable(values))
            if type(value) is torch.Tensor
        ]

    def run(self, lane: int, inputs: Inputs, collect: Callable[[Any], Any]) -> Any:
        if self.precision != "fp16":
            return self._run_in(self.precision, lane, inputs, collect)
        # A batch that overflows is done again in fp32. On the CPU, the module may change its input.
        device = self.device_of(lane)
        try:
            first = copy.deepcopy(inputs) if device == "cpu" else inputs
            if are_finite(columns := self._run_in("fp16", lane, first, collect)):
                return columns
        except RuntimeError as error:  # As for a mask of -1e9, which fp16 cannot hold.
            if is_out_of_memory(error) or is_device_fault(error, device):
                raise
        columns = self._run_in("fp32", lane, inputs, collect)
        if self._warns_of_overflow:
            self._warns_of_overflow = False
            _reporting.warn(
                "some batches fail in fp16, and are done again in fp32; if many do, "
                "--precision bf16 is faster"
            )
        return columns

    def _run_in(
        self, precision: str, lane: int, inputs: Inputs, collect: Callable[[Any], Any]
    ) -> Any:
        device = torch.device(self.device_of(lane))
        with ExitStack() as scopes:
            scopes.enter_context(torch.inference_mode())
            if precision in _AUTOCAST_TYPES:
                scopes.enter_context(torch.autocast(device.type, _AUTOCAST_TYPES[precision]))
            elif self._uses_onednn:
                scopes.enter_context(OnednnLinearMode())
            if lane in self._streams:
                scopes.enter_context(torch.cuda.stream(self._streams[lane]))
            return collect(self._forward(self._models[self._lanes[lane]], inputs, device))

    def _forward(self, module: Any, inputs: Inputs, device: Any) -> Any:
        positional, keywords = self._parameters.arrange(inputs)
        moved = [self._moved(value, device) for value in positional]
        return module(*moved, **self._moved(keywords, device))

    def _moved(self, value: Any, device: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: self._moved(item, device) for name, item in value.items()}
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            return value
        tensor = torch.from_numpy(value)
        if tensor.is_floating_point():
            tensor = tensor.to(self._float)
        return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


class _StoredTensor:
    """Equal for the same tensor, until it is changed in place."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self._changes = 0 if tensor.is_inference() else tensor._version

    def __eq__(self, other: Any) -> bool:
        return self._tensor is other._tensor and self._changes == other._changes


def _attributes_of(module: Any) -> list[dict[str, Any]]:
    held = (found for part in module.modules() for found in (vars(part), part._buffers))
    return [attributes for attributes in held if isinstance(attributes, dict)]


def _copy_mapped_weights(module: Any) -> None:
    """Loaders leave weights mapped from their file, which a training job may overwrite."""
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        is_plain = type(tensor.data) is torch.Tensor and tensor.layout == torch.strided
        if is_plain and tensor.is_cpu and not tensor.untyped_storage().resizable():
            tensor.data = tensor.data.clone()


def _set_threads_of_this_thread(threads: int) -> None:
    """set_num_threads also sets the count that new threads start with, which is the user's."""
    with _setting_threads:
        usual = torch.get_num_threads()
        torch.set_num_threads(threads)
        restorer = threading.Thread(target=torch.set_num_threads, args=(usual,))
        restorer.start()
        restorer.join()
