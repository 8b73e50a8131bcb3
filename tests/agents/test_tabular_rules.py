"""The update rules against numbers worked out on paper. Kernels also run as plain Python."""

from unittest.mock import patch

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlapps.agents.tabular import exploration, learned_model, replay, rules
from rlapps.agents.tabular.features import table_row
from rlapps.compiled.jit import specialised
from tests.envs import OneStep
from tests.harness import runner_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The generator wraps around.


def state_of(agent, weights, **settings):
    task = lambda: OneStep(spaces.Discrete(3), spaces.Discrete(2), max)  # noqa: E731
    plain = {"gamma": 0.9, "learning_rate": 0.5, "epsilon": 0.2} | settings
    uncompiled = patch("rlapps.agents.tabular.learner.compiled", specialised)
    with uncompiled, runner_for(task, agent, **plain) as runner:
        runner.learner.train_state.weights[:] = weights
        runner.learner.train_state.now.reward_scale = 1
        return runner.learner.train_state


def see(ts, slot, state, mask=(True, True)):
    replay.observe(table_row, ts, slot, np.array([state]), np.array(mask))
    return exploration.choose(ts, slot)


def take(rule, ts, state, reward, following, choice=0, mask=(True, True), action=0):
    see(ts, 0, state)
    see(ts, 1, following, mask)
    rule(ts, rules.Step(0, action, reward, 0.9, 1, choice, True))


@pytest.mark.parametrize(
    ("agent", "rule", "target"),
    [
        ("q-learning", rules.q_learning, 1 + 0.9 * 10),
        ("sarsa", rules.sarsa, 1 + 0.9 * 4),
        ("expected-sarsa", rules.expected_sarsa, 1 + 0.9 * (0.1 * 4 + 0.9 * 10)),
    ],
)
def test_one_step_targets(agent, rule, target):
    ts = state_of(agent, [[2, 0], [4, 10], [0, 0]])
    take(rule, ts, 0, 1.0, 1)
    assert ts.weights[0].tolist() == pytest.approx([2 + 0.5 * (target - 2), 0])


@pytest.mark.parametrize("rule", [rules.q_learning, rules.sarsa, rules.expected_sarsa])
def test_the_target_obeys_the_next_mask(rule):
    ts = state_of("expected-sarsa", [[0, 0], [100, 1], [0, 0]], learning_rate=1)
    take(rule, ts, 0, 0.0, 1, mask=(False, True))
    assert ts.weights[0, 0] == pytest.approx(0.9)


def test_double_q_values_one_tables_choice_by_the_other():
    ts = state_of("double-q", [[0, 0, 0, 0], [5, 1, 2, 8], [0, 0, 0, 0]], learning_rate=1)
    for _ in range(20):
        take(rules.double_q, ts, 0, 0.0, 1)
    assert ts.weights[0].tolist() == pytest.approx([0.9 * 2, 0, 0.9 * 1, 0])


def test_qv_learning_moves_both_towards_the_state_values_target():
    ts = state_of("qv-learning", [[2, 0, 6], [50, 50, 10], [0, 0, 0]])
    take(rules.qv_learning, ts, 0, 1.0, 1)
    assert ts.weights[0].tolist() == pytest.approx([6, 0, 8])


@pytest.mark.parametrize("trace_decay", [0, 0.5])
def test_the_actor_follows_the_softmax_gradient(trace_decay):
    ts = state_of(
        "actor-critic", [[np.log(3), 0, 6], [0, 0, 10], [0, 0, 0]], trace_decay=trace_decay
    )
    take(rules.actor_critic, ts, 0, 1.0, 1)
    # The error is 1 + 9 - 6 = 4, and the action had a probability of 3/4.
    assert ts.weights[0].tolist() == pytest.approx([np.log(3) + 0.5, -0.5, 8])


def test_traces_carry_an_error_back_and_watkins_cuts_them_on_exploring():
    for agent, rule, reached in (
        ("sarsa", rules.sarsa, 0.9 * 0.5),
        ("q-learning", rules.q_learning, 0),
    ):
        ts = state_of(agent, [[0, 0], [0, 1], [0, 0]], trace_decay=0.5)
        take(rule, ts, 0, 0.0, 1, choice=0)  # The next action is not the greedy one.
        before = ts.weights[0, 0]
        take(rule, ts, 1, 8.0, 2)
        assert ts.weights[:2, 0].tolist() == pytest.approx([before + 0.5 * 8 * reached, 4])


def test_a_half_life_of_one_gives_the_sample_mean():
    ts = state_of("q-learning", 0, learning_rate=1, learning_rate_half_life=1)
    for reward in (3.0, 5.0, 13.0):
        take(rules.q_learning, ts, 0, reward, 2)
    assert ts.weights[0, 0] == pytest.approx(7)


@pytest.mark.parametrize(("values", "first"), [([1, 0], 0.9), ([0, 1], 0.1), ([1, 1], 0.5)])
def test_epsilon_greedy_picks_with_its_stated_probabilities(values, first):
    ts = state_of("q-learning", [values] * 3)
    assert np.mean([see(ts, 0, 0) == 0 for _ in range(3000)]) == pytest.approx(first, abs=0.025)


@pytest.fixture(scope="module")
def boltzmann():
    return state_of("expected-sarsa", 0, exploration="boltzmann")


@given(st.floats(-1e6, 1e6), st.floats(-50, 50), st.sampled_from([0, 1e-320, 1e-9, 0.1, 1, 1e9]))
def test_boltzmann_is_a_softmax_down_to_temperature_zero(boltzmann, base, gap, temperature):
    from scipy.special import expit

    boltzmann.weights[0], boltzmann.now.temperature = [base + gap, base], temperature
    see(boltzmann, 0, 0)
    gap = base + gap - base
    expected = expit(gap / temperature) if temperature > 1e-300 else (1 + np.sign(gap)) / 2
    assert boltzmann.encoded.probs[0] == pytest.approx([expected, 1 - expected], abs=1e-7)


@given(st.lists(st.tuples(st.integers(0, 11), st.floats(0, 9)), min_size=1))
def test_the_queue_always_has_the_highest_priority_first(changes):
    counts, size = learned_model.new_counts(12, 1, 0.0), 0
    for state, priority in changes:
        size += not counts.positions[state]
        counts.priorities[state] = priority
        learned_model._place(counts, size, state, counts.positions[state] or size)
        queued = counts.heap[1 : size + 1]
        assert counts.positions[queued].tolist() == list(range(1, size + 1))
        assert all(
            counts.priorities[queued[(i - 1) // 2]] >= counts.priorities[queued[i]]
            for i in range(1, size)
        )
