import enum
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeVar

version: str

_Choice = TypeVar("_Choice")

class _Timing(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def seconds(self) -> float: ...
    @property
    def failure(self) -> str | None: ...

def main(
    arguments: list[str],
    resolve_model: Callable[[str, str | None, Callable[[Path], str | None], str], Path],
    load_function: Callable[[Options, list[str], int], object],
) -> int: ...

encoder_option_files: list[str]

def read_modules(file: Path) -> list[tuple[str, Path]]:
    """The class name of each module in this modules.json, and its folder within the model."""

def simple_pooling(config_file: Path) -> str | None:
    """Either "cls" or "mean", if a Pooling module does just that, with the prompt included."""

class SentenceModules:
    """As in src/stoker/model/sentence_modules.h. A size that is not stated is 0."""

    are_listed: bool
    modules: list[tuple[str, Path]]
    are_standard: bool
    is_cross_encoder: bool
    encoder_folder: Path
    lowercases: bool
    max_seq_length: int
    max_length: int
    """From `processing_kwargs`, as is the next."""
    pads_to_max_length: bool
    truncate_dim: int

    def __init__(self, folder: Path) -> None: ...
    def prompts(self) -> tuple[dict[str, str], str]:
        """Each prompt by its name, and the default one's text."""

    def check_embedder(self, has_max_length: bool, needs_pooling: bool = True) -> None:
        """Raises ModelError for a model whose vectors could differ from the library's."""

class Options:
    def given(self) -> dict[str, Any]:
        """The values that differ from the defaults."""

    def name(self) -> str:
        """Of the model that `load_function` is asked for, or ""."""

    def names_function(self) -> bool: ...

def parse_job_options(texts: dict[str, Any]) -> Options: ...
def read_config(path: str | PathLike[str]) -> dict[str, Any]: ...
def describe_options() -> list[tuple[str, str, bool, str]]:
    """The name, scope (model, task, table or files), `per_model` and keyword type of each."""

def describe_plan_options() -> list[tuple[str, str, bool, str]]: ...
def with_keywords(message: str) -> str:
    """The message, with Python's keywords in the place of flags."""

def printable(text: bytes) -> str:
    """One line that cannot command a terminal, as in src/stoker/base/strings.h."""

def count_of(count: int, noun: str) -> str: ...
def duration_text(seconds: float) -> str: ...
def rate_figure(rate: float) -> str: ...
def task_gpu_amount(tasks_per_gpu: int) -> str:
    """The spark.task.resource.gpu.amount that Spark rounds to that many tasks."""

def available_cores() -> int: ...
def ray_gpu_share(actors_per_gpu: int) -> float: ...
def arrange_partitions(sizes: list[int], slots: int, wanted: int = 0) -> tuple[str, int, str]:
    """keep, coalesce or repartition; the count, at most about `wanted` or len(sizes); and why."""

class JobRole(enum.Enum):
    WHOLE = ...
    PREPARE = ...
    PREPARED_SHARD = ...

class Stats:
    pending_bytes: int
    leaves_changes: bool
    def json(self) -> bytes: ...
    def progress_bar(self, columns: int) -> str: ...
    def progress_line(self) -> str: ...
    def share_done(self) -> float | None: ...
    def warning_lines(self) -> list[str]: ...

class Results:
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

class Batch:
    """What a user's function is given."""

    def names(self) -> list[str]: ...
    def tensor(self, column: int) -> Any:
        """A NumPy array of its own, or None unless the column is a tensor of numbers."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

class Run:
    """MemoryRun of src/stoker/job/memory_run.h."""

    def feed(self, table: object) -> bool: ...
    def wait_until_drained(self) -> bool: ...
    def wait_until_read(self, milliseconds: int) -> bool: ...
    def end_input(self) -> None: ...
    def wait_for_results(self, milliseconds: int) -> bool: ...
    def no_results(self) -> Results: ...
    def take(self) -> Results: ...
    def stats(self) -> Stats: ...
    def stop(self) -> None: ...

class Predictor:
    """Predictor of src/stoker/predictor/predictor.h."""

    def files(self) -> dict[str, tuple[str, list[str]]]:
        """Each model's folder and files, by its name, which is "" for one that has none."""

    def sources(self) -> dict[str, tuple[str, str]]:
        """Likewise, each model as the user named it, and its commit or version, or ""."""

    def initial_stats(self, options: Options) -> Stats: ...
    def takes_images(self) -> bool: ...
    def needs_sample(self) -> bool: ...
    def readers_of_every_column(self, options: Options) -> list[str]: ...
    def template_columns(self, options: Options) -> dict[str, list[str]]:
        """By name, for the models whose `template` names columns: all that they read, in order."""

    def learn_from(self, options: Options, table: object) -> bool: ...
    def start(
        self, options: Options, schema: object, expected_rows: int, as_ready: bool
    ) -> Run: ...
    def close(self) -> None: ...

class _Host(Protocol):
    """Called on the thread that called `load` or `run`. What it raises, they raise."""

    def resolve_model(
        self, name: str, revision: str | None, refusal: Callable[[Path], str | None], task: str
    ) -> Path: ...
    def load_function(self, options: Options, names: list[str], threads: int) -> object: ...
    def notify(self, message: str) -> None: ...

def is_native_thread() -> bool:
    """Whether the C++ core has called the Python code that asks."""

def list_gpus() -> tuple[list[tuple[str, str | None]], str | None]:
    """Each visible GPU's UUID and why it cannot be used, by ordinal; and why there is none."""

def write_stats(path: str, text: str) -> None: ...
def external_models(options: Options) -> list[str]:
    """The names of the models that stoker does not run itself."""

def column_path(schema: object, name: str) -> list[str]:
    """The column that `name` means and the fields within it, or nothing."""

def load(options: Options, host: _Host, sources: dict[str, tuple[str, str]]) -> Predictor:
    """`sources` are those of the models that these are copies of, or empty."""

def status(options: Options, host: _Host) -> tuple[str, str]:
    """The JSON and the text."""

def run(
    options: Options,
    host: _Host,
    on_progress: Callable[[Stats], None],
    model: Predictor | None,
    role: JobRole,
) -> Stats: ...
def plan(texts: dict[str, list[str]], current: dict[str, str], host: _Host) -> tuple[str, str]:
    """The plan as JSON, and in its `format`. `current` is Spark's configuration, or empty."""

def doctor(
    options: Options, texts: dict[str, list[str]], host: _Host, model: Predictor | None
) -> tuple[str, str]:
    """The JSON and the text. `texts` has the options that `run` lacks."""

def tune(
    options: Options, texts: dict[str, list[str]], host: _Host, model: Predictor | None
) -> tuple[str, str]: ...
def diagnose_spark_log(texts: dict[str, list[str]]) -> tuple[str, str]: ...
def budget_seconds(texts: dict[str, list[str]]) -> float: ...
def search(
    given: _Choice,
    steps: Iterable[Callable[[_Choice], Iterable[_Choice]]],
    measure: Callable[[_Choice], _Timing],
    clock: Callable[[], float],
    budget: float,
    most_rounds: int,
) -> tuple[list[_Choice], _Choice, tuple[float, float, float, int] | None]:
    """The tuner's search, until `clock` reaches `budget`. A step gives the leader's neighbours.

    Gives every choice that was proposed, the leader, and its gain if new rounds proved one: the
    factor, its 99% interval, and the rounds.
    """

def task_remedy(stage: str) -> str:
    """What to do about a cluster's idle GPUs, if that stage limits its tasks."""
