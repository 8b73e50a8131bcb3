import pytest


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    monkeypatch.setattr("rlapps.importing.agreement._STEPS", 12)
