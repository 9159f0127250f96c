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
_MAX_SUMMARY_LENGTH = 500


def _message_of(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error))


def _traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def is_out_of_memory(error: BaseException) -> bool:
    classes = {kind.__name__ for kind in type(error).__mro__}
    message = _message_of(error)
    return bool(classes & _OUT_OF_MEMORY_CLASSES) or any(w in message for w in _OUT_OF_MEMORY_WORDS)


def is_device_fault(error: BaseException, device: str) -> bool:
    """Such a fault stays with the device, so every row after it would fail too."""
    if is_out_of_memory(error):
        return False
    if type(error).__name__ == "AcceleratorError":
        return True
    message, may_quote_a_row = _message_of(error), isinstance(error, ValueError | LookupError)
    is_fault = _INTERNAL_STATUS.match(message) or (
        not may_quote_a_row and _CUDA_FAULT.search(message)
    )
    return device != "cpu" and bool(is_fault)


def describe(error: BaseException) -> tuple[bytes, bytes, bool, BaseException]:
    """One line for `inference_error`, the traceback, whether memory ran out, and what to raise."""
    summary = " ".join(_message_of(error).split())
    return (
        summary[:_MAX_SUMMARY_LENGTH].encode(errors="backslashreplace"),
        _traceback_of(error).encode(errors="backslashreplace"),
        is_out_of_memory(error),
        _to_raise(error),
    )


def _to_raise(error: BaseException) -> BaseException:
    if _needs_escaping(_traceback_of(error)):  # A message may quote a row.
        _escape_in_place(error, set())
        if _needs_escaping(trace := _traceback_of(error)):
            hidden = RuntimeError(f"the model's own code failed:\n{_escaped(trace)}")
            hidden.__suppress_context__ = True
            return hidden
    if not isinstance(error, StopIteration):
        return error
    # Whatever loop is reading the results would take it for their end.
    replacement = RuntimeError("the model's own code raised StopIteration")
    replacement.__cause__ = error
    return replacement


def _escape_in_place(value: Any, seen: set[int]) -> Any:
    """Changes exceptions in place, so that they keep their classes and tracebacks."""
    if isinstance(value, str):
        return _escaped(value) if _needs_escaping(value) else value
    if type(value) in (list, tuple):
        return type(value)(_escape_in_place(item, seen) for item in value)
    if isinstance(value, BaseException) and id(value) not in seen:
        seen.add(id(value))
        _escape_in_place([value.__cause__, value.__context__], seen)
        _escape_in_place(getattr(value, "exceptions", None), seen)
        for name in ("args", "__notes__", "strerror", "msg", "text", "filename", *vars(value)):
            if not _needs_escaping(_message_of(value)):
                break
            if (part := getattr(value, name, None)) is not None:
                with contextlib.suppress(AttributeError):  # It is read-only.
                    setattr(value, name, _escape_in_place(part, seen))
    return value


def _needs_escaping(text: str) -> bool:
    return _escaped(text) != text


def _escaped(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda part: printable(part[0]), text)
