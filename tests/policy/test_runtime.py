from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces

from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import ContinuousHead, DiscreteHead
from rlapps.policy.spec import stage
from rlapps.tasks.gym import gym_problem
from tests import envs
from tests.harness import learn


def constant(make, scores, head):
    return assemble(gym_problem(make), [stage("constant", values=np.array(scores, float))], head)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (None, "mask is missing"),
        ([0, 0, 0, 0], "allows no action"),
        ([1, 1], "shape"),
        ([2, 0, 0, 1], "only true and false"),
    ],
)
def test_masks_never_fail_open(mask, cause):
    policy = constant(envs.masked, [9, 0, 0, 0], DiscreteHead(scores="values"))
    with pytest.raises(UserError, match=cause):
        policy.act(0, mask)
    with pytest.raises(UserError, match=f"item 1 .*{cause}"):
        policy.act_batch([0, 0], [[1, 1, 1, 1], mask])


@pytest.mark.parametrize(
    ("head", "scores", "expected"),
    [
        (DiscreteHead(scores="logits"), np.log([100, 1, 3, 4]), {1: 1 / 8, 2: 3 / 8, 3: 4 / 8}),
        (DiscreteHead(scores="values", epsilon=0.3), [9, 1, 2, 0], {1: 0.1, 2: 0.8, 3: 0.1}),
        (DiscreteHead(scores="probabilities"), [0.5, 0.1, 0.4, 0], {1: 0.2, 2: 0.8}),
    ],
)
def test_the_reported_probability_is_the_one_sampled_with_after_the_mask(head, scores, expected):
    policy, mask, count = constant(envs.masked, scores, head), [False, True, True, True], 4000
    decisions = policy.act_batch(
        [0] * count, [mask] * count, explore=True, rng=np.random.default_rng(0)
    )
    assert {d.action: d.probability for d in decisions} == pytest.approx(expected)
    shares = {action: n / count for action, n in Counter(d.action for d in decisions).items()}
    assert shares == pytest.approx(expected, abs=0.025)
    assert policy.act(0, mask) == (max(expected, key=expected.get), 1.0, None)


def box_actions(high):
    actions = spaces.Box(-np.float32(high), np.float32(high))
    return lambda: envs.OneStep(spaces.Discrete(1), actions, lambda *_: 0)


def test_noise_never_leaves_the_action_range():
    policy = constant(box_actions([1]), [0.99], ContinuousHead(noise=[5]))
    decisions = policy.act_batch([0] * 500, explore=True)
    assert max(abs(decision.action[0]) for decision in decisions) == 1
    assert decisions[0].probability is None


def test_noise_is_independent_and_follows_each_actions_scale():
    policy = constant(box_actions([1, 100]), [0, 0], ContinuousHead(noise=[0.1, 0.1]))
    decisions = policy.act_batch([0] * 256, explore=True, rng=np.random.default_rng(0))
    actions = np.array([decision.action for decision in decisions])
    assert actions.std(axis=0) == pytest.approx([0.1, 10], rel=0.15)
    assert abs(np.corrcoef(actions.T)[0, 1]) < 0.2


@pytest.fixture(scope="module")
def tiger():
    return learn("classic/tiger").policy


def test_a_belief_follows_bayes_rule_and_opens_after_two_agreeing_sounds(tiger):
    first = tiger.act("start", start=True)
    second = tiger.act("hear-left", state=first.state)
    third = tiger.act("hear-left", state=second.state)
    assert [first.action, second.action, third.action] == ["listen", "listen", "open-right"]
    assert second.state[:2] == pytest.approx([0.85, 0.15])
    assert third.state[0] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))
    assert tiger.act("start", state=tiger.initial_state()) == first


def test_batched_states_equal_step_by_step_states_across_a_reset(tiger):
    sounds, states, singles = ["start", "hear-left", "hear-right", "start", "hear-right"], [], []
    for sound in sounds:
        states.append(tiger.initial_state() if sound == "start" else singles[-1].state)
        singles.append(tiger.act(sound, state=states[-1]))
    assert tiger.act_batch(sounds, states=states) == singles
    assert singles[3] == singles[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "state is missing"),
        ({"state": [0.5, 0.5, 0], "start": True}, "exclude each other"),
        ({"state": [0.5, 0.5]}, "state has shape"),
        ({"state": [0.9, 0.9, 0]}, "does not hold a belief"),
        ({"state": [0.5, 0.5, 7]}, "does not end with an action"),
    ],
)
def test_a_forgotten_or_foreign_state_is_an_error(tiger, arguments, cause):
    with pytest.raises(UserError, match=cause):
        tiger.act("hear-left", **arguments)
