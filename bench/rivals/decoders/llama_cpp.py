"""llama.cpp through its library, with one KV cache in which prompts share their common tokens."""

import ctypes
import functools
import os
import queue
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int8, c_void_p
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from transformers import AutoModel, AutoModelForCausalLM

from bench.harness import machine
from bench.harness.conversion import converted
from bench.harness.decoder_jobs import Job, Tokens
from bench.harness.workload import Array, Workload
from bench.rivals.decoders import Build, Group, NumberFormat, Token, Unavailable, flattened

# The structures below are those of build 9222, which has this version of ggml.
GGML_VERSION = b"0.12.0"
CELLS, SEQUENCES = 1024, 256  # Of a cache. Attention costs more with every cell in use.
PREFIX_SEQUENCE = SEQUENCES - 1
F32, F16 = 0, 1


def fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in runs for name in names.split()]


class ModelParams(ctypes.Structure):
    _fields_ = fields((POINTER(c_void_p), "devices"), (c_void_p * 8, "others"))


class ContextParams(ctypes.Structure):
    _fields_ = fields(
        (c_int, "n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_threads n_threads_batch ctx_type"),
        (c_int, "rope_scaling_type pooling_type attention_type flash_attn_type"),
        (c_int * 8, "rope_and_defrag"),
        (c_void_p, "cb_eval cb_eval_user_data"),
        (c_int, "type_k type_v"),
        (c_void_p, "abort_callback abort_callback_data"),
        (c_bool, "embeddings offload_kqv no_perf op_offload swa_full kv_unified"),
        (c_void_p, "samplers n_samplers"),
    )


class Batch(ctypes.Structure):
    _fields_ = fields(
        (c_int, "n_tokens"),
        (POINTER(c_int), "token embd pos n_seq_id"),
        (POINTER(POINTER(c_int)), "seq_id"),
        (POINTER(c_int8), "logits"),
    )


# Each function's result, and then its arguments.
FUNCTIONS: dict[str, list[Any]] = {
    "ggml_version": [c_char_p],
    "llama_print_system_info": [c_char_p],
    "llama_model_default_params": [ModelParams],
    "llama_model_load_from_file": [c_void_p, c_char_p, ModelParams],
    "llama_context_default_params": [ContextParams],
    "llama_init_from_model": [c_void_p, c_void_p, ContextParams],
    "llama_set_n_threads": [None, c_void_p, c_int, c_int],
    "llama_batch_init": [Batch, c_int, c_int, c_int],
    "llama_decode": [c_int, c_void_p, Batch],
    "llama_get_logits_ith": [POINTER(c_float), c_void_p, c_int],
    "llama_get_memory": [c_void_p, c_void_p],
    "llama_memory_clear": [None, c_void_p, c_bool],
    "llama_memory_seq_cp": [None, c_void_p, c_int, c_int, c_int, c_int],
    "llama_memory_seq_keep": [None, c_void_p, c_int],
}
NO_LOG = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *_: None)


@functools.cache
def library() -> Any:
    path = Path(os.environ.get("LLAMA_CPP", "build/llama.cpp"), "lib/libllama.so")
    os.environ.setdefault("MKL_THREADING_LAYER", "GNU")  # As ggml's own threads are.
    try:
        llama = ctypes.CDLL(str(path.absolute()))
    except OSError as error:
        raise Unavailable(f"{error}; set LLAMA_CPP to where it is installed") from error
    for name, (result, *arguments) in FUNCTIONS.items():
        if not hasattr(llama, name):
            raise Unavailable(f"{path} is not build 9222")
        getattr(llama, name).restype, getattr(llama, name).argtypes = result, arguments
    if llama.ggml_version() != GGML_VERSION:
        raise Unavailable(f"{path} is not build 9222")
    llama.llama_log_set(NO_LOG, None)
    llama.llama_backend_init()
    return llama


def convert(workload: Workload, folder: Path) -> None:
    """Writes no tokenizer. Asked for embeddings, llama.cpp computes every token's logits too, so a
    model that embeds gets the identity as its head instead."""
    embeds = workload.task == "embed"
    model = (AutoModel if embeds else AutoModelForCausalLM).from_pretrained(workload.model)
    config, kind = model.config, model.config.model_type
    architecture = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3}[kind]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    head = torch.eye(config.vocab_size, config.hidden_size) if embeds else model.lm_head.weight
    for number_format in ("fp32", "bf16"):
        writer = gguf.GGUFWriter(folder / f"{number_format}.gguf", kind)
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(config.vocab_size)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_key_length(config.head_dim)
        writer.add_value_length(config.head_dim)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        writer.add_tensor("output.weight", head.detach().float().numpy())
        for source, weight in model.base_model.state_dict().items():
            name = names.get_name(f"model.{source}", try_suffixes=[".weight"])
            if kind == "llama" and source.endswith(("q_proj.weight", "k_proj.weight")):
                # Its RoPE turns neighbours together, and transformers' turns a head's two halves.
                halves = weight.unflatten(0, (-1, 2, config.head_dim // 2))
                weight = halves.transpose(1, 2).flatten(0, 2)
            if number_format == "bf16" and weight.dim() == 2:
                bits = weight.bfloat16().view(torch.uint8).numpy()
                writer.add_tensor(name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
            else:
                writer.add_tensor(name, weight.float().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


class Context:
    """For one thread at a time. It keeps the last prefix."""

    def __init__(self, model: int, flash: bool) -> None:
        params = library().llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = CELLS
        params.n_seq_max, params.kv_unified = SEQUENCES, True
        params.flash_attn_type = flash  # It rounds keys and values to fp16, whatever the cache has.
        params.type_k = params.type_v = F16 if flash else F32
        self._context = library().llama_init_from_model(model, params)
        if not self._context:
            raise Unavailable("it could not make a context")
        self._memory = library().llama_get_memory(self._context)
        self._batch = library().llama_batch_init(CELLS, 0, SEQUENCES)
        self._prefix: Tokens = []

    def logits(self, prefix: Tokens, groups: list[Group], threads: int, ids: Tokens) -> Array:
        llama, tokens = library(), flattened(groups)
        prompts = tokens[-1].last + 1
        if len(groups) > 1 and (len(prefix) + len(tokens) > CELLS or prompts > PREFIX_SEQUENCE):
            halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
            return np.concatenate([self.logits(prefix, half, threads, ids) for half in halves])
        llama.llama_set_n_threads(self._context, threads, threads)
        if hasattr(llama, "MKL_Set_Num_Threads_Local"):
            llama.MKL_Set_Num_Threads_Local(threads)
        if prefix != self._prefix:
            llama.llama_memory_clear(self._memory, False)
            own = PREFIX_SEQUENCE
            self._decode([Token(id_, at, own, own, False) for at, id_ in enumerate(prefix)], 0)
            self._prefix = prefix
        llama.llama_memory_seq_keep(self._memory, PREFIX_SEQUENCE)
        for sequence in range(prompts):
            llama.llama_memory_seq_cp(self._memory, PREFIX_SEQUENCE, sequence, -1, -1)
        self._decode(tokens, len(prefix))
        ends = [index for index, token in enumerate(tokens) if token.ends_prompt]
        rows = [llama.llama_get_logits_ith(self._context, index) for index in ends]
        return np.array([np.ctypeslib.as_array(row, [max(ids) + 1])[ids] for row in rows])

    def _decode(self, tokens: list[Token], start: int) -> None:
        batch = self._batch
        if start + len(tokens) > CELLS:
            raise SystemExit(f"a row has more than the {CELLS} tokens of llama.cpp's cache")
        batch.n_tokens = len(tokens)
        for at, token in enumerate(tokens):
            batch.token[at], batch.pos[at] = token.id, start + token.position
            batch.n_seq_id[at], batch.logits[at] = token.last - token.first + 1, token.ends_prompt
            for index in range(batch.n_seq_id[at]):
                batch.seq_id[at][index] = token.first + index
        if status := library().llama_decode(self._context, batch):
            raise SystemExit(f"llama_decode returned {status}")


def builds(job: Job) -> list[Build]:
    llama = library()
    folder = converted(job.workload, "gguf", convert)
    ids = job.answers or list(range(job.model.config.hidden_size))
    # The widest that its own kernels were compiled for, which may be far less than the CPU has.
    features = llama.llama_print_system_info().decode().split()
    widest = next((name for name in ("AVX512", "AVX2", "NEON") if name in features), "SSE")

    def build(number_format: NumberFormat, weights: str) -> Build:
        flash = number_format != "fp32"
        params = llama.llama_model_default_params()
        params.devices = (c_void_p * 1)()  # No GPU.
        model = llama.llama_model_load_from_file(bytes(folder / f"{weights}.gguf"), params)
        if not model:
            raise Unavailable(f"it could not load the model in {folder}")
        idle: queue.SimpleQueue[Context] = queue.SimpleQueue()
        for _ in range(job.workload.threads):
            idle.put(Context(model, flash))

        def run(prefix: Tokens, groups: list[Group], threads: int) -> Array:
            context = idle.get()
            try:
                return context.logits(prefix, groups, threads, ids)
            finally:
                idle.put(context)

        description = f"built for {widest}, {weights} weights" + ", flash attention" * flash
        return Build(number_format, description, run, pads=False)

    found = [build("fp32", "fp32"), build("fp16", "fp32")]
    return [*found, build("bf16", "bf16")] if machine.has_bf16() else found
