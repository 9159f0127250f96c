"""The pages of --report, as a real browser shows them."""

import json
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
from browser import Browser

import stoker

COLUMN = '"><img src=x onerror=alert(1)>&amp;</title></style>'
FOLDER = "<script>alert(2)<" + "long_name_" * 12
TEXTS = ["a" * (1 + row % 40) for row in range(2000)] + ["b " * 500] * 3 + [None] * 500
CHARTS = ["Throughput", "Device utilisation", "Where the time went", "Partition sizes"]
COMMANDS = ["run", "doctor", "tune"]

# WCAG 2's contrast of an element's text, or its fill, with the nearest background behind it.
CONTRAST = """(() => {
  const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(v => v / 255)
    .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  let behind = e;
  while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentNode;
  const a = luminance(getComputedStyle(e)[e instanceof SVGElement ? 'fill' : 'color']);
  const b = luminance(getComputedStyle(behind).backgroundColor);
  return Math.max(a / b, b / a);
})()"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("neither chromium nor google-chrome is installed")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def pages(run_stoker, tiny_model, tmp_path_factory):
    """By command: the page's path, and the JSON of the same job."""
    folder = tmp_path_factory.mktemp("pages")
    posts = folder / FOLDER
    posts.mkdir()
    for part in range(3):
        lines = [json.dumps({COLUMN: text}) + "\n" for text in TEXTS[part::3]]
        (posts / f"{part}.jsonl").write_text("".join(lines))
    job = {"model": tiny_model, "input": posts, "column": COLUMN, "device": "cpu"}
    job |= {"partitions": 3, "batch_size": 4, "threads": 2}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in job.items()]
    paths = {command: folder / f"{command}.html" for command in COMMANDS}

    stats = folder / "stats.json"
    files = ["--output", folder / "o", "--stats", stats, "--report", paths["run"]]
    run_stoker("run", *flags, *files, "--no-reuse")
    doctor = run_stoker("doctor", *flags, "--budget", 1, "--json", "--report", paths["doctor"])
    found = {
        "run": json.loads(stats.read_text()),
        "doctor": json.loads(doctor.stdout),
        "tune": stoker.tune(**job, budget=1, report=paths["tune"]),
    }
    return {name: SimpleNamespace(path=paths[name], json=found[name]) for name in COMMANDS}


@pytest.fixture(params=COMMANDS)
def page(request, browser, pages):
    browser.open(pages[request.param].path)
    return pages[request.param]


def table_of(browser, title):
    """The rows of the section's first table."""
    position = browser.each("section h2").index(title) + 1
    body = f"section:nth-of-type({position}) table"
    rows = "[...e.tBodies[0].rows].map(row => [...row.cells].map(cell => cell.textContent))"
    return browser.each(body, rows)[0]


def test_the_page_loads_nothing_and_the_users_names_stay_text(browser, page):
    assert browser.each("script, img, link, iframe, [src], [href]") == []
    facts = browser.each(".facts dd")
    assert COLUMN in facts
    assert str(page.path.parent / FOLDER) in facts
    assert not re.search(r"\b(nan|inf)\b", page.path.read_text())

    events = [(event["method"], event["params"]) for event in browser.events]
    requests = [p["request"]["url"] for name, p in events if name == "Network.requestWillBeSent"]
    assert requests == [page.path.as_uri()]
    assert [p for name, p in events if name == "Log.entryAdded"] == []


@pytest.mark.usefixtures("page")
def test_the_page_fits_a_phone_and_a_wide_screen_with_the_verdict_first(browser):
    browser.each("details", "e.open = true")
    for width, columns in [(320, 1), (1400, 2)]:
        browser.show_as(width)
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        box = "e.getBoundingClientRect()"
        spills = f"{box}.right > e.closest('main > *').getBoundingClientRect().right"
        assert not any(browser.each("main > * :is(h1, p, dd, li, text, .trials, .stages)", spills))
        assert browser.each("h1", f"{box}.top")[0] < 100
        assert len(set(browser.each(".half", f"{box}.left"))) == columns
        assert min(browser.each(".plot > svg", f"{box}.width")) > 150
        assert min(browser.each("svg text", f"{box}.height")) >= 12


@pytest.mark.usefixtures("page")
def test_the_page_can_be_read_in_light_and_dark_and_without_sight(browser):
    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.show_as(1000, scheme)
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert min(browser.each("h1, h2, p, dt, dd, th, td, li, text, footer", CONTRAST)) >= 4.5
        assert min(browser.each(".solid", CONTRAST)) >= 3
    assert len(backgrounds) == 2

    nodes = browser.call("Accessibility.getFullAXTree")["nodes"]
    names = [node["name"]["value"] for node in nodes if node["role"]["value"] == "image"]
    assert len(names) >= 5
    assert all(names)
    assert browser.each("figure", "e.querySelector('details tbody tr') != null") == [True] * 5


def test_a_runs_page_has_the_runs_figures(browser, pages):
    stats = pages["run"].json
    browser.open(pages["run"].path)
    assert browser.each("section h2") == [*CHARTS, "Row lengths", "Settings"]
    figures = dict(zip(browser.each(".figures dt"), browser.each(".figures dd"), strict=True))
    assert figures["Rows"] == "2,503"
    assert figures["Rows/s"] == f"{2503 / stats['run_seconds']:,.0f}"
    notes = browser.each(".notes li")
    assert "Null input, and so no result: 500 rows (20%)." in notes
    assert "Cut at 128 tokens: 3 rows (0.1%)." in notes

    stages = table_of(browser, "Where the time went")
    total = sum(times["limiting_seconds"] for times in stats["stages"].values())
    for row, (stage, times) in zip(stages, stats["stages"].items(), strict=True):
        assert row[0].startswith(stage)
        assert float(row[1][:-1]) == pytest.approx(100 * times["limiting_seconds"] / total, abs=0.5)
    assert len(table_of(browser, "Partition sizes")) == 3

    # The model spells words out between two special tokens, and the bars are two lengths wide.
    expected = Counter(min(len(text) + 2, 128) // 2 * 2 for text in TEXTS if text)
    bars = {int(name.split()[0]): int(rows) for name, rows in table_of(browser, "Row lengths")}
    assert +Counter(bars) == expected
    heights = browser.each("section:nth-of-type(5) .solid", "e.getAttribute('d')")[0]
    tops = [float(top) for top in re.findall(r"100V([\d.]+)", heights)]
    assert tops == [100 - expected[length] for length in sorted(expected)]  # The axis ends at 100.


@pytest.mark.parametrize("command", ["doctor", "tune"])
def test_the_findings_and_every_trial_are_on_the_page(browser, pages, command):
    found = pages[command].json
    browser.open(pages[command].path)
    assert browser.each("section h2") == [*CHARTS, "Row lengths", "Trials", "Settings"]
    assert browser.each(".summary") == [found["summary"]]
    assert browser.each(".notes li") == [note["text"] for note in found["notes"]]
    changes = found["remedies"] if command == "doctor" else [found] * bool(found["flags"])
    assert browser.each(".remedies code") == [change["flags"] for change in changes]
    assert sum(int(row[1]) for row in table_of(browser, "Trials")) == len(found["trials"])


def test_a_report_does_not_make_another_job(loaded_model, sample_posts, tmp_path):
    job = {"input": sample_posts, "column": "text", "output": tmp_path / "out"}
    loaded_model.run(**job)
    assert loaded_model.run(**job, report=tmp_path / "again.html")["rows"] == 0
    assert "Earlier runs had written every row" in (tmp_path / "again.html").read_text()


@pytest.mark.parametrize("command", [stoker.run, stoker.doctor, stoker.tune])
def test_a_report_that_cannot_be_written_is_refused_first(command, sample_posts, tmp_path):
    job = {"input": sample_posts, "column": "text", "output": tmp_path / "out"}
    with pytest.raises(stoker.UsageError, match=r"report.*cannot be written"):
        command(model=tmp_path, **job, report=tmp_path / "absent" / "r.html")
    assert list(tmp_path.iterdir()) == []
