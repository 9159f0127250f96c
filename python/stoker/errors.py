"""What stoker raises. A message is one sentence that names the file, row or keyword at fault."""

from stoker import _native


def printable(text: str) -> str:
    """One line, in which whatever could command a terminal is spelled out."""
    return _native.printable(text.encode(errors="backslashreplace"))


class Error(Exception):
    """The base of all of stoker's exceptions."""

    code: str | None = None
    """A fixed word for programs, where the class says too little: "out_of_memory" of a GPU."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(printable(part) if isinstance(part, str) else part for part in args))


class UsageError(Error, ValueError):
    """The arguments are wrong or contradict each other. Trying again cannot help."""


class InputError(Error):
    """An input is missing, damaged or ambiguous, or more rows failed than `max_errors` allows."""


class ModelError(Error):
    """A model is missing, damaged, out of reach or not supported."""


class DeviceError(Error):
    """The device is missing, out of memory or faulty. Another machine may succeed."""


class OutputError(Error):
    """The output cannot be written, or holds something that the job must not replace."""
