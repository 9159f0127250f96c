"""What the engine needs to know of an exception that a user's code raised."""

import contextlib
import re
import traceback
from typing import Any

from stoker.errors import printable

# No framework's class is imported to recognise it, and some say so only in their message.
_OUT_OF_MEMORY_CLASSES = {"MemoryError", "OutOfMemoryError", "ResourceExhaustedError"}
_OUT_OF_MEMORY_WORDS = (
    "DefaultCPUAllocator: can't allocate memory",
    "CUDA error: out of memory",
    "Failed to allocate memory",
    "RESOURCE_EXHAUSTED",
    "std::bad_alloc",
    "CUDA failure 2:",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "_STATUS_ALLOC_FAILED",
    "is smaller than requested bytes",  # ONNX Runtime, at its gpu_mem_limit.
    "Dst tensor is not initialized",  # TensorFlow, with no room for an input.
)
# cuBLAS's and cuDNN's other statuses, such as BAD_PARAM, can come of a row's shape.
_CUDA_FAULT = re.compile(
    r"CUDA (driver error|error|failure)|CUDA_ERROR_|cudaError[A-Z]"
    r"|CU(BLAS|DNN)_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR|NOT_INITIALIZED)"
)
# TensorFlow and XLA have many words for a fault, but one status.
_INTERNAL_STATUS = re.compile(r"tensorflow\S*\.InternalError|\S+: INTERNAL: ")
_LONGEST_SUMMARY = 500


def _said(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error))


def _traced(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def is_out_of_memory(error: BaseException) -> bool:
    classes = {kind.__name__ for kind in type(error).__mro__}
    said = _said(error)
    return bool(classes & _OUT_OF_MEMORY_CLASSES) or any(w in said for w in _OUT_OF_MEMORY_WORDS)


def is_device_fault(error: BaseException, device: str) -> bool:
    """Such a fault stays with the device, so every row after it would seem guilty too."""
    if is_out_of_memory(error):
        return False
    if type(error).__name__ == "AcceleratorError":
        return True
    said, may_quote_a_row = _said(error), isinstance(error, ValueError | LookupError)
    is_fault = _INTERNAL_STATUS.match(said) or (not may_quote_a_row and _CUDA_FAULT.search(said))
    return device != "cpu" and bool(is_fault)


def describe(error: BaseException) -> tuple[bytes, bytes, bool, BaseException]:
    """One line for `inference_error`, the traceback, whether memory ran out, and what to raise."""
    summary = " ".join(_said(error).split())
    return (
        summary[:_LONGEST_SUMMARY].encode(errors="backslashreplace"),
        _traced(error).encode(errors="backslashreplace"),
        is_out_of_memory(error),
        _to_raise(error),
    )


def _to_raise(error: BaseException) -> BaseException:
    if _is_raw(_traced(error)):  # A message may quote a row.
        _spell_out_within(error, set())
        if _is_raw(trace := _traced(error)):
            hidden = RuntimeError(f"the model's own code failed:\n{_spelled_out(trace)}")
            hidden.__suppress_context__ = True
            return hidden
    if not isinstance(error, StopIteration):
        return error
    # Whatever loop is reading the results would take it for their end.
    replacement = RuntimeError("the model's own code raised StopIteration")
    replacement.__cause__ = error
    return replacement


def _spell_out_within(value: Any, seen: set[int]) -> Any:
    """Changes exceptions in place, so that they keep their classes and tracebacks."""
    if isinstance(value, str):
        return _spelled_out(value) if _is_raw(value) else value
    if type(value) in (list, tuple):
        return type(value)(_spell_out_within(item, seen) for item in value)
    if isinstance(value, BaseException) and id(value) not in seen:
        seen.add(id(value))
        _spell_out_within([value.__cause__, value.__context__], seen)
        _spell_out_within(getattr(value, "exceptions", None), seen)
        for name in ("args", "__notes__", "strerror", "msg", "text", "filename", *vars(value)):
            if _is_raw(_said(value)) and (part := getattr(value, name, None)) is not None:
                with contextlib.suppress(AttributeError):  # It is read-only.
                    setattr(value, name, _spell_out_within(part, seen))
    return value


def _is_raw(text: str) -> bool:
    return _spelled_out(text) != text


def _spelled_out(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda part: printable(part[0]), text)
