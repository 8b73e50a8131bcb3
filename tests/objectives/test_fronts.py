from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rlapps import UserError
from rlapps.evaluation import gate
from rlapps.evaluation.fronts import front_of
from rlapps.evaluation.probing import reference_of
from rlapps.stats.hypervolume import hypervolume, hypervolume_samples, undominated
from rlapps.tasks.scoring import measurement
from rlapps.training.plan import tuning_of
from tests.harness import setup_of
from tests.objectives.worlds import Dial, Orchard, Web

POINTS = arrays(
    float, st.tuples(st.integers(1, 9), st.integers(2, 5)), elements=st.integers(-1, 4).map(float)
)


@given(POINTS)
def test_the_hypervolume_counts_the_unit_cells_that_are_dominated(points):
    corners = np.array([*product(range(1, 5), repeat=points.shape[1])])
    cells = (points[:, None] >= corners).all(axis=2).any(axis=0).sum()
    assert hypervolume(points - 7, np.full(points.shape[1], -7.0)) == cells


@given(POINTS)
def test_undominated_points_are_those_that_none_beats(points):
    best = {tuple(p) for p in points if not any((q >= p).all() and (q > p).any() for q in points)}
    assert [*map(tuple, points[undominated(points)])] == sorted(best)


def test_an_episode_moves_the_hypervolume_by_the_faces_that_it_pushes():
    # Of the boxes up to (1, 3) and (4, 2), the first shows a side of 1 and the second a top of 3.
    push = np.array([[0.1, 0], [0, 0.2]])
    outcomes = np.array([[1, 3], [4, 2]]) + np.array([push, -push])
    assert hypervolume_samples(outcomes, np.zeros(2)) == pytest.approx([9.7, 8.3])


def test_a_reward_vector_is_weighed_by_name_and_kept_by_objective():
    problem = setup_of(Dial, objective_weights={"fuel": 3, "output": 2}).problem
    env = problem.env(1)
    env.reset(np.zeros(1, np.uint64))
    frame = env.step(np.array([[0.5]]))
    assert (frame.rewards[0], *frame.measures[0]) == (2 * 0.5 - 3 * 0.25, 0.5, -0.25)


def test_the_default_reference_lies_a_tenth_below_aimless_play():
    assert reference_of(setup_of(Dial, units=(1000, 2)).problem).tolist() == [-100, -2.2]
    assert reference_of(setup_of(Dial, objective_reference=[0, -5]).problem).tolist() == [0, -5]


@pytest.mark.parametrize(
    ("world", "options", "agent"),
    [
        (Web, {}, "pareto-q"),
        (Orchard, {"slip": 0.1}, "conditioned-ppo"),
        (Orchard, {}, "pareto-q"),
        (Orchard, {"starts": 2}, "conditioned-ppo"),
        (Dial, {}, "conditioned-ppo"),
        (Web, {"objective_weights": [1, 2, 3]}, "q-learning"),
    ],
)
def test_the_default_agent_suits_the_problem(world, options, agent):
    assert tuning_of(setup_of(world, **options)).agent == agent


def test_a_single_reward_takes_no_weights_and_stores_the_options_that_it_always_did():
    assert setup_of("gym:CartPole-v1").options == {"max_episode_steps": None}
    with pytest.raises(UserError, match="objective_weights does not apply"):
        setup_of("gym:CartPole-v1", objective_weights=[1, 1])
    with pytest.raises(UserError, match="for each of output, fuel"):
        setup_of(Dial, objective_weights=[1, 1, 1])
    with pytest.raises(UserError, match="2 different names"):
        setup_of(type("Twice", (Dial,), {"reward_names": ("a", "a")}))


def test_a_promotion_may_not_lose_the_rest_of_the_front():
    setup = setup_of(Dial, objective_reference=[0, 0])

    def scored(*points):
        front = front_of(setup.problem, np.tile(points, (40, 1, 1)).astype(float))
        return replace(measurement(np.full(40, 5.0), {}), front=front)

    whole, part = scored((1, 3), (4, 2)), scored((4, 2))
    assert gate.score_faults(setup.task, whole, part, "held") == []
    (fault,) = gate.score_faults(setup.task, part, whole, "held")
    assert fault == "in hypervolume, it is worse than held by 1"
