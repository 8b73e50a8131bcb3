"""The evolution strategy with a start for each mirrored pair, which the dosing tasks train with."""

import numpy as np
import pytest

from rlapps.agents.evolution import pair_gaps
from tests.harness import runner_for


def test_only_the_gap_within_a_pair_counts():
    gaps = pair_gaps(np.array([103.0, -1, 7, 100, 3, 7]))
    assert gaps == pytest.approx(np.array([3, -4, 0, -3, 4, 0]) / (50 / 6) ** 0.5)
    assert not pair_gaps(np.ones(4)).any()


@pytest.mark.parametrize(("starts", "patients"), [("shared", 2), ("paired", 8)])
def test_mirror_images_treat_the_same_patients(starts, patients, monkeypatch):
    with runner_for("therapy/titration", population=8, episodes=2, starts=starts) as runner:
        given, reset = [], runner.learner.env.reset
        monkeypatch.setattr(runner.learner.env, "reset", lambda s: given.append(s) or reset(s))
        runner.learner.advance(1)
    assert len(set(given[0])) == patients
    assert (given[0][:8] == given[0][8:]).all()
