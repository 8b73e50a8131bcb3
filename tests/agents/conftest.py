import numpy as np
import pytest

from rlapps.agents.tabular import learned_model
from rlapps.compiled.jit import specialised


@pytest.fixture
def interpreted(monkeypatch):
    """Tabular loops run as plain Python. For a few thousand steps, that beats compiling each."""
    for module in ("envs.env", "agents.tabular.learner", "agents.hierarchy.stepping"):
        monkeypatch.setattr(f"rlapps.{module}.compiled", specialised)
    for module in ("tabular.replay", "hierarchy.hq"):
        monkeypatch.setattr(
            f"rlapps.agents.{module}.copy_row", lambda row, out: np.copyto(out, row)
        )
    # As in compiled code, fields are attributes, the generator wraps around, and 1 / 0 is infinite.
    monkeypatch.setattr(learned_model, "OUTCOME", np.dtype((np.record, learned_model.OUTCOME)))
    with np.errstate(over="ignore", divide="ignore"):
        yield
