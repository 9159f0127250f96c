"""stoker on Ray. See docs/ray.md."""

try:
    import ray as _ray  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "stoker.ray needs Ray: pip install 'ray[data]'", name=error.name
    ) from error

from stoker.ray._actor import Predictor
from stoker.ray._predict import predict
from stoker.ray._run import run
from stoker.ray._stats import stats

__all__ = ["Predictor", "predict", "run", "stats"]
