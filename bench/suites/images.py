"""Times reading, decoding, resizing and normalising images, beside a DataLoader with Pillow."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader

import stoker
from bench.harness import machine, report

RESIZED, CROPPED = 256, 224
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PROCESSOR = {
    "image_processor_type": "BitImageProcessor",
    "size": {"shortest_edge": RESIZED},
    "crop_size": CROPPED,
    "resample": int(Image.Resampling.BICUBIC),
    "image_mean": MEAN,
    "image_std": DEVIATION,
}
MADE = [("JPEG", 500, 375), ("JPEG", 1600, 1200), ("WEBP", 1024, 768), ("PNG", 800, 600)]
DISTINCT = 8
CHECKED = 16
BATCH_SIZES = [8, 32]


def make_images(folder: Path, kind: str, width: int, height: int) -> list[str]:
    """Noise with the spectrum of a photograph, which compresses about as one does."""
    random = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1e-3
    layers = [
        np.fft.irfft2(np.fft.rfft2(random.normal(size=(height, width))) / frequency**slope)
        for slope in (1.2, 1.7, 1.7, 1.7)
    ]
    light, *colours = (layer / layer.std() for layer in layers)
    scene = np.clip(128 + 45 * light[..., None] + 20 * np.stack(colours, axis=2), 0, 255)
    paths = [str(folder / f"{kind}-{width}-{index}") for index in range(DISTINCT)]
    for index, path in enumerate(paths):
        pixels = np.roll(scene, 37 * index, axis=1).astype(np.uint8)
        is_portrait = index % 4 == 3
        Image.fromarray(pixels.swapaxes(0, 1) if is_portrait else pixels).save(
            path, kind, quality=85
        )
    return paths


class WithPillow:
    """The usual Dataset, less the copies that it can do without."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._mean = 255 * torch.tensor(MEAN).view(3, 1, 1)
        self._deviation = 255 * torch.tensor(DEVIATION).view(3, 1, 1)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Any:
        image: Image.Image = Image.open(self._paths[index])
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode != "RGB":
            image = image.convert("RGB")
        width, height = (RESIZED * side // min(image.size) for side in image.size)
        left, top = (width - CROPPED) // 2, (height - CROPPED) // 2
        image = image.resize((width, height), Image.Resampling.BICUBIC)
        pixels = np.array(image.crop((left, top, left + CROPPED, top + CROPPED)))
        planes = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
        return planes.float().sub_(self._mean).div_(self._deviation)


def largest_error(processor: Path, paths: list[str]) -> float:
    """In steps of 1/255."""
    with stoker.wrap(lambda: lambda x: x.reshape(len(x), -1), image_processor=processor) as model:
        results = model.predict(paths, keep=[], max_errors=0).column(0)
    ours = results.combine_chunks().flatten().to_numpy().reshape(-1, 3, CROPPED, CROPPED)
    dataset = WithPillow(paths)
    theirs = np.stack([dataset[index].numpy() for index in range(len(paths))])
    return float((np.abs(ours - theirs) * 255 * np.reshape(DEVIATION, (3, 1, 1))).max())


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def loader_run(paths: list[str], batch_size: int, workers: int) -> Callable[[], object]:
    """Its workers have started, and stay between runs."""
    dataset: Any = WithPillow(paths)
    loader = DataLoader(dataset, batch_size, num_workers=workers, persistent_workers=workers > 0)
    next(iter(loader))
    return lambda: [batch[:, 0, 0, 0].clone() for batch in loader]


def compare(processor: Path, paths: list[str], threads: int, rounds: int) -> list[str]:
    error = largest_error(processor, paths[:CHECKED])
    if not error <= 1.001:
        raise SystemExit(f"stoker's pixels are {error:.2f}/255 from Pillow's")
    workers = threads if threads > 1 else 0  # On one core, a worker process only adds copies.
    theirs = min((loader_run(paths, size, workers) for size in BATCH_SIZES), key=seconds_of)
    with stoker.wrap(
        lambda: lambda x: x[:, 0, 0, 0].copy(), image_processor=processor, threads=threads
    ) as model:
        runs = [theirs, lambda: model.predict(paths, max_errors=0, quiet=True)]
        times = [[seconds_of(run) for run in runs] for _ in range(rounds)]
    loader, ours = (len(paths) / statistics.median(each) for each in zip(*times, strict=True))
    size = statistics.mean(Path(path).stat().st_size for path in paths) / 1000
    return [
        f"{size:,.0f}",
        f"{loader:,.0f}",
        f"{ours:,.0f}",
        f"{ours / loader:.2f}",
        f"{error:.0f}",
    ]


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="python -m bench.suites.images", description=__doc__)
    parser.add_argument("--input", type=Path, help="a folder of images; else some are made up")
    parser.add_argument("--megapixels", type=int, default=100, help="made up for each core")
    parser.add_argument("--threads", type=int, default=len(cores))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, cores[: options.threads])
    torch.set_num_threads(1)

    rows = [["images", "kB each", "DataLoader /s", "stoker /s", "ratio", "error, of 255"]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "preprocessor_config.json").write_text(json.dumps(PROCESSOR))
        sets = {}
        if options.input:
            files = sorted(options.input.rglob("*"))
            suffixes = {".jpg", ".jpeg", ".png", ".webp"}
            sets[str(options.input)] = [str(f) for f in files if f.suffix.lower() in suffixes]
        for kind, width, height in [] if options.input else MADE:
            copies = options.megapixels * options.threads * 10**6 // (width * height * DISTINCT)
            paths = make_images(folder, kind, width, height)
            sets[f"{kind}, {width} x {height}"] = paths * max(copies, 1)
        for name, paths in sets.items():
            rows.append([name, *compare(folder, paths, options.threads, options.rounds)])
    print(
        f"{machine.describe()['cpu']}, {options.threads} cores; "
        f"medians of {options.rounds} rounds\n"
    )
    print("\n".join(report.table(rows)))


if __name__ == "__main__":
    main()
