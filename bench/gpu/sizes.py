"""How large the models and the runs are, on a real GPU and in a rehearsal."""

from dataclasses import dataclass

BERT, MINI_LM, QWEN = MODELS = ("BERT-base", "MiniLM-L6", "Qwen3-0.6B")
MAX_TOKENS = 512
POSTS, SHORT_ROWS, LONG_ROWS = "posts", "25 tokens", "512 tokens"


@dataclass(frozen=True)
class Shape:
    model_type: str
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    head_width: int

    @property
    def is_decoder(self) -> bool:
        return self.model_type != "bert"

    @property
    def query_width(self) -> int:
        return self.heads * self.head_width

    @property
    def key_width(self) -> int:
        return self.key_heads * self.head_width


@dataclass(frozen=True)
class Sizes:
    shapes: dict[str, Shape]
    total_seconds: float  # For all the steps. It leaves time to start and to clean up.
    run_seconds: float  # What a timed run aims at.
    rounds: int
    first_tokens: int  # Of the first run, before any rate is known.
    checked_posts: int
    checked_long_rows: int
    checked_copies: int  # Of the posts, so that the checks see full batches.
    family_posts: int
    family_lengths: tuple[int, ...]  # Of the rows that follow the posts.
    family_tokens: int  # Of each family's job.
    labelled_posts: int
    labelled_tokens: int  # Of the posts in each labelling job.
    matrix_side: int  # For the ceilings.
    peer_batch_tokens: tuple[int, ...]


REAL = Sizes(
    shapes={
        BERT: Shape("bert", 12, 768, 3072, 12, 12, 64),
        MINI_LM: Shape("bert", 6, 384, 1536, 12, 12, 32),
        QWEN: Shape("qwen3", 28, 1024, 3072, 16, 8, 128),
    },
    total_seconds=525,
    run_seconds=1.3,
    rounds=3,
    first_tokens=200_000,
    checked_posts=200,
    checked_long_rows=3,
    checked_copies=16,
    family_posts=40,
    family_lengths=(70, 130, 300, 512, 1100, 2000),
    family_tokens=100_000,
    labelled_posts=16,
    labelled_tokens=300_000,
    matrix_side=8192,
    peer_batch_tokens=(8192, 32768, 131072),
)
# The encoders' heads keep their widths, and so take the same kernels.
REHEARSAL = Sizes(
    shapes={
        BERT: Shape("bert", 1, 64, 128, 1, 1, 64),
        MINI_LM: Shape("bert", 1, 32, 64, 1, 1, 32),
        QWEN: Shape("qwen3", 2, 32, 64, 2, 1, 64),
    },
    total_seconds=285,
    run_seconds=0.03,
    rounds=2,
    first_tokens=50,
    checked_posts=6,
    checked_long_rows=1,
    checked_copies=2,
    family_posts=3,
    family_lengths=(70,),
    family_tokens=40,
    labelled_posts=2,
    labelled_tokens=1,
    matrix_side=256,
    peer_batch_tokens=(256, 1024),
)
