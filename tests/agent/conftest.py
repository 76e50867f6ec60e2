import pytest

from turnkeep.agent import faults


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(faults, "MAX_WAIT_SECONDS", 0.01)
