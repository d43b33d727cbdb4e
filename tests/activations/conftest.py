import pytest

from actlib.activations import fusion


@pytest.fixture
def compiled(monkeypatch):
    """The tests' tensors are small, and would otherwise never reach the compiled kernels."""
    monkeypatch.setattr(fusion, "MOST_UNCOMPILED", -1)


@pytest.fixture(params=["compiled", "uncompiled"])
def either_way(request):
    if request.param == "compiled":
        request.getfixturevalue("compiled")
