"""CTranslate2 with a worker for each core. It has no bf16 matmuls on a CPU."""

import os
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import numpy as np

from bench.harness import machine
from bench.harness.conversion import converted
from bench.harness.workload import Array, Workload
from bench.rivals import Build


def convert(workload: Workload, folder: Path) -> None:
    ctranslate2.converters.TransformersConverter(workload.model).convert(str(folder), force=True)


def encode_with(model: Path, cores: int, compute_type: str) -> Callable[[Array, Array], Array]:
    encoder = ctranslate2.Encoder(
        str(model), compute_type=compute_type, inter_threads=cores, intra_threads=1
    )

    def encode(ids: Array, mask: Array) -> Array:
        rows = [row[:length] for row, length in zip(ids.tolist(), mask.sum(1), strict=True)]
        return np.array(encoder.forward_batch(rows).last_hidden_state)

    return encode


def allow_avx512() -> None:
    if machine.cpu_has("avx512bw"):
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")


def builds(workload: Workload) -> list[Build]:
    allow_avx512()
    folder = converted(workload, "ctranslate2", convert)
    return [
        Build("fp32", "converted", encode_with(folder, workload.threads, "float32")),
        Build("int8", "dynamic", encode_with(folder, workload.threads, "int8")),
    ]
