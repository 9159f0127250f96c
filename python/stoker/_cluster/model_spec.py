"""A model, checked and pinned on the driver, in a form from which any worker can load it."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stoker import _native, _options
from stoker._cluster.artifacts import Artifact
from stoker._external.downloads import image_processor_folder, tokenizer_folder
from stoker._external.loading import Functions
from stoker._model import Model, job_values, open_model
from stoker._options import LOAD_SCOPES, SCOPES, PathName
from stoker.errors import ModelError, UsageError

Fetch = Callable[[Artifact], Path]
"""Gives the folder of this machine's copy of an artifact."""

# The options that a Model which is loaded on the driver can have otherwise on the workers.
_PERFORMANCE_OPTIONS = {
    *("device", "precision", "instruction_set", "threads", "lanes", "workers", "prefetch"),
    *("batch_tokens", "batch_size", "max_records_per_batch", "memory_limit", "gpu_memory_fraction"),
}
# Those that a worker gives with each call, so that changing them does not load the model again.
_PER_CALL_OPTIONS = {"column", "pair_column", "keep", "prefix", "max_errors", "quiet", "limit"}
# Those that name further folders, on the Hub or on disk.
_PREPROCESSORS = {"tokenizer": tokenizer_folder, "image_processor": image_processor_folder}

_identities: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class ModelSpec:
    values: dict[str, Any]
    """What the model is loaded with."""

    call_options: dict[str, Any]
    functions: Functions = field(default_factory=dict)
    identity: str = ""
    """Stands for the `functions`."""

    artifacts: dict[str, Artifact] = field(default_factory=dict)
    """By the option that names their files."""

    fetch: Fetch | None = None
    """Set once the artifacts are shipped. Otherwise workers find the model as the user did."""

    version: str = _native.version

    @classmethod
    def unchecked(
        cls, model: PathName | Model | None, config: PathName | None, options: Mapping[str, Any]
    ) -> ModelSpec:
        """Settles the keywords, but neither looks for the model nor pins it."""
        identity = ""
        if isinstance(model, Model):
            given, _ = job_values(None, config, options, LOAD_SCOPES)
            for name in given.keys() - _PERFORMANCE_OPTIONS:
                if SCOPES[name] == "model" and given[name] != model._values.get(name):
                    raise UsageError(f"`{name}` cannot change a model that is loaded already")
            values = _options.merge(model._values, given, LOAD_SCOPES)
            functions = model._functions
            if functions:
                identity = _identities.setdefault(model, uuid.uuid4().hex)
        elif callable(model):
            raise UsageError("`model` is a name, a path or a stoker.Model; see stoker.wrap")
        else:
            values, functions = job_values(model, config, options, LOAD_SCOPES)
        values = _options.parse(values).given()
        if "model" not in values:
            raise UsageError("`model` is required")
        if ":" in values.get("device", ""):
            raise UsageError("the cluster assigns the GPUs, so `device` is auto, cpu or cuda")
        call_options = {name: values.pop(name) for name in _PER_CALL_OPTIONS & values.keys()}
        return cls(values, call_options, functions, identity)

    @property
    def key(self) -> str:
        """Equal for specs that load the same model."""
        artifacts = sorted(artifact.name for artifact in self.artifacts.values())
        return repr((sorted(self.values.items()), self.identity, artifacts))

    @property
    def device(self) -> str:
        return str(self.values.get("device", "auto"))

    @property
    def is_own_model(self) -> bool:
        return bool(_native.external_models(_options.parse(self.values)))

    def for_small_calls(self) -> ModelSpec:
        """A block or a micro-batch in which every row fails says nothing of the rest of the job."""
        return replace(self, call_options={"max_errors": "100%"} | self.call_options)

    def without_limit(self) -> tuple[ModelSpec, int | None]:
        """`limit` counts the rows of a whole table, and a worker's call sees only some."""
        options = dict(self.call_options)
        limit = options.pop("limit", None)
        return replace(self, call_options=options), limit

    def require_same_version(self) -> None:
        """On a worker."""
        if self.version != _native.version:
            raise UsageError(
                f"the driver has stoker {self.version}, but a worker has {_native.version}; "
                "install the same version on every node"
            )

    def load(self, placement: Mapping[str, Any]) -> Model:
        """On a worker."""
        self.require_same_version()
        values = self.values | dict(placement)
        versions = []
        for option, artifact in self.artifacts.items():
            named = Path(values[option])
            if artifact.is_here():
                root = artifact.root
            elif self.fetch:
                root = self.fetch(artifact)
            elif named.is_absolute():
                if not named.exists():
                    raise ModelError(f"a worker cannot see {named}; leave out ship=False")
                root = artifact.root
            elif option in _PREPROCESSORS and self.values[option] != self.values["model"]:
                root = _PREPROCESSORS[option](values[option])
            else:
                continue  # A commit on the Hub.
            if self.fetch is None or root == artifact.root:
                versions.append(artifact.require_at(root))
            values[option] = root / artifact.entry
            if option == "model":
                values.pop("revision", None)
        model = open_model(values, self.functions)
        for version in versions:
            version.require_unchanged()
        return model


def pin(
    model: PathName | Model | None, config: PathName | None, options: Mapping[str, Any]
) -> tuple[ModelSpec, Model]:
    """Raises for whatever is wrong with the model or the keywords.

    Also gives a model for further checks on the driver. It has the right columns, but may be a
    placeholder whose results mean nothing: a driver seldom has a GPU, or memory to spare.
    """
    spec = ModelSpec.unchecked(model, config, options)
    if isinstance(model, Model):
        model._require_open()
        local = model
    else:
        placeholder = {"device": "cpu", "trivial": not spec.is_own_model}
        local = open_model(spec.values | placeholder, spec.functions)
    values = spec.values | {
        name: local._values[name]
        for name in ("model", "revision", *_PREPROCESSORS)
        if name in local._values
    }
    artifacts = _artifacts(values, local)
    local._version.require_unchanged()
    return ModelSpec(values, spec.call_options, spec.functions, spec.identity, artifacts), local


def _artifacts(values: Mapping[str, Any], local: Model) -> dict[str, Artifact]:
    files = [Path(file).absolute() for file in local._predictor.files()[""][1]]
    artifacts = {}
    if not _options.parse(values).names_function():
        folder = Path(local._predictor.files()[""][0]).absolute()
        named = Path(values["model"])
        artifacts["model"] = Artifact.of(folder, files, named if named.is_file() else folder)
    for option in _PREPROCESSORS.keys() & values.keys():
        if values[option] == values["model"]:
            artifacts[option] = artifacts["model"]
            continue
        folder = _PREPROCESSORS[option](values[option]).absolute()
        artifacts[option] = Artifact.of(folder, files, folder)
    return artifacts
