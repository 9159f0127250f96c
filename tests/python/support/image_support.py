"""Made-up images, and a model whose result is the pixels that stoker prepares."""

import io
import json
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

import stoker

ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
ADAM7 += [(0, 1, 1, 2)]


def noise(width, height, mode="RGB", seed=0):
    """Every pixel differs from its neighbours, so a shift or a wrong weight shows."""
    content = np.random.default_rng(seed).bytes(width * height * len(mode))
    return Image.frombytes(mode, (width, height), content)


def saved(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def png_chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(samples, depth, colour_type, interlaced=False, before=b"", after=b""):
    """The layouts that Pillow reads but does not write. `samples` is [height, width, channels]."""
    rows = []
    for x, y, x_step, y_step in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[y::y_step, x::x_step]:
            bits = (row.reshape(-1, 1) >> np.arange(depth)[::-1]) & 1
            rows.append(b"\0" + np.packbits(bits).tobytes() if row.size else b"")
    height, width, _ = samples.shape
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(rows))
    pixels = png_chunk(b"IDAT", data[:9]) + png_chunk(b"IDAT", data[9:])
    chunks = [png_chunk(b"IHDR", header), before, pixels, after, png_chunk(b"IEND")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def filtered_png(width, colour_type, channels, filters, before=b""):
    """A row of noise under each of these filters. Small values make ties for the Paeth filter."""
    random = np.random.default_rng(channels)
    rows = [
        bytes([kind, *random.integers(0, 3 if 2 * index < len(filters) else 256, width * channels)])
        for index, kind in enumerate(filters)
    ]
    header = struct.pack(">IIBBBBB", width, len(filters), 8, colour_type, 0, 0, 0)
    pixels = png_chunk(b"IDAT", zlib.compress(b"".join(rows)))
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + before + pixels + png_chunk(b"IEND")


def upright(content):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(content)))


def write_processor(folder, **config):
    """One that leaves the bytes as they are, unless `config` says otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    plain = {"image_processor_type": "ViTImageProcessor", "do_rescale": False}
    config = {**plain, "do_normalize": False, **config}
    given = {key: value for key, value in config.items() if value is not None}
    (folder / "preprocessor_config.json").write_text(json.dumps(given))
    return folder


def give_pixels():
    return lambda pixel_values: {"pixels": pixel_values.reshape(len(pixel_values), -1)}


def pixel_model(processor, **options):
    options = {"device": "cpu", "threads": 2, "quiet": True, "version": 1, **options}
    return stoker.wrap(give_pixels, image_processor=processor, **options)


def flat(image):
    """As `pixel_model` gives it."""
    return np.asarray(image).transpose(2, 0, 1).reshape(-1).tolist()
