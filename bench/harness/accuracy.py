"""Holds results to the project's bounds. Every comparison is written so that NaN fails it."""

import numpy as np

from bench.harness.workload import Array, PrecisionClass, Results

BOUNDS: dict[PrecisionClass, dict[str, float]] = {
    "fp32": {"largest_error": 1e-4, "labels_kept": 0.999},
    "16-bit": {"lowest_cosine": 0.999, "labels_kept": 0.995},
    "int8": {"mean_cosine": 0.998, "labels_kept": 0.99},
}


def measure(results: Results, reference: Results) -> dict[str, float]:
    if results.labels is None or reference.labels is None:
        ours, theirs = unit_vectors(results.values), unit_vectors(reference.values)
        cosines = (ours * theirs).sum(axis=1)
        return {
            "largest_error": float(np.abs(ours - theirs).max()),
            "lowest_cosine": float(cosines.min()),
            "mean_cosine": float(cosines.mean()),
        }
    kept = np.array(results.labels) == np.array(reference.labels)
    return {
        "largest_error": float(np.abs(results.values - reference.values).max()),
        "labels_kept": float(kept.mean()),
    }


def judge(
    name: str, results: Results, reference: Results, precision: PrecisionClass
) -> tuple[dict[str, float], str | None]:
    """The measures, and a complaint if one is out of bounds. A missing result ends the run."""
    if results.values.shape != reference.values.shape or not np.isfinite(results.values).all():
        raise SystemExit(f"{name} did not give a finite result for every row")
    measures = measure(results, reference)
    for key, bound in BOUNDS[precision].items():
        if key in measures:
            within = measures[key] <= bound if key == "largest_error" else measures[key] >= bound
            if not within:
                return measures, f"{name}: {key} is {measures[key]}, past the bound of {bound}"
    return measures, None


def check(
    name: str, results: Results, reference: Results, precision: PrecisionClass
) -> dict[str, float]:
    """Gives the measures, or ends the benchmark if one is out of bounds."""
    measures, complaint = judge(name, results, reference, precision)
    if complaint:
        raise SystemExit(complaint)
    return measures


def unit_vectors(vectors: Array) -> Array:
    wide = vectors.astype(np.float64)
    return wide / np.linalg.norm(wide, axis=1, keepdims=True)
