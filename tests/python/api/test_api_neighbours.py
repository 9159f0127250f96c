"""The API in one process with PyTorch."""

import pytest
from api_support import run_script


@pytest.mark.parametrize("imports", ["stoker, torch", "torch, stoker"])
def test_beside_pytorch(imports, tiny_model, loaded_model):
    script = f"""
        import sys, {imports}
        threads = torch.get_num_threads()
        model = stoker.load(sys.argv[1], device="cpu", precision="fp32")
        for batch in model.stream([["tide tables"]] * 20):
            assert (torch.ones(256, 256) @ torch.ones(256, 256)).sum() == 256**3
        assert torch.get_num_threads() == threads
        print(torch.from_numpy(stoker.to_numpy(batch))[-1, 0].item())
    """
    expected = loaded_model.predict(["tide tables"])["embedding"][0][0].as_py()
    assert float(run_script(script, tiny_model).stdout) == pytest.approx(expected, abs=1e-5)
