"""The contract, on a real OAR 2, through each of the three sources."""

import pytest

from tests.contract import BackendContract
from tests.live.lab import Lab
from tests.live.oar import SOURCES, Cluster, options
from tests.live.remote import RemoteBackend


@pytest.fixture(scope="module")
def lab():
    with Lab("oar-contract", "oar", arc="none") as lab:
        yield lab


@pytest.fixture(scope="module", params=SOURCES)
def system(request, lab):
    with RemoteBackend(lab, "oar", options(request.param)) as backend:
        yield Cluster(lab, backend)


class TestOar(BackendContract):
    pass
