"""Keras models, on any of its back ends."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stoker._external.adapter import Adapter, Inputs, as_one, match_inputs
from stoker._external.failures import is_out_of_memory
from stoker._external.frameworks import Framework, device_scope


def placed_on(device: str, model: Any, frameworks: Sequence[Framework], warnings: list[str]) -> Any:
    """The model or, if it was built on another device, a copy: TensorFlow cannot move weights."""
    if not model.weights or any(_device_of(weight) == device for weight in model.weights):
        return model
    try:
        with device_scope(device, frameworks):
            return copy.deepcopy(model)
    except Exception as error:  # Keras copies by saving and loading, which a subclass may not bear.
        if is_out_of_memory(error):
            raise
        warnings.append(
            f"the model's weights are on {_device_of(model.weights[0])}, and Keras cannot copy it "
            f"to {device}; import keras outside the factory, and build the model inside"
        )
        return model


def _device_of(weight: Any) -> str:
    found = re.search(r"(?:cuda|gpu):(\d+)", str(getattr(weight.value, "device", "")).lower())
    return f"cuda:{found[1]}" if found else "cpu"


def _declared(model: Any, name: str) -> Any:
    """None if the model does not declare its inputs in that way, as a subclassed one does not."""
    try:
        return getattr(model, name)
    except (AttributeError, ValueError):  # Keras 3.2 raises the second.
        return None


class KerasAdapter(Adapter):
    """One lane a device: TensorFlow spreads a batch over the cores with its own threads."""

    framework = "keras"

    def __init__(
        self, models: Sequence[Any], devices: Sequence[str], frameworks: Sequence[Framework]
    ) -> None:
        super().__init__(models, devices, frameworks)
        inputs = _declared(models[0], "inputs") or []
        self._is_keyed = len(inputs) > 0 and isinstance(_declared(models[0], "input"), Mapping)
        self._names = list(models[0].input) if self._is_keyed else [each.name for each in inputs]
        self.takes_text = any(tensor.dtype == "string" for tensor in inputs)

    def run(self, lane: int, inputs: Inputs, collect: Callable[[Any], Any]) -> Any:
        index = self._lanes[lane]
        with device_scope(self._devices[index], self._frameworks):
            output = self._models[index].predict_on_batch(self._arranged(inputs))
        return collect(tuple(output) if isinstance(output, list) else output)

    def _arranged(self, inputs: Inputs) -> Any:
        if not self._names:
            return as_one(inputs.values)
        arrays = match_inputs(self._names, inputs)
        if self._is_keyed:
            return dict(zip(self._names, arrays, strict=False))
        return arrays[0] if len(arrays) == 1 else arrays
