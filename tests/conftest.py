import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.contract", "tests.live.lab")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_settings_from_the_host(monkeypatch):
    monkeypatch.setenv("ARCSCAN_CONFIG", os.devnull)
    monkeypatch.delenv("ARC_CONFIG", raising=False)
