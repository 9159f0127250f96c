"""The `stoker` command: the C++ command line, with the Hugging Face Hub as a source of models."""

import functools
import os
import sys

from stoker import _native, hub
from stoker._external.loading import load_function
from stoker.errors import printable


def main() -> int:
    # huggingface_hub reads this when it is imported, which only a download does.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    load = functools.partial(
        load_function, warn=lambda text: print(printable(text), file=sys.stderr)
    )
    return _native.main(sys.argv[1:], hub.resolve_model, load)


if __name__ == "__main__":
    sys.exit(main())
