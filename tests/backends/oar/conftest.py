import pytest

from backends import process
from tests.backends.oar.recorded import Commands


@pytest.fixture
def oar2(monkeypatch):
    monkeypatch.setattr(process, "run", Commands(2))
    return process.run


@pytest.fixture
def oar3(monkeypatch):
    monkeypatch.setattr(process, "run", Commands(3))
    return process.run


@pytest.fixture(params=["oar2", "oar3"])
def oar(request):
    return request.getfixturevalue(request.param)
