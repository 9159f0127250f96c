"""How a model is called. The base class serves any callable, on NumPy arrays."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stoker._external.frameworks import Framework, device_scope


@dataclass
class Inputs:
    """One batch, as NumPy arrays by name, or as a single pyarrow.RecordBatch."""

    values: dict[str, Any]
    form: Literal["tokens", "columns", "positional", "keywords"]
    unpooled_tokens: int = 0


class Parameters:
    """A callable's signature, and the way of passing a batch that fits it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            # A SavedModel's function keeps its signature apart.
            signature = getattr(function, "function_type", None)
            if not isinstance(signature, inspect.Signature):
                signature = inspect.signature(function)
            parameters = list(signature.parameters.values())
        except (TypeError, ValueError):  # Compiled code need not have a signature.
            parameters = []
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        ordered = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.names = {parameter.name for parameter in named}
        self._required_names = {p.name for p in ordered if p.default is p.empty}
        self.required = len(self._required_names)
        self.takes_any_number = any(p.kind == p.VAR_POSITIONAL for p in parameters)
        self._takes_any_name = any(p.kind == p.VAR_KEYWORD for p in parameters)

    def arrange(self, inputs: Inputs) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The positional arguments and the keywords."""
        values = inputs.values
        if inputs.form == "positional":
            return list(values.values()), {}
        if values.keys() <= self.names:
            return [], values
        if inputs.form == "tokens" and "input_ids" in self.names and not self._takes_any_name:
            return [], {"input_ids": values["input_ids"]}
        # A wrapper's (*args, **kwargs) says nothing of whether the model knows the columns' names.
        is_opaque = inputs.form == "columns" and self.takes_any_number
        if self._takes_any_name and self._required_names <= values.keys() and not is_opaque:
            return [], values
        if inputs.form == "keywords":
            return ([values], {}) if self.required == 1 else ([], values)
        if self.required == 1 and len(values) > 1 and not self.takes_any_number:
            return [as_one(values)], {}
        return list(values.values()), {}


def as_one(values: dict[str, Any]) -> Any:
    """Columns for a model with one input: scalars side by side as a matrix, or else the dict."""
    arrays = list(values.values())
    if len(arrays) == 1:
        return arrays[0]
    return np.stack(arrays, axis=1) if all(array.ndim == 1 for array in arrays) else values


def match_inputs(names: Sequence[str], inputs: Inputs) -> list[Any]:
    """The arrays for a model's declared inputs: by name if it has them all, or else in order."""
    values = dict(inputs.values)
    if inputs.form == "tokens":
        ids = values["input_ids"]
        values.setdefault("token_type_ids", np.zeros_like(ids))
        values["position_ids"] = np.tile(np.arange(ids.shape[1]), (len(ids), 1))
    if set(names) <= values.keys():
        return [values[name] for name in names]
    if inputs.form == "tokens":
        return list(values.values())[: len(names)]
    return [as_one(values)] if len(names) == 1 else list(values.values())


class Adapter:
    """One copy of a model for each device. `run` is called on the thread that opened the lane."""

    framework = "python"
    precision = "fp32"
    most_lanes = 1
    most_rows: int | None = None
    takes_text = True
    input_names: Sequence[str] = ()

    def __init__(
        self, models: Sequence[Any], devices: Sequence[str], frameworks: Sequence[Framework] = ()
    ) -> None:
        """`frameworks` are told the lane's device around each call."""
        self._models = models
        self._devices = devices
        self._frameworks = frameworks
        self._lanes: dict[int, int] = {}
        self._parameters = Parameters(models[0])

    def open_lane(self, lane: int, device: int, threads: int) -> None:
        self._lanes[lane] = device

    def device_of(self, lane: int) -> str:
        return self._devices[self._lanes[lane]]

    def stored_state(self, lane: int) -> object:
        """Differs after a call that has stored anything in the lane's model."""
        return None

    def run(self, lane: int, inputs: Inputs, collect: Callable[[Any], Any]) -> Any:
        """Gives `collect` of the model's output, which brings it to host memory."""
        positional, keywords = self._parameters.arrange(inputs)
        with device_scope(self.device_of(lane), self._frameworks):
            return collect(self._models[self._lanes[lane]](*positional, **keywords))
