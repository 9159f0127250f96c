"""What the engine needs to know of an exception that a user's code raised."""

import re
import traceback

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
    trace = "".join(traceback.format_exception(error))
    return (
        summary[:_LONGEST_SUMMARY].encode(errors="backslashreplace"),
        trace.encode(errors="backslashreplace"),
        is_out_of_memory(error),
        _to_raise(error),
    )


def _to_raise(error: BaseException) -> BaseException:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for link in chain:
        # The message may quote a row.
        if _spelled_out(_said(link)) != _said(link):
            link.args = tuple(_spelled_out(a) if isinstance(a, str) else a for a in link.args)
    if not isinstance(error, StopIteration):
        return error
    # Whatever loop is reading the results would take it for their end.
    replacement = RuntimeError("the model's own code raised StopIteration")
    replacement.__cause__ = error
    return replacement


def _spelled_out(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda part: printable(part[0]), text)
