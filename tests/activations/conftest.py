import pytest

from actlib.activations import fusion


@pytest.fixture(autouse=True, params=["compiled", "uncompiled"])
def either_way(request, monkeypatch):
    """The tests' tensors are small, and would otherwise never reach the compiled kernels."""
    if request.param == "compiled":
        monkeypatch.setattr(fusion, "MOST_UNCOMPILED", -1)
