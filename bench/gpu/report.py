"""The record of a run, as Markdown."""

import statistics
from collections.abc import Iterator
from typing import Any

from bench.gpu import roofline
from bench.gpu.sizes import BERT, LONG_ROWS, MINI_LM, POSTS, QWEN
from bench.harness.report import closeness, table

Runs = list[dict[str, Any]]

# For one H100 in fp16, from file to file: the model, its rows, their step, and tokens a second.
TARGET_RATES = [
    (BERT, POSTS, "headline", 3e6),
    (BERT, LONG_ROWS, "lengths", 2.6e6),
    (MINI_LM, POSTS, "headline", 12e6),
    (QWEN, POSTS, "headline", 550e3),
    (QWEN, LONG_ROWS, "lengths", 550e3),
]
TARGET_BUSY_SHARE = 0.95
TARGET_RATIO = 1.5
TARGET_CHECK_SECONDS = 1
REHEARSAL_WARNING = (
    "**A rehearsal: tiny models on a simulated GPU and the CPU. "
    "Every figure of speed here is meaningless.**"
)


def summary(record: dict[str, Any]) -> list[str]:
    steps = [["step", "outcome", "seconds", "limit", "reason"]]
    for name, step in record["steps"].items():
        times = [f"{step['seconds']:.1f}", f"{step['limit']:.0f}"]
        steps.append([name, step["status"], *times, " ".join(step["reason"].split())[:200]])
    gpu = _found(record, "device", "notes", "GPU") or ["no GPU"]
    return [
        f"# stoker on {gpu[0]}",
        "",
        *([REHEARSAL_WARNING, ""] if record["rehearsal"] else []),
        f"{record['started']}; {record['cores']} cores of {record['cpu']}; "
        f"Python {record['python']}.",
        f"{len(record['steps'])} of {record['planned_steps']} steps ended in "
        f"{record['seconds']:.0f} s, and wrote {record['written_bytes'] / 1e9:.2f} GB.",
        "",
        *table([["target on one H100", "wanted", "here", "met"], *targets(record)]),
        "",
        *table(steps),
        "",
    ]


def markdown(record: dict[str, Any]) -> str:
    lines = summary(record)
    for name, step in record["steps"].items():
        if blocks := [block for block in _blocks(record, name) if block]:
            label = " (rehearsal)" if record["rehearsal"] else ""
            lines += [f"## {name}: {step['status']}{label}", ""]
            lines += [line for block in blocks for line in [*block, ""]]
    return "\n".join(lines)


def targets(record: dict[str, Any]) -> Iterator[list[str]]:
    """A figure meets a target only from the fast path, and with its model's fp16 found right."""

    def verdict(model: str, runs: Runs, met: bool) -> str:
        if _problems(runs):
            return f"no: not the fast path ({_problems(runs)})"
        checked = f"accuracy/{model}"
        if _found(record, checked, "failure", "fp16"):
            return "no: fp16 failed its check"
        if not _found(record, checked, "accuracy", "fp16"):
            return "unknown: fp16 was not checked"
        return "rehearsal" if record["rehearsal"] else "yes" if met else "no"

    for model, kind, step, wanted_rate in TARGET_RATES:
        runs = _found(record, f"{step}/{model}", "runs", kind)
        peer = _found(record, "pytorch", "runs", f"{model}, {kind}")
        for name, wanted, form, here in [
            ("tokens/s", wanted_rate, ",.0f", _rate(runs) if runs else None),
            ("GPU busy", TARGET_BUSY_SHARE, ".1%", _busy_share(runs)),
            (
                "x PyTorch",
                TARGET_RATIO,
                ".2f",
                _rate(runs) / _rate(peer) if runs and peer else None,
            ),
        ]:
            met = "not measured" if here is None else verdict(model, runs, here >= wanted)
            yield [f"{model}, {kind}: {name}", f"{wanted:{form}}", _cell(here, form), met]

    profiles = _found(record, f"kernels/{BERT}", "profiles", POSTS)
    here = profiles[0]["check"]["seconds"] if profiles else None
    met = "not measured" if here is None else verdict(BERT, profiles, here < TARGET_CHECK_SECONDS)
    wanted_text = f"under {TARGET_CHECK_SECONDS}"
    yield [f"{BERT}: seconds of the start-up check", wanted_text, _cell(here, ".2f"), met]


def _blocks(record: dict[str, Any], step: str) -> Iterator[list[str]]:
    findings = record["steps"][step]["findings"]
    for name, messages in findings.get("failure", {}).items():
        yield [f"FAILED: {name}", "", "```", messages[0].strip(), "```"]
    yield [f"- {name}: {notes[-1]}" for name, notes in findings.get("notes", {}).items()]
    yield [
        f"- {len(tests)} tests {outcome}" + (f": {', '.join(tests)}" if outcome == "failed" else "")
        for outcome, tests in findings.get("tests", {}).items()
    ]
    yield [
        f"- {name}: {closeness(found[0])}" for name, found in findings.get("accuracy", {}).items()
    ]
    if "ceilings" in findings and (ceilings := _ceilings(record)):
        yield [f"Ceilings: {ceilings[0] / 1e12:.3g} TFLOP/s, and {ceilings[1] / 1e12:.3g} TB/s."]
    if "runs" in findings:
        yield _runs_table(findings["runs"])
    for kind, (profile,) in findings.get("profiles", {}).items():
        yield _profile(kind, profile, _ceilings(record))


def _runs_table(variants: dict[str, Runs]) -> list[str]:
    heading = "runs|seconds|tokens/s|spread|x first|GPU busy|batch tokens|limited by|load, s"
    rows, first = [["", *heading.split("|")]], next(iter(variants.values()))
    for name, runs in variants.items():
        rates = [_rate([run]) for run in runs]
        middle = runs[rates.index(statistics.median_low(rates))]
        is_comparable = not _problems([*first, *runs])
        rows.append(
            [
                f"{name}, NOT THE FAST PATH ({_problems(runs)})" if _problems(runs) else name,
                str(len(runs)),
                f"{middle['run_seconds']:.3f}",
                f"{_rate(runs):,.0f}",
                _cell((max(rates) - min(rates)) / _rate(runs) if len(runs) > 1 else None, ".1%"),
                _cell(_rate(runs) / _rate(first) if is_comparable else None, ".3f"),
                _cell(_busy_share(runs), ".1%"),
                _cell(middle.get("settings", {}).get("batch_tokens"), ","),
                _cell(middle.get("limiting_stage"), ""),
                _cell(middle.get("load_seconds"), ".2f"),
            ]
        )
    return table(rows)


def _profile(kind: str, profile: dict[str, Any], ceilings: tuple[float, float] | None) -> list[str]:
    kernels, check = roofline.kernels(profile, ceilings), profile["check"]
    total = sum(kernel.seconds for kernel in kernels)
    floors = sum(kernel.floor_seconds or 0 for kernel in kernels) or None
    everything = roofline.Kernel("all", sum(k.launches for k in kernels), total, floors, "")
    rows = [["kernel", "launches", "ms", "of the time", "floor, ms", "of the roofline", "bound by"]]
    for name, launches, seconds, floor, bound in [*kernels, everything]:
        rows.append(
            [
                name,
                str(launches),
                f"{1e3 * seconds:.2f}",
                _cell(seconds / total if total else None, ".1%"),
                _cell(floor and 1e3 * floor, ".2f"),
                _cell(floor / seconds if floor and seconds else None, ".0%"),
                bound,
            ]
        )
    label = f", NOT THE FAST PATH ({_problems([profile])})" if profile["problems"] else ""
    return [
        f"{kind}{label}: {profile['work']['tokens']:,} tokens. The start-up check added "
        f"{check['seconds']:.2f} s beside {check['cpu_seconds']:.2f} s on the CPU, and found an "
        f"error of {_cell(check['error'], '.1e')} against a bound of {check['bound']:.1e}.",
        "",
        *table(rows),
    ]


def _found(record: dict[str, Any], step: str, kind: str, name: str) -> list[Any]:
    return list(record["steps"].get(step, {}).get("findings", {}).get(kind, {}).get(name, []))


def _ceilings(record: dict[str, Any]) -> tuple[float, float] | None:
    flops, copy = (_found(record, "pytorch", "ceilings", n) for n in ("flops", "bytes_per_second"))
    return (flops[0], copy[0]) if flops and copy else None


def _rate(runs: Runs) -> float:
    return float(statistics.median(run["tokens"] / run["run_seconds"] for run in runs))


def _busy_share(runs: Runs) -> float | None:
    shares = [gpu["busy_share"] for run in runs for gpu in run.get("gpus", [])]
    return statistics.median(shares) if shares else None


def _problems(runs: Runs) -> str:
    return ", ".join(sorted({problem for run in runs for problem in run["problems"]}))


def _cell(value: Any, form: str) -> str:
    return "-" if value is None else f"{value:{form}}"
