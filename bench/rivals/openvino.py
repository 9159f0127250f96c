"""OpenVINO with a stream for each core. NNCF makes its two kinds of int8."""

import json
import queue
from collections.abc import Callable
from pathlib import Path
from typing import Any

import openvino
import torch

from bench.harness import machine, sorted_batches, torch_model
from bench.harness.conversion import Encoder, converted
from bench.harness.workload import Array, Workload
from bench.rivals import Build

CALIBRATION_TEXTS = Path(__file__).parents[2] / "examples/posts.jsonl"


def convert(workload: Workload, folder: Path) -> None:
    import nncf

    module = Encoder(workload, "sdpa")
    any_size = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    program = torch.export.export(module, module.example(), dynamic_shapes=[any_size] * 2)
    model = openvino.convert_model(program)
    openvino.save_model(model, folder / "plain.xml", compress_to_fp16=False)

    texts = [json.loads(line)["text"] for line in CALIBRATION_TEXTS.read_text().splitlines()]
    rows = torch_model.load(workload.model, workload.task).token_ids(texts[:64])
    samples = [sorted_batches.padded([row], 0) for row in rows]
    static = nncf.quantize(
        model, nncf.Dataset(samples), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(rows)
    )
    openvino.save_model(static, folder / "static.xml", compress_to_fp16=False)
    openvino.save_model(nncf.compress_weights(model), folder / "weights.xml", False)


def encode_with(model: Path, cores: int, floats: str) -> Callable[[Array, Array], Array]:
    settings = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "NUM_STREAMS": cores,
        "INFERENCE_NUM_THREADS": cores,
        "INFERENCE_PRECISION_HINT": floats,
    }
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(cores):
        idle.put(compiled.create_infer_request())

    def encode(ids: Array, mask: Array) -> Array:
        request = idle.get()
        request.start_async([ids, mask], share_inputs=True)
        request.wait()
        hidden = request.get_output_tensor().data.copy()
        idle.put(request)
        return hidden

    return encode


def builds(workload: Workload) -> list[Build]:
    folder, cores = converted(workload, "openvino", convert), workload.threads
    found = [
        Build("fp32", "converted", encode_with(folder / "plain.xml", cores, "f32")),
        Build("int8", "static", encode_with(folder / "static.xml", cores, "f32")),
        Build("int8", "dynamic", encode_with(folder / "weights.xml", cores, "f32")),
    ]
    if machine.has_bf16():
        found += [
            Build("bf16", "converted", encode_with(folder / "plain.xml", cores, "bf16")),
            Build("int8", "static, with bf16", encode_with(folder / "static.xml", cores, "bf16")),
        ]
    return found
