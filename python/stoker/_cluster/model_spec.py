"""A job's models, checked and pinned on the driver, in a form from which any worker loads them."""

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
from stoker._keywords import PathName
from stoker._model import Model, NamedModels, Sources, job_values, open_model
from stoker._options import LOAD_SCOPES, MODEL_PATHS, PER_MODEL, models_of, names_in, with_models
from stoker.errors import ModelError, UsageError

ModelArgument = PathName | NamedModels | Model | None

Fetch = Callable[[Artifact], Path]
"""Gives the folder of this machine's copy of an artifact."""

# The options that a Model which is loaded on the driver cannot have otherwise on the workers.
_FIXED_OPTIONS = (PER_MODEL & names_in("model")) - {"precision", "batch_tokens", "batch_size"}
# Those that a worker gives with each call, so that changing them does not load the model again.
# `columns` and `pair_column` can decide a model's task.
_PER_CALL_OPTIONS = names_in("table") - {"columns", "pair_column"}
# Those that name further folders, on the Hub or on disk.
_PREPROCESSORS = {"tokenizer": tokenizer_folder, "image_processor": image_processor_folder}
# Those that say which files a model is.
_PINNED = ("revision", *sorted(MODEL_PATHS))

_identities: weakref.WeakKeyDictionary[Model, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class ModelSpec:
    values: dict[str, Any]
    """What the model is loaded with."""

    call_options: dict[str, Any]
    functions: Functions = field(default_factory=dict)
    identity: str = ""
    """Stands for the `functions`."""

    artifacts: dict[tuple[str, str], Artifact] = field(default_factory=dict)
    """By the model's name and the option that names their files."""

    sources: Sources = field(default_factory=dict)
    """The driver's, since a worker loads its copy from another path."""

    fetch: Fetch | None = None
    """Set once the artifacts are shipped. Otherwise workers find the model as the user did."""

    version: str = _native.version

    @classmethod
    def unchecked(
        cls, model: ModelArgument, config: PathName | None, options: Mapping[str, Any]
    ) -> ModelSpec:
        """Settles the keywords, but neither looks for the model nor pins it."""
        if isinstance(model, Model):
            given, _ = job_values(None, config, options, LOAD_SCOPES)
            for name in given.keys() & _FIXED_OPTIONS:
                if given[name] != model._values.get(name):
                    raise UsageError(f"`{name}` cannot change a model that is loaded already")
            values = _options.merge(model._values, given, LOAD_SCOPES)
            functions = model._functions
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
        wrapped = (each for each in _loaded_in(model) if each._functions)
        identity = "".join(_identities.setdefault(each, uuid.uuid4().hex) for each in wrapped)
        return cls(values, call_options, functions, identity)

    @property
    def key(self) -> str:
        """Equal for specs that load the same model."""
        artifacts = sorted(artifact.name for artifact in self.artifacts.values())
        return repr((sorted(self.values.items()), self.identity, artifacts, self.sources))

    @property
    def device(self) -> str:
        return str(self.values.get("device", "auto"))

    @property
    def has_external_model(self) -> bool:
        return bool(_native.external_models(_options.parse(self.values)))

    @property
    def has_native_model(self) -> bool:
        external = _native.external_models(_options.parse(self.values))
        return len(external) < len(models_of(self.values))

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
        models = {name: dict(own) for name, own in models_of(self.values).items()}
        versions = []
        for (name, option), artifact in self.artifacts.items():
            pinned = models_of(self.values)[name]
            named = Path(pinned[option])
            if artifact.is_here():
                root = artifact.root
            elif self.fetch:
                root = self.fetch(artifact)
            elif named.is_absolute():
                if not named.exists():
                    raise ModelError(f"a worker cannot see {named}; leave out ship=False")
                root = artifact.root
            elif option in _PREPROCESSORS and pinned[option] != pinned["model"]:
                root = _PREPROCESSORS[option](pinned[option])
            else:
                continue  # A commit on the Hub.
            if self.fetch is None or root == artifact.root:
                versions.append(artifact.require_at(root))
            models[name][option] = root / artifact.entry
            if option == "model":
                models[name].pop("revision", None)
        values = with_models(self.values, models) | dict(placement)
        model = open_model(values, self.functions, self.sources)
        for version in versions:
            version.require_unchanged()
        return model


def pin(
    model: ModelArgument, config: PathName | None, options: Mapping[str, Any]
) -> tuple[ModelSpec, Model]:
    """Raises for whatever is wrong with the model or the keywords.

    Also gives a model for further checks on the driver. It has the right columns, but may be a
    placeholder whose results mean nothing: a driver seldom has a GPU, or memory to spare.
    """
    spec = ModelSpec.unchecked(model, config, options)
    for loaded in _loaded_in(model):
        loaded._require_open()
        loaded._version.require_unchanged()
    if isinstance(model, Model):
        local = model
    else:
        placeholder = {"device": "cpu", "trivial": spec.has_native_model}
        local = open_model(spec.values | placeholder, spec.functions)

    # A default among these becomes the own value of each model that it applies to.
    defaults = {option: v for option, v in spec.values.items() if option not in _PINNED}
    models, artifacts = {}, {}
    for name, in_force in models_of(local.settings).items():
        pinned = {option: in_force[option] for option in _PINNED if in_force.get(option)}
        models[name] = {**models_of(spec.values)[name], **pinned}
        for option, artifact in _artifacts(pinned, *local._predictor.files()[name]).items():
            artifacts[name, option] = artifact
    local._version.require_unchanged()
    values = with_models(defaults, models)
    return replace(spec, values=values, artifacts=artifacts, sources=local._sources), local


def _loaded_in(model: object) -> list[Model]:
    """The argument `model` if it is a Model, or those in its mapping."""
    if isinstance(model, Mapping):
        return [loaded for member in model.values() for loaded in _loaded_in(member)]
    return [model] if isinstance(model, Model) else []


def _artifacts(pinned: Mapping[str, str], folder: str, names: list[str]) -> dict[str, Artifact]:
    """Of one model, by option."""
    files = [Path(file).absolute() for file in names]
    artifacts = {}
    if not _options.parse({"model": pinned["model"]}).names_function():
        root, named = Path(folder).absolute(), Path(pinned["model"])
        artifacts["model"] = Artifact.of(root, files, named if named.is_file() else root)
    for option in _PREPROCESSORS.keys() & pinned.keys():
        if pinned[option] == pinned["model"]:
            artifacts[option] = artifacts["model"]
            continue
        root = _PREPROCESSORS[option](pinned[option]).absolute()
        artifacts[option] = Artifact.of(root, files, root)
    return artifacts
