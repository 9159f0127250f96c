"""The adapters through which PyTorch, ONNX Runtime and Keras run a model on the GPU."""

from typing import Any

import numpy as np

import stoker
from bench.gpu import correctness, models, tables
from bench.gpu.context import Context, Skipped
from bench.gpu.package import require
from bench.gpu.sizes import MINI_LM
from bench.harness.workload import Array, PrecisionClass

# A linear layer stands for the models of ONNX and Keras. TF32 would miss the bound of fp32 on it.
INPUTS, WEIGHTS = np.split(np.random.default_rng(0).standard_normal((1064, 64), np.float32), [1000])


def pytorch(context: Context) -> None:
    from bench.gpu.bert import Bert

    folder, device = models.folder(context, MINI_LM), context.framework_device
    texts = [row.text for row in tables.checked_rows(context.sizes)]
    expected = np.load(correctness.reference_file(context, MINI_LM))
    # Not every CPU has fp16.
    half = "bf16" if context.rehearsal else "fp16"
    precisions: dict[str, PrecisionClass] = {"fp32": "fp32", half: "16-bit"}
    for precision, bounds in precisions.items():
        with context.attempt(name := f"a module, {precision}"):
            model = stoker.wrap(
                lambda: Bert(context, MINI_LM),
                tokenizer=folder,
                device=device,
                precision=precision,
                returns="embedding",
            )
            _check(context, name, model, texts, expected, bounds)
    try:
        require("sentence_transformers")
    except Skipped as reason:
        context.record("notes", "--engine torch", str(reason))
    else:
        model = stoker.load(folder, engine="torch", device=device, reuse=False)
        _check(context, "--engine torch", model, texts, expected, "16-bit")


def onnx(context: Context) -> None:
    onnx, onnxruntime = require("onnx"), require("onnxruntime")
    helper, shape = onnx.helper, ["rows", len(WEIGHTS)]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["embedding"])],
        "linear",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, shape)],
        [onnx.numpy_helper.from_array(WEIGHTS, "w")],
    )
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    file = context.scratch / "linear.onnx"
    file.write_bytes(proto.SerializeToString())
    try:
        model = stoker.load(file, device=context.framework_device)
    except stoker.DeviceError as error:
        if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            raise
        raise Skipped(f"this onnxruntime is for CPUs, and stoker says: {error}") from None
    _check(context, "an ONNX file", model, {"x": INPUTS}, INPUTS @ WEIGHTS, "fp32")


def keras(context: Context) -> None:
    keras = require("keras")

    def make() -> Any:
        layers = [keras.Input([len(WEIGHTS)]), keras.layers.Dense(len(WEIGHTS), use_bias=False)]
        network = keras.Sequential(layers)
        network.set_weights([WEIGHTS])
        return network

    model = stoker.wrap(make, device=context.framework_device, returns="embedding")
    # The frameworks under Keras take TF32 by default.
    _check(context, "a Keras model", model, {"x": INPUTS}, INPUTS @ WEIGHTS, "16-bit")


def _check(
    context: Context, name: str, model: Any, data: Any, expected: Array, bounds: PrecisionClass
) -> None:
    with model:
        values, device = stoker.to_numpy(model.predict(data)), model.settings["device"]
    if device != context.framework_device:
        raise RuntimeError(f"{name} ran on {device}")
    correctness.judge(context, f"{name}, on {device}", values, expected, bounds)
