"""--model file.onnx, on ONNX Runtime."""

import glob
import io
import mmap
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from stoker._external import driver
from stoker._external.adapter import Adapter, Inputs, match_inputs
from stoker._external.devices import UnusableGpuError, choose_devices, load_on_device
from stoker._external.downloads import tokenizer_folder
from stoker._external.failures import is_device_fault, is_out_of_memory
from stoker._external.frameworks import framework_named, ordinal_of
from stoker._external.loaded import Loaded, TextConfig
from stoker._external.mapped_files import MappedFiles, mapped_files
from stoker._native import SentenceModules, simple_pooling
from stoker._versions import Version
from stoker.errors import DeviceError, ModelError, UsageError
from stoker.model_files import read_json

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
# The operators in which a model spends its time. Arithmetic on shapes is always left to the CPU.
_HEAVY_OPERATOR = re.compile(
    "MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|RNN|TreeEnsemble|Classifier|Regressor"
)
_MAX_LANES = 4096
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}
_HIDDEN_STATE_OUTPUTS = ("last_hidden_state", "token_embeddings")
# In the file's protobuf: the key "location" of a tensor's external_data, and its value's length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x01-\x7f])")

Finish = Callable[[Any, Inputs], Any]


class OnnxAdapter(Adapter):
    """A session runs without the GIL, on any number of threads at once."""

    framework = "onnxruntime"
    most_lanes = _MAX_LANES

    def __init__(self, sessions: Sequence[Any], devices: Sequence[str]) -> None:
        super().__init__([session.run for session in sessions], devices)
        self._inputs = sessions[0].get_inputs()
        self.input_names = [spec.name for spec in self._inputs]
        self.takes_text = any(spec.type == "tensor(string)" for spec in self._inputs)
        if any(spec.shape[:1] == [1] for spec in self._inputs):
            self.most_rows = 1
        self.ranks = {spec.name: len(spec.shape) for spec in sessions[0].get_outputs()}
        self.outputs = list(self.ranks)
        self.finish: Finish | None = None
        """Makes a task's vectors of the one output."""

    def run(self, lane: int, inputs: Inputs, collect: Callable[[Any], Any]) -> Any:
        arrays = match_inputs(self.input_names, inputs)
        if len(arrays) != len(self._inputs) or isinstance(arrays[0], dict):
            raise UsageError(
                f"the model has the inputs {self.input_names}, but --columns gives "
                f"{list(inputs.values)}"
            )
        feed = {spec.name: _as_input(a, spec) for spec, a in zip(self._inputs, arrays, strict=True)}
        results = self._models[self._lanes[lane]](self.outputs, feed)
        if self.finish:
            return collect(self.finish(results[0].astype(np.float32, copy=False), inputs))
        return collect(dict(zip(self.outputs, results, strict=True)))


def _as_input(array: Any, spec: Any) -> Any:
    kind = spec.type.removeprefix("tensor(").removesuffix(")")
    row_shape = spec.shape[1:]
    if row_shape and all(isinstance(size, int) for size in row_shape):
        array = array.reshape(len(array), *row_shape)
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(_NUMPY_NAMES.get(kind, kind), copy=False)
    if cast is not array and array.dtype.kind in "iuf" and cast.dtype.kind in "biuf":
        changed = np.isinf(cast) != np.isinf(array) if cast.dtype.kind == "f" else cast != array
        if changed.any():
            raise ValueError(f"the input '{spec.name}' takes {kind}, not {array[changed][0]}")
    return cast


def load_onnx(values: Mapping[str, Any], result_names: Sequence[str], threads: int) -> Loaded:
    file = Path(values["model"]).absolute()
    if not file.is_file():
        raise ModelError(f"--model {values['model']} does not exist")
    if "precision" in values:
        raise UsageError("--precision cannot change an ONNX file; export it in that precision")
    lane_threads = max(1, threads // values.get("lanes", threads))
    # Large weights lie beside the file, mostly as model.onnx_data or model.onnx.data.
    files = sorted(file.parent.glob(glob.escape(file.name) + "*"))
    external = {file.parent / name for name in _external_data(file)}
    version = Version([file, *external])

    def load(choice: str) -> Loaded:
        devices = choose_devices(choice, [framework_named("onnxruntime")])
        if choice == "cpu":
            return Loaded(OnnxAdapter([_open_session(file, "cpu", lane_threads)], devices), devices)
        fraction = values.get("gpu_memory_fraction")
        sessions = [_open_on_gpu(file, device, lane_threads, fraction) for device in devices]
        warnings = _check_assignment(file, sessions[0])
        return Loaded(OnnxAdapter(sessions, devices), devices, warnings=warnings)

    loaded = load_on_device(values.get("device", "auto"), load)
    adapter = loaded.adapter
    assert isinstance(adapter, OnnxAdapter)
    if missing := [name for name in result_names if name not in adapter.ranks]:
        raise UsageError(f"--returns names {missing}, but {file.name} has {adapter.outputs}")
    adapter.outputs = list(result_names) or adapter.outputs

    version.require_unchanged()
    loaded.mapped = MappedFiles(mapped_files() & {path.resolve() for path in external})
    rules = []
    if unnamed := sorted(external - set(files)):
        files += unnamed
        rules.append("all of an ONNX file's external data counts as the model")
    # Exports keep the model's other files beside it, or above a folder onnx/.
    folder = file.parent.parent if file.parent.name == "onnx" else file.parent
    loaded.folder = folder
    task = values.get("task", "auto")
    if "tokenizer" in values:
        loaded.text = TextConfig(tokenizer_folder(values["tokenizer"]))
    elif "input_ids" in adapter.input_names and "columns" not in values:
        if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.txt")):
            raise UsageError(f"{file.name} takes tokens, and {folder} has none; give --tokenizer")
        loaded.text = TextConfig(folder)
    if loaded.text and not result_names:
        _choose_task(adapter, loaded.text, folder, files, task)
        if loaded.text.task == "embed":
            saved = SentenceModules(folder)
            saved.check_embedder("max_length" in values, adapter.outputs != ["sentence_embedding"])
            if (width := saved.truncate_dim) and (finish := adapter.finish):
                adapter.finish = lambda output, inputs: finish(output, inputs)[:, :width]
                rules.append("an ONNX file's vectors are cut to truncate_dim")
    head = "classify" if task in ("zero-shot", "rerank") else task
    if head not in ("auto", loaded.text and loaded.text.task):
        raise UsageError(f"{file.name}, with the outputs {adapter.outputs}, has no --task {task}")
    loaded.files, loaded.changed_rules = files, rules
    return loaded


def _external_data(file: Path) -> set[str]:
    """The names of the files beside it that hold its tensors."""
    if file.stat().st_size == 0:
        return set()
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
        names = set()
        for found in _LOCATION.finditer(content):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
            names.add(content[found.end() : found.end() + length].decode(errors="replace"))
    # ONNX Runtime refuses any other place.
    inside = (name for name in names if not name.startswith("/") and ".." not in Path(name).parts)
    return {name for name in inside if (file.parent / name).is_file()}


def _open_session(file: Path, device: str, threads: int, **cuda_options: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # It would keep them mapped, and a training job may overwrite them. It copies from `contents`.
    can_copy = hasattr(options, "add_external_initializers_from_files_in_memory")
    if can_copy and (names := sorted(_external_data(file))):
        contents = [(file.parent / name).read_bytes() for name in names]
        sizes = list(map(len, contents))
        options.add_external_initializers_from_files_in_memory(names, contents, sizes)
    providers: list[Any] = [_CPU]
    if device != "cpu":
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        providers.insert(0, (_CUDA, {"device_id": ordinal_of(device), **cuda_options}))
    try:
        session = onnxruntime.InferenceSession(file, options, providers)
    except Exception as error:  # Its errors have no other common base.
        if device != "cpu" and is_out_of_memory(error):
            raise DeviceError(
                f"{file.name} does not fit in the memory that {device} has free and "
                f"--gpu-memory-fraction allows: {error}"
            ) from error
        if is_device_fault(error, device):
            raise _cannot_use(device, str(error)) from error
        raise ModelError(f"ONNX Runtime cannot load {file}: {error}") from error
    session.disable_fallback()  # Or else a failed run would move the session to the CPU.
    return session


def _open_on_gpu(file: Path, device: str, threads: int, fraction: float | None) -> Any:
    cuda_options = {"use_tf32": 0}
    if fraction:
        cuda_options["gpu_mem_limit"] = int(fraction * driver.gpu_memory()[ordinal_of(device)])
    # It prints its troubles, and carries on. The standard output may be where the results go.
    with redirect_stdout(io.StringIO()) as printed:
        if hasattr(onnxruntime, "preload_dlls"):  # From 1.21.
            onnxruntime.preload_dlls()
        session = _open_session(file, device, threads, **cuda_options)
    if _CUDA not in session.get_providers():
        raise _cannot_use(device, printed.getvalue() or "its CUDA provider did not load")
    return session


def _cannot_use(device: str, cause: str) -> UnusableGpuError:
    cause = " ".join(cause.replace("*", "").split())
    return UnusableGpuError(
        f"ONNX Runtime cannot use {device} ({cause}); install onnxruntime-gpu[cuda,cudnn], 1.21 or "
        "later, for a CUDA version that the driver supports"
    )


def _check_assignment(file: Path, session: Any) -> list[str]:
    """Refuses a graph that the CPU would compute. Gives a warning if that cannot be known."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return [
            "this ONNX Runtime does not say which operators it leaves to the CPU; install "
            "onnxruntime-gpu 1.24 or later"
        ]
    parts = session.get_provider_graph_assignment_info()
    on_cpu = {node.op_type for part in parts if part.ep_name == _CPU for node in part.get_nodes()}
    if any(part.ep_name == _CUDA for part in parts):
        on_cpu = set(filter(_HEAVY_OPERATOR.search, on_cpu))
    if on_cpu:
        raise UnusableGpuError(
            f"ONNX Runtime would compute {', '.join(sorted(on_cpu))} of {file.name} on the CPU; "
            "export the model in fp32 or fp16 with operators that its CUDA provider has, or give "
            "--device cpu"
        )
    return []


def _choose_task(
    adapter: OnnxAdapter, text: TextConfig, folder: Path, files: list[Path], asked: str
) -> None:
    """Recognises the exports of transformers and sentence-transformers by their outputs' names.

    Adds the files that decide the results to `files`.
    """

    def note(*paths: Path) -> None:
        files.extend(filter(Path.exists, paths))

    per_token = [name for name in _HIDDEN_STATE_OUTPUTS if adapter.ranks.get(name) == 3]
    may_classify = asked != "embed" and adapter.ranks.get("logits") == 2
    if may_classify:
        note(folder / "config.json")
    if may_classify and read_json(folder / "config.json"):
        text.task = "classify"
        adapter.outputs, adapter.finish = ["logits"], lambda logits, _: logits
        return
    if "sentence_embedding" not in adapter.ranks and not per_token:
        return
    saved = SentenceModules(folder)
    modules = dict(saved.modules)
    note(folder / "modules.json", folder / "config_sentence_transformers.json")
    text.task, text.normalizes = "embed", "Normalize" in modules
    text.prompts, text.default_prompt = saved.prompts()
    if "sentence_embedding" in adapter.ranks:
        adapter.outputs, adapter.finish = ["sentence_embedding"], lambda vectors, _: vectors
        return
    adapter.outputs, adapter.finish = per_token[:1], _pooling(modules)
    note(folder / "modules.json")  # A second time, as in the fingerprints that outputs hold.
    if "Pooling" in modules:
        note(modules["Pooling"] / "config.json")


def _pooling(modules: Mapping[str, Path]) -> Finish:
    """The mean or the first token, and the norm, as modules.json says; without it, the mean."""
    mode = simple_pooling(modules["Pooling"] / "config.json") if "Pooling" in modules else "mean"
    if mode is None or modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise ModelError(
            "modules.json asks for more than a mean or a first token and a norm; export the model "
            "with its sentence_embedding, or use --engine torch"
        )

    def pool(tokens: Any, inputs: Inputs) -> Any:
        mask = inputs.values["attention_mask"].astype(np.float32)
        weights = mask / mask.sum(axis=1, keepdims=True)
        vectors = tokens[:, 0] if mode == "cls" else np.einsum("bt,btw->bw", weights, tokens)
        if "Normalize" not in modules:
            return vectors
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    return pool
