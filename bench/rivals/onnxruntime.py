"""ONNX Runtime with its transformer fusions. It has no bf16 matmuls on x86."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch

from bench.harness import machine
from bench.harness.conversion import Encoder, converted
from bench.harness.workload import Array, Workload
from bench.rivals import Build


def convert(workload: Workload, folder: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    module, plain = Encoder(workload, "eager"), folder / "plain.onnx"
    torch.onnx.export(
        module,
        module.example(),
        plain,
        input_names=["ids", "mask"],
        output_names=["hidden"],
        dynamic_axes={name: {0: "rows", 1: "length"} for name in ["ids", "mask", "hidden"]},
        opset_version=17,
        dynamo=False,
    )
    config = module.encoder.config
    fused = optimize_model(str(plain), "bert", config.num_attention_heads, config.hidden_size)
    # The optimizer skips in silence what it does not recognise, which would flatter stoker.
    counts = fused.get_fused_operator_statistics()
    if counts["Attention"] != config.num_hidden_layers:
        raise SystemExit(
            "ONNX Runtime cannot fuse this model's attention; leave it out of --rivals"
        )
    fused.save_model_to_file(str(folder / "fp32.onnx"))
    plain.unlink()
    quantize_dynamic(
        folder / "fp32.onnx",
        folder / "int8.onnx",
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        reduce_range=not machine.has_vnni(),
        extra_options={"DefaultTensorType": torch.onnx.TensorProtoDataType.FLOAT.value},
    )


def encode_with(model: Path) -> Callable[[Array, Array], Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"ids": ids, "mask": mask})[0]


def builds(workload: Workload) -> list[Build]:
    folder = converted(workload, "onnxruntime", convert)
    return [
        Build("fp32", "fused", encode_with(folder / "fp32.onnx")),
        Build("int8", "fused, dynamic", encode_with(folder / "int8.onnx")),
    ]
