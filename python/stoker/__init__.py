"""Runs deep-learning models over tables and keeps the processor fed.

>>> model = stoker.load("sentence-transformers/all-MiniLM-L6-v2")
>>> vectors = stoker.to_numpy(model.predict(["a first text", "a second"]))
"""

import importlib
from typing import TYPE_CHECKING

from stoker import _address_space, _native  # noqa: F401
from stoker._arrays import to_numpy
from stoker._model import Model, load, run
from stoker._plan import Plan, plan
from stoker._status import Status, status
from stoker._tuning import Findings, doctor, tune
from stoker._wrap import wrap
from stoker.errors import DeviceError, Error, InputError, ModelError, OutputError, UsageError

__version__ = _native.version

__all__ = [
    "DeviceError",
    "Error",
    "Findings",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "Plan",
    "Status",
    "UsageError",
    "doctor",
    "load",
    "plan",
    "run",
    "status",
    "to_numpy",
    "tune",
    "wrap",
]

if TYPE_CHECKING:
    from stoker import ray as ray
    from stoker import spark as spark
else:

    def __getattr__(name: str) -> object:
        """`stoker.spark` and `stoker.ray` are imported when they are first used."""
        if name not in ("ray", "spark"):
            raise AttributeError(f"module 'stoker' has no attribute {name!r}")
        return importlib.import_module(f"stoker.{name}")
