"""Fixtures that run a model over a list of texts through the `stoker` command."""

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as parquet
import pytest

pytest.register_assert_rewrite("reference")


@pytest.fixture(scope="session")
def predict(run_stoker, tmp_path_factory):
    """predict(model, texts, *flags) gives the output table, which has `failures` error rows."""

    def run(model, texts, *flags, precision="fp32", failures=0):
        folder = tmp_path_factory.mktemp("predict")
        source, output = folder / "texts.arrow", folder / "results.parquet"
        feather.write_feather(pa.table({"text": texts}), source)
        job = ["--model", model, "--input", source, "--column", "text", "--output", output]
        run_stoker("run", *job, "--device", "cpu", "--precision", precision, *flags)
        results = parquet.read_table(output)
        assert results.num_rows == len(texts)
        assert len(results["inference_error"].drop_null()) == failures
        return results

    return run


@pytest.fixture(scope="session")
def refusal(run_stoker, sample_posts):
    """refusal(model, *flags, status=N) gives the message of a job that ends so, with no rows."""

    def run(model, *flags, status):
        job = ["--model", model, "--input", sample_posts, "--output", "-", "--device", "cpu"]
        result = run_stoker("run", *job, *flags, status=status)
        assert not result.stdout
        return result.stderr

    return run


@pytest.fixture(scope="module")
def one_torch_thread():
    """On tiny models, PyTorch's threads mostly wait for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
