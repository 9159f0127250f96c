"""Times a decoder that labels, answers questions or embeds, beside rivals that cache the prefix."""

import argparse
import dataclasses
import functools
import importlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download

from bench.gpu import models, sizes
from bench.harness import accuracy, comparison, decoder_batches, machine, report, rival_tuning
from bench.harness.decoder_jobs import CASES, Job
from bench.harness.job_times import model_folder, positive
from bench.harness.stoker_program import StokerProgram, results_of
from bench.harness.workload import PrecisionClass, Results, Timed, Variant, Workload
from bench.rivals.decoders import Build, Unavailable

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LANGUAGE_MODEL_FILES = ["*config.json", "tokenizer.json", "model.safetensors"]
VOCABULARY_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
RIVALS = ["pytorch", "ctranslate2", "llama.cpp"]
TRIAL_TOKENS = 256  # For each core.
STOKER_TRIAL_ROWS = 8
SLOWEST_TIMED = 1.5  # A rival's trial, over the fastest.
# They tell a mistake from bf16's rounding, which may well miss the project's bound.
LARGEST_16_BIT_ERROR, LOWEST_16_BIT_COSINE = 0.1, 0.99
REUSING = ", reusing the text"

Entries = dict[str, dict[str, Any]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.suites.decoders", description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--input", default="examples/posts.jsonl", help="any table")
    parser.add_argument("--column", default="text")
    parser.add_argument("--rows", type=positive, help="use a sample of this many")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--all", action="store_true", help="tune and time the slow rivals too")
    parser.add_argument("--no-stoker", action="store_true", help="time only the others")
    parser.add_argument("--layers", type=positive, default=28, help="of the model that embeds")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="for the JSON")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/bench-models"), help="for converted models"
    )
    return parser.parse_args()


def random_embedder(cache: Path, shape: sizes.Shape, vocabulary: Path) -> str:
    folder = cache / f"qwen3-{shape.layers}-layers"
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        models.write_transformer(partial, shape, vocabulary)
        models.write_modules(partial, ["lasttoken"], ["Normalize"])
        partial.rename(folder)
    return str(folder)


def sample(job: Job, texts: list[str], rows: int) -> list[str]:
    """Of the texts that nobody would cut, and in which nobody would find a special token."""
    special = job.tokenizer.all_special_tokens
    texts = [text for text in texts if text.strip() and not any(s in text for s in special)]
    encodings = job.tokenizer.backend_tokenizer.encode_batch_fast(texts)
    fitting = [(t, len(e)) for t, e in zip(texts, encodings, strict=True)]
    fitting = [(text, length) for text, length in fitting if length <= sizes.MAX_TOKENS]
    if not fitting:
        raise SystemExit(f"the input has no text of up to {sizes.MAX_TOKENS} tokens")
    lengths = [length for _, length in fitting]
    chosen = rival_tuning.sample(lengths, round(rows * sum(lengths) / len(lengths)))
    return [fitting[row][0] for row in chosen]


def stoker_variant(job: Job, program: StokerProgram, precision: PrecisionClass) -> Variant:
    flags = ["--precision", "fp32"] if precision == "fp32" else []

    def run(texts: list[str]) -> Timed:
        stats, table = program.stats(texts, *job.case.flags(), *flags), program.output()
        if job.answers:
            return Timed(job.results_of_logits(table["logits"].to_pylist()), stats["run_seconds"])
        return Timed(results_of(table), stats["run_seconds"])

    return Variant(" ".join(flags) or "default settings", precision, run)


def rival_builds(job: Job, names: list[str]) -> tuple[dict[str, list[Build]], dict[str, str]]:
    """The builds of each contender, and why any rival is skipped."""
    contenders: dict[str, list[Build]] = {}
    skipped = {}
    for name in names:
        comparison.log(f"loading {name}")
        try:
            module = importlib.import_module(f"bench.rivals.decoders.{name.replace('.', '_')}")
            builds = module.builds(job)
        except (ModuleNotFoundError, Unavailable) as reason:
            skipped[name] = str(reason)
            continue
        for build in builds:
            contender = f"{name} {build.number_format}"
            contenders.setdefault(contender, []).append(build)
            if job.case.asks_each_label:
                reusing = dataclasses.replace(build, reuses_text=True)
                contenders.setdefault(contender + REUSING, []).append(reusing)
    return contenders, skipped


def trial(variant: Variant, texts: list[str], expected: Results, rows: list[int]) -> dict[str, Any]:
    """Runs those rows, and says whether the answers are right."""
    run = variant.run([texts[row] for row in rows])
    labels = (
        expected.labels and np.reshape(expected.labels, (len(texts), -1))[rows].ravel().tolist()
    )
    measures = accuracy.measure(run.results, Results(expected.values[rows], labels))
    if variant.precision == "fp32":
        right = measures["largest_error"] <= accuracy.BOUNDS["fp32"]["largest_error"]
    elif labels:
        right = measures["largest_error"] <= LARGEST_16_BIT_ERROR
    else:
        right = measures["lowest_cosine"] >= LOWEST_16_BIT_COSINE
    rate = len(rows) / run.seconds
    return {"settings": variant.settings, "rate": rate, "accuracy": measures, "right": right}


def check_and_tune(
    job: Job, contenders: dict[str, list[Build]], texts: list[str], expected: Results, every: bool
) -> tuple[Entries, dict[str, Variant]]:
    """Each contender's trial, and the tuned variants of those that are right and fast enough."""
    variant, threads = functools.partial(decoder_batches.variant, job), job.workload.threads
    trials: Entries = {}
    tuned = {}
    for reuses_text in (False, True):
        lengths = decoder_batches.tokens_to_compute(job, texts, reuses_text)
        rows = rival_tuning.trial_rows(lengths, threads, TRIAL_TOKENS)
        best = {}
        for name, builds in contenders.items():
            if builds[0].reuses_text != reuses_text:
                continue
            comparison.log(f"checking {name} on {len(rows)} rows")
            tried = []
            for build in builds:  # A first batch on each core pays for packing and the prefix.
                variant(build, TRIAL_TOKENS).run([texts[0][:8]] * threads)
                tried.append((trial(variant(build, TRIAL_TOKENS), texts, expected, rows), build))
            tried.sort(key=lambda t: (t[0]["right"], t[0]["rate"]), reverse=True)
            trials[name] = tried[0][0]
            if trials[name]["right"]:
                best[name] = [build for entry, build in tried[:2] if entry["right"]]
        more = [texts[row] for row in rival_tuning.trial_rows(lengths, threads)]
        for name, builds in best.items():
            if every or SLOWEST_TIMED * trials[name]["rate"] >= max(
                trials[n]["rate"] for n in best
            ):
                comparison.log(f"tuning {name} on {len(more)} rows")
                builds.append(dataclasses.replace(builds[0], all_cores=True))
                tuned[name] = rival_tuning.fastest(variant, builds, more, threads)
    return trials, tuned


def ratios(timings: Entries) -> list[list[str]]:
    """stoker's rate over the baseline's, and over the fastest rival's of each kind."""
    rivals = timings.keys() - {"stoker", comparison.REFERENCE}
    reusing = {name for name in rivals if name.endswith(REUSING)}
    rows = []
    for names in (timings.keys() & {comparison.REFERENCE}, rivals - reusing, reusing):
        if names and "stoker" in timings:
            name = min(names, key=lambda name: timings[name]["median_seconds"])
            theirs, ours = timings[name], timings["stoker"]
            rounds = [a / b for a, b in zip(theirs["seconds"], ours["seconds"], strict=True)]
            ratio = theirs["median_seconds"] / ours["median_seconds"]
            rows.append([name, f"{ratio:.2f} ({min(rounds):.2f} to {max(rounds):.2f})"])
    return rows


def markdown(record: dict[str, Any]) -> str:
    timed = [["timed", "settings", "rows/s", "spread", "agreement with fp32"]]
    for name, entry in record["contenders"].items():
        median, missed = entry["median_seconds"], ", out of bounds" if entry["missed_bound"] else ""
        spread = (max(entry["seconds"]) - min(entry["seconds"])) / median
        figures = [f"{record['rows'] / median:,.2f}", f"{spread:.0%}"]
        timed.append(
            [name, entry["settings"], *figures, report.closeness(entry["accuracy"]) + missed]
        )
    tried = [["short trial", "settings", "rows/s", "agreement with fp32"]]
    for name, entry in record["trials"].items():
        closeness = report.closeness(entry["accuracy"]) + ("" if entry["right"] else ", WRONG")
        tried.append([name, entry["settings"], f"{entry['rate']:,.2f}", closeness])
    tables = [tried, timed, [["stoker against", "ratio"], *record["ratios"]]]
    return "\n".join(
        [
            f"{record['case']} on {record['input']}: {record['rows']:,} rows. A prompt has "
            f"{record['prompt_tokens']:.0f} tokens, {record['prefix_tokens']} in the prefix.",
            f"{record['cpu']}, {record['threads']} threads; medians of {record['rounds']} rounds",
            *(f"{name} was skipped: {reason}" for name, reason in record["skipped"].items()),
            *(line for rows in tables if len(rows) > 1 for line in ["", *report.table(rows)]),
        ]
    )


def measure(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    case, small = CASES[options.case], model_folder(VOCABULARY_MODEL)
    reader = StokerProgram(small, scratch)
    texts, _ = reader.read(options.input, options.column)
    threads = reader.stats(["a text"])["settings"]["threads"]
    if case.template:
        folder = snapshot_download(LANGUAGE_MODEL, allow_patterns=LANGUAGE_MODEL_FILES)
        workload = Workload(folder, "classify", threads, options.cache)
    else:
        shape = dataclasses.replace(sizes.REAL.shapes[sizes.QWEN], layers=options.layers)
        folder = random_embedder(options.cache, shape, Path(small, "vocab.txt"))
        workload = Workload(folder, "embed", threads, options.cache)
    job = Job(case, workload)
    texts = sample(job, texts, options.rows or case.rows)

    comparison.log(f"computing the reference for {len(texts)} rows")
    expected = job.baseline().run(texts).results
    # Only labelling is set against the usual loop, which takes longer than all the others.
    chosen = {comparison.REFERENCE: job.baseline()} if options.case == "labels" else {}
    own: Entries = {}
    if not options.no_stoker:
        program = StokerProgram(workload.model, scratch)
        chosen["stoker"] = stoker_variant(job, program, "16-bit")
        rows = list(range(min(STOKER_TRIAL_ROWS, len(texts))))
        own["stoker fp32"] = trial(stoker_variant(job, program, "fp32"), texts, expected, rows)
        own["stoker"] = trial(chosen["stoker"], texts, expected, rows)
    contenders, skipped = rival_builds(job, options.rivals)
    trials, tuned = check_and_tune(job, contenders, texts, expected, options.all)
    timings = comparison.time_in_rounds(tuned | chosen, texts, options.rounds, expected)
    prompts = job.prompts(texts)
    return {
        "case": options.case,
        "input": options.input,
        "rows": len(texts),
        "prompt_tokens": float(np.mean([len(prompt) for row in prompts for prompt in row])),
        "prefix_tokens": len(job.prefix(prompts)),
        "threads": threads,
        "rounds": options.rounds,
        **machine.describe("torch", "transformers", "tokenizers"),
        "skipped": skipped,
        "trials": trials | own,
        "contenders": timings,
        "ratios": ratios(timings),
    }


def main() -> None:
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        record = measure(options, Path(scratch))
    path = options.output / f"{options.case}-{Path(options.input).name}.json"
    path.write_text(json.dumps(record, indent=2) + "\n")
    print(markdown(record), flush=True)
    comparison.log(f"wrote {path}")
    for name, entry in record["trials"].items():
        if name.startswith("stoker") and not entry["right"]:
            raise SystemExit(f"{name} gave wrong answers in its trial")
    comparison.require_accuracy(record["contenders"])


if __name__ == "__main__":
    main()
