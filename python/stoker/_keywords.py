"""The types of the keywords. Generated from the options tables: see CONTRIBUTING.md."""

import os
from collections.abc import Sequence
from typing import TypedDict

PathName = str | os.PathLike[str]


class CallOptions(TypedDict, total=False):
    prompt: str | None
    prompt_name: str | None
    top_k: int | None
    logits: bool | None
    labels: str | Sequence[str] | None
    labels_file: PathName | None
    template: str | None
    multi_label: bool | None
    entailment_index: int | None
    long: str | None
    window_overlap: int | None
    background: str | None
    max_pixels: int | None
    columns: str | Sequence[str] | None
    column: str | None
    pair_column: str | None
    limit: int | None
    max_errors: int | str | None
    keep: str | Sequence[str] | None
    prefix: str | None
    quiet: bool | None
    reuse: bool | None


class WrapOptions(CallOptions, total=False):
    revision: str | None
    task: str | None
    max_length: int | None
    engine: str | None
    trust_remote_code: bool | None
    tokenizer: PathName | None
    image_processor: PathName | None
    batch_format: str | None
    version: str | int | None
    device: str | None
    precision: str | None
    min_agreement: float | None
    instruction_set: str | None
    threads: int | None
    lanes: int | None
    workers: int | None
    prefetch: int | None
    batch_tokens: int | None
    batch_size: int | None
    max_records_per_batch: int | None
    memory_limit: int | str | None
    gpu_memory_fraction: float | None
    trivial: bool | None


class LoadOptions(WrapOptions, total=False):
    shapes: str | Sequence[str] | None
    prepare: str | None
    returns: str | Sequence[str] | None


class FileOptions(CallOptions, total=False):
    input_format: str | None
    delimiter: str | None
    quoting: str | None
    no_header: bool | None
    encoding: str | None
    skip_rows: int | None
    rows_at: str | None
    sheet: str | None
    output_format: str | None
    partition_by: str | Sequence[str] | None
    incremental: bool | None
    missing_files: str | None
    overwrite: bool | None
    spreadsheet_safe: bool | None
    stats: PathName | None
    report: PathName | None
    trace: PathName | None
    max_partition_bytes: int | str | None
    partitions: int | None
    part_rows: int | None
    shard: str | None


class JobOptions(LoadOptions, FileOptions, total=False):
    pass


class PlanOptions(TypedDict, total=False):
    nodes: int | None
    cores: int | None
    gpus: int | None
    memory: int | str | None
    gpu_memory: int | str | None
    cluster_manager: str | None
    discovery_script: PathName | None
    for_: str | None
    tasks_per_gpu: int | None
    task_gpu_memory: int | str | None
    model: PathName | None
    revision: str | None
    task: str | None
    max_length: int | None
    precision: str | None
    lanes: int | None
    batch_tokens: int | None
    batch_size: int | None
    input: PathName | Sequence[PathName] | None
    column: str | None
    input_format: str | None
    delimiter: str | None
    encoding: str | None
    format: str | None
