"""Decoding, resizing and cropping, against Pillow. The bound is 1/255; they agree to the bit."""

import io
import random
import struct

import numpy as np
import pytest
from image_support import (
    filtered_png,
    flat,
    noise,
    pixel_model,
    png_chunk,
    raw_png,
    saved,
    upright,
    write_processor,
)
from PIL import Image, PngImagePlugin

import stoker

pytestmark = pytest.mark.filterwarnings("ignore")

SIZE = (23, 18)
XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    size = {"width": SIZE[0], "height": SIZE[1]}
    with pixel_model(write_processor(tmp_path_factory.mktemp("processor"), size=size)) as model:
        yield model


def resized(image):
    return image.convert("RGB").resize(SIZE, Image.BILINEAR)


def assert_as_pillow(model, files, expect=lambda content: resized(upright(content)), **options):
    rows = model.predict(list(files.values()), keep=[], **options).to_pylist()
    wrong = {
        name: row["inference_error"]
        for (name, content), row in zip(files.items(), rows, strict=True)
        if row["pixels"] != flat(expect(content))
    }
    assert wrong == {}


def exif(orientation, endian=">"):
    block = Image.Exif()
    block.endian = endian
    block.update({0x010F: "maker", 0x0112: orientation})
    return block.tobytes()


def as_ycck(cmyk_jpeg):
    transform = cmyk_jpeg.index(b"Adobe") + 11
    return cmyk_jpeg[:transform] + b"\2" + cmyk_jpeg[transform + 1 :]


def samples(depth, channels):
    return np.random.default_rng(depth).integers(0, 2**depth, (32, 37, channels))


def transparent_images():
    rgba = noise(32, 32, "RGBA")
    frames = {"save_all": True, "append_images": [noise(32, 32, "RGBA", seed=1)]}
    dot = Image.new("RGBA", (32, 32))
    dot.paste((200, 100, 50, 255), (10, 12, 20, 18))
    return {
        "RGBA": saved(rgba),
        "LA": saved(noise(32, 32, "LA")),
        "palette with alpha": saved(rgba.quantize(64)),
        "colour key": saved(dot.convert("RGB"), transparency=(200, 100, 50)),
        "animated PNG": saved(rgba, **frames),
        "lossy WebP with alpha": saved(rgba, "WEBP"),
        "lossless WebP with alpha": saved(rgba, "WEBP", lossless=True, exact=True),
        "animated WebP": saved(rgba, "WEBP", **frames),
        "small first frame": saved(dot, "WEBP", lossless=True, **frames),
    }


def test_every_colour_mode(model):
    rgb = noise(32, 32)
    files = {
        **transparent_images(),
        **{f"{mode} JPEG": saved(noise(32, 32, mode), "JPEG") for mode in ["L", "CMYK"]},
        **{f"JPEG {form}": saved(rgb, "JPEG", subsampling=form) for form in range(3)},
        "YCCK": as_ycck(saved(noise(32, 32, "CMYK"), "JPEG")),
        "RGB JPEG": saved(rgb, "JPEG", keep_rgb=True),
        "progressive": saved(rgb, "JPEG", progressive=True),
        "restarts": saved(rgb, "JPEG", restart_marker_blocks=1),
        "two JPEGs": saved(rgb, "MPO", save_all=True, append_images=[noise(9, 9)]),
        "JPEG and trailer": saved(rgb, "JPEG") + b"a video follows",
        "stray bytes": saved(rgb, "JPEG").replace(b"\xff\xda", b"stray\xff\xda"),
        "lossy WebP": saved(rgb, "WEBP"),
        "lossless WebP": saved(rgb, "WEBP", lossless=True),
        "gamma": raw_png(samples(8, 3), 8, 2, before=png_chunk(b"gAMA", struct.pack(">I", 20000))),
        "no end": saved(rgb)[:-12],
        "too large to inflate at once": saved(
            rgb.resize((3000, 2800), Image.NEAREST).convert("RGBA"), compress_level=1
        ),
    }
    layouts = {0: (1, [1, 2, 4, 8]), 2: (3, [8, 16]), 3: (1, [1, 2, 4, 8])}
    layouts |= {4: (2, [8, 16]), 6: (4, [8, 16])}
    for colour_type, (channels, depths) in layouts.items():
        for depth in depths:
            palette = png_chunk(b"PLTE", noise(2**depth, 1).tobytes()) if colour_type == 3 else b""
            for interlaced in [False, True]:
                content = raw_png(samples(depth, channels), depth, colour_type, interlaced, palette)
                files[f"PNG {colour_type} {depth} {interlaced}"] = content
    assert_as_pillow(model, files)


@pytest.mark.parametrize("interlaced", [False, True])
def test_16_bits_are_scaled_where_pillow_clips_gray(model, interlaced):
    def pixels(image):
        return model.predict([image], keep=[], background="#20c0ff")["pixels"][0].as_py()

    for colour_type, channels in {0: 1, 2: 3, 4: 2, 6: 4}.items():
        deep = samples(16, channels)
        shallow = raw_png(deep >> 8, 8, colour_type)
        assert pixels(raw_png(deep, 16, colour_type, interlaced)) == pixels(shallow)

    # The transparent value is matched in all its bits.
    gray = np.full((SIZE[1], SIZE[0], 1), 0x8001)
    gray[0] = 0x8002
    expected = np.full((SIZE[1], SIZE[0], 3), 0x80)
    expected[0] = [0x20, 0xC0, 0xFF]
    keyed = raw_png(gray, 16, 0, interlaced, png_chunk(b"tRNS", b"\x80\x02"))
    assert pixels(keyed) == pixels(Image.open(io.BytesIO(keyed))) == flat(expected)


def test_pillow_images_of_more_than_8_bits(model):
    deep = samples(16, 1)[..., 0]
    expected = flat(resized(Image.fromarray((deep >> 8).astype(np.uint8))))
    images = [Image.fromarray(deep.astype(order + "u2")) for order in "<>"]
    assert model.predict(images)["pixels"].to_pylist() == [expected, expected]
    for kind, mode in [(np.int32, "I"), (np.float32, "F")]:
        with pytest.raises(stoker.InputError, match=f"mode {mode} does not say"):
            model.predict([Image.fromarray(deep.astype(kind))])


def test_every_png_filter(model):
    short_palette = png_chunk(b"PLTE", noise(200, 1).tobytes())
    files = {}
    for colour_type, channels in {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}.items():
        palette = short_palette if colour_type == 3 else b""
        for first in range(5):
            filters = [first, 4, 4, 3, 4, 2, 1, 4, 0] * 2
            files[colour_type, first] = filtered_png(23, colour_type, channels, filters, palette)
    assert_as_pillow(model, files)


def test_a_background_shows_through(model):
    def backed(content):
        image = upright(content).convert("RGBA")
        return resized(Image.alpha_composite(Image.new("RGBA", image.size, "#20c0ff"), image))

    files = {**transparent_images(), "opaque": saved(noise(32, 32, "CMYK"), "JPEG")}
    assert_as_pillow(model, files, backed, background="#20c0ff")


def test_every_orientation_wherever_it_is_stored(model):
    image = noise(61, 40)
    files = {
        f"{kind} {code} {endian}": saved(image, kind, exif=exif(code, endian))
        for kind in ["JPEG", "PNG", "WEBP"]
        for code in range(10)
        for endian in "<>"
    }
    in_xmp, in_hex = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    in_xmp.add_itxt("XML:com.adobe.xmp", XMP)
    in_hex.add_text("Raw profile type exif", f"\nexif\n 99\n{exif(8).hex()}\n", zip=True)
    files |= {
        "XMP in JPEG": saved(image, "JPEG", xmp=XMP.encode()),
        "XMP in WebP": saved(image, "WEBP", xmp=b"<tiff:Orientation>3</tiff:Orientation>"),
        "EXIF outranks XMP": saved(image, "JPEG", xmp=XMP.encode(), exif=exif(1)),
        "XMP in PNG": saved(image, pnginfo=in_xmp),
        "hexadecimal": saved(image, pnginfo=in_hex),
        "after the pixels": raw_png(samples(8, 3), 8, 2, after=png_chunk(b"eXIf", exif(6)[6:])),
        "damaged EXIF": saved(image, "JPEG", exif=exif(6)[:20]),
    }
    assert_as_pillow(model, files)


def framed(image, side, crop, resample):
    width, height = (side * length // min(image.size) for length in image.size)
    left, top = (width - crop[0]) // 2, (height - crop[1]) // 2
    box = (left, top, left + crop[0], top + crop[1])
    return image.convert("RGB").resize((width, height), resample).crop(box)


def cropping_model(folder, side, crop, resample):
    crop_size = {"width": crop[0], "height": crop[1]}
    config = {"size": {"shortest_edge": side}, "crop_size": crop_size, "resample": resample}
    return pixel_model(write_processor(folder, do_center_crop=True, **config))


@pytest.mark.parametrize("resample", [Image.LANCZOS, Image.BILINEAR, Image.BICUBIC])
def test_any_shape_is_resized_and_cropped(resample, tmp_path, model):
    chance = random.Random(int(resample))
    sizes = [(1, 1), (1, 90), (90, 1), (2, 3), (40, 40), SIZE, (700, 41), (41, 700)]
    sizes += [(chance.randint(1, 300), chance.randint(1, 300)) for _ in range(50)]
    files = {}
    for size in sizes:
        options = {"exif": exif(chance.randint(1, 8)), "subsampling": chance.randrange(3)}
        kind = chance.choice(["JPEG", "JPEG", "JPEG", "PNG", "WEBP"])
        files[size] = saved(
            noise(*size), kind, method=0, progressive=chance.random() < 0.3, **options
        )
    assert_as_pillow(model, files)
    with cropping_model(tmp_path, 40, (33, 20), int(resample)) as cropping:
        assert_as_pillow(cropping, files, lambda c: framed(upright(c), 40, (33, 20), resample))


@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC])
def test_fine_stripes_become_gray(resample, tmp_path):
    stripes = Image.fromarray(np.tile(np.arange(641) % 2 * 255, (480, 1)).astype(np.uint8))
    with cropping_model(tmp_path, 224, (224, 224), int(resample)) as model:
        pixels = model.predict([saved(stripes)])["pixels"][0].as_py()
    assert pixels == flat(framed(stripes, 224, (224, 224), resample))
    assert 110 < min(pixels) <= max(pixels) < 145


def with_size(png, width, height):
    return png[:8] + png_chunk(b"IHDR", struct.pack(">II", width, height) + png[24:29]) + png[33:]


def test_broken_images_are_error_rows(model):
    image = noise(64, 64)
    jpeg, png, webp = (saved(image, kind) for kind in ["JPEG", "PNG", "WEBP"])
    progressive = saved(image, "JPEG", progressive=True)
    last_scan = progressive[progressive.rindex(b"\xff\xda") : -2]
    broken = {
        b"": "is empty",
        b"<!DOCTYPE html>": "is HTML",
        saved(image, "GIF"): "is a GIF",
        jpeg[:100]: "JPEG is cut off",
        jpeg[:-200]: "JPEG is cut off",
        jpeg[:-900] + b"\xff\xd9": "premature end of data",
        jpeg.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"): "precision 12",
        progressive[:-2] + last_scan * 100 + b"\xff\xd9": "limit of 100 scans",
        png[:20]: "PNG is cut off",
        png[:-200]: "PNG is cut off",
        png[:999] + bytes([png[999] ^ 1]) + png[1000:]: "PNG cannot be decoded",
        filtered_png(4, 2, 3, [0, 5]): "unknown filter 5",
        webp[:-200]: "WebP is damaged",
        with_size(png, 60_000, 60_000): "60000 x 60000 pixels, more than the 89478485 of --max-",
        with_size(png, 1, 70_000): "limit of 65535 a side",
    }
    rows = model.predict([png, None, *broken, png], keep=[]).to_pylist()

    assert rows[0] == rows[-1] == {"pixels": flat(resized(image)), "inference_error": None}
    assert rows[1] == {"pixels": None, "inference_error": None}
    for row, reason in zip(rows[2:-1], broken.values(), strict=True):
        assert row["pixels"] is None
        assert reason in row["inference_error"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_the_pixel_limit_is_exact(kind, model):
    files = [saved(noise(20, 10), kind), saved(noise(67, 3), kind)]
    within, past = model.predict(files, max_pixels=200)["inference_error"].to_pylist()
    assert within is None
    assert "67 x 3 pixels, more than the 200 of --max-pixels" in past


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_damage_outside_the_crop_counts(kind, tmp_path):
    cut = saved(noise(40, 400), kind)[:-100]
    with pytest.raises(OSError, match="truncated"):
        Image.open(io.BytesIO(cut)).load()
    with cropping_model(tmp_path, 40, (20, 20), 2) as model:
        assert "cut off" in model.predict([cut], max_errors=1)["inference_error"][0].as_py()
