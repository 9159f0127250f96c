"""Images among Python's values, in the forms that the engine reads."""

import io
import os
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from stoker.errors import InputError


def is_bytes_and_path(kind: pa.DataType) -> bool:
    """Whether a struct is one image, as Hugging Face stores it, and not a record of columns."""
    return bool(pa.types.is_struct(kind)) and {field.name for field in kind} == {"bytes", "path"}


def as_image_array(values: Iterable[Any]) -> pa.Array | None:
    """An array of the paths or the Pillow images, or None if the values are neither."""
    pillow = sys.modules.get("PIL.Image")
    first = next((value for value in values if value is not None), None)
    if isinstance(first, os.PathLike):
        paths = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in values]
        return pa.array(paths, pa.string(), from_pandas=True)
    if pillow and isinstance(first, pillow.Image):
        files = [_as_png(v) if isinstance(v, pillow.Image) else v for v in values]
        return pa.array(files, pa.large_binary(), from_pandas=True)
    return None


def _as_png(image: Any) -> bytes:
    from PIL import ImageOps

    upright: Any = ImageOps.exif_transpose(image)
    content = io.BytesIO()
    if upright.mode in ("I", "F"):
        raise InputError(
            f"a Pillow image of mode {upright.mode} does not say which value is white; "
            'scale it, and convert it to "L" or "I;16"'
        )
    if upright.mode.startswith("I;16"):  # Converting it to RGB would clip its values at 255.
        upright = upright.convert("I").convert("I;16")
    else:
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    upright.save(content, "PNG", compress_level=0)
    return content.getvalue()
