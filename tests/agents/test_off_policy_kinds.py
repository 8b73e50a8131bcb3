"""The replay agents on actions of several parts, with memory, and with a teacher."""

import itertools

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from rlapps.agents.operations import BestByElement
from rlapps.agents.relaxation import Relaxation
from rlapps.agents.transfer import Experience, Imitating
from rlapps.compiled.rng import seeds
from rlapps.errors import UserError
from rlapps.evaluation.episodes import play
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.reading import policy_from_bytes
from rlapps.serving.replies import reply_to
from rlapps.spaces import Box, Composite, Discrete
from tests import envs
from tests.agents.shipment import Shipment, best, mask_of, shares
from tests.harness import runner_for

slow = pytest.mark.slow
SMALL = {"learning_starts": 40, "batch_size": 16, "net_arch": (16,), "lstm_size": 8}


def trained(task, agent, steps, **settings):
    """The last policy, as it is read from its file, and its mean return."""
    with runner_for(task, agent, steps, **settings) as runner:
        runner.learner.advance(steps)
        policy = policy_from_bytes(runner.learner.policy().to_bytes())
        return policy, score(runner, policy)


def score(runner, policy):
    return play(runner.setup.problem, policy, seeds(40, 7)).returns.mean()


def switches():
    """Exactly one of two should be on, which no value for each switch alone can say."""
    return envs.OneStep(spaces.Discrete(1), spaces.MultiBinary(2), lambda o, a: a[0] != a[1])


def amount():
    return envs.OneStep(
        spaces.Box(0, 1, (1,)), spaces.Discrete(201), lambda o, a: -abs(a - 200 * o[0])
    )


class SteeredCue(envs.Cue):
    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        return super().step(int(action[0] > 0))


class PairedCue(envs.Cue):
    action_space = spaces.MultiDiscrete([2, 3])

    def step(self, action):
        return super().step(action[0])


def test_the_best_choices_one_by_one_make_the_best_combination():
    values = np.random.default_rng(0).normal(size=(20, 24))
    scores = np.split(BestByElement([2, 4, 3])(values), [2, 6], axis=1)
    combinations = np.array(list(itertools.product(range(2), range(4), range(3))))
    assert (np.column_stack([s.argmax(1) for s in scores]) == combinations[values.argmax(1)]).all()


@settings(max_examples=25)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=4), st.sampled_from([True, False, "auto"]))
def test_an_action_comes_back_from_its_relaxation(sizes, ordered):
    amounts, rng = Box(shape=(1,), low=[2], high=[5]), np.random.default_rng(0)
    space = Composite(parts=tuple(Discrete(n=n) if n else amounts for n in sizes))
    actions = np.column_stack(
        [rng.integers(n, size=30) if n else rng.uniform(2, 5, 30) for n in sizes]
    )
    relaxation, masks = Relaxation(space, ordered), np.ones((30, sum(sizes)), bool)
    for relaxed in (relaxation.inverse(actions), relaxation.inverse(actions, rng)):
        assert abs(relaxed).max() <= 1
        assert relaxation(relaxed, masks) == pytest.approx(actions)


def test_an_amount_has_equal_stretches_and_goes_to_the_nearest_legal_one():
    relaxation, numbers = Relaxation(Discrete(n=4), True), np.c_[[-1, -0.51, -0.49, 0.01, 0.51, 1]]
    masks = np.ones((6, 4), bool)
    assert relaxation(numbers, masks).ravel().tolist() == [0, 0, 1, 2, 3, 3]
    masks[:, [0, 2]] = False
    assert relaxation(numbers, masks).ravel().tolist() == [1, 1, 1, 1, 3, 3]


@pytest.mark.parametrize(
    ("task", "agent", "given", "message"),
    [
        (Shipment, "dqn", {}, "needs discrete actions, and .* a mix of discrete and continuous"),
        (envs.offset, "tqc", {}, "needs continuous actions, and .* 3 discrete ones"),
        (envs.nested, "dqn", {"critic_arch": 8}, "critic_arch"),
        (envs.dose, "tqc", {"n_quantiles": 2}, "must be below n_quantiles"),
        (envs.dose, "sac", {"use_sde": True, "net_arch": []}, "needs a hidden layer"),
        (envs.Goal, "sac", {"network": "lstm"}, "Set hindsight=false"),
    ],
)
def test_what_does_not_fit_is_refused(task, agent, given, message):
    with pytest.raises(UserError, match=message):
        runner_for(task, agent, **given)


def test_the_critics_may_have_layers_of_their_own():
    with runner_for(envs.dose, "td3", net_arch={"pi": [5], "qf": [7, 6]}) as runner:
        td3 = runner.learner
    assert td3.actor.shape.dense_sizes == [1, 5, 2]
    assert {tuple(c.shape.dense_sizes) for c in td3.critics.online} == {(3, 7, 6, 1)}


def test_state_dependent_noise_is_standard_normal_and_lasts_as_long_as_asked():
    def make():
        return SteeredCue(wait=100)

    with runner_for(make, "sac", use_sde=True, sde_sample_freq=4, n_envs=400) as runner:
        sac, noise = runner.learner, []
        for _ in range(6):
            noise.append(sac.smooth_noise(np.ones((400, 1), np.float32), sac.lstm_state))
            list(sac.collect())
    assert [bool((each == noise[0]).all()) for each in noise] == [True] * 4 + [False] * 2
    assert (np.mean(noise[::4]), np.std(noise[::4])) == pytest.approx((0, 1), abs=0.1)


@slow
def test_dqn_learns_each_element():
    policy, found = trained(envs.nested, "dqn", 2000, branching=True, learning_starts=200)
    assert found > 0.9  # Chance gets 0.46.
    assert to_onnx(policy)  # Which checks the graph against the policy.


@slow
def test_dqn_learns_how_a_few_elements_go_together():
    policy, found = trained(switches, "dqn", 400, **SMALL)
    assert found == 1
    assert to_onnx(policy)


@slow
def test_an_amount_is_learned_without_trying_each_and_has_a_probability():
    policy, found = trained(amount, "td3", 600, learning_starts=100, batch_size=32)
    assert found > -8  # Chance gets -67.
    assert reply_to(policy, {"observation": [0.5], "explore": True})["probability"] > 0


@slow
def test_every_part_of_an_action_is_learned_under_a_mask_and_exported():
    policy, _ = trained(Shipment, "sac", 2500, learning_starts=300, batch_size=64)
    session = onnxruntime.InferenceSession(to_onnx(policy))
    for seen in ({"load": [0.3], "away": 0}, {"load": [0.7], "away": 2}):
        action = policy.act(seen, mask_of(seen)).action
        assert shares(action) == pytest.approx(shares(best(seen)), abs=0.15)
        feed = {"observation": np.float32([policy.observations.encode(seen)])}
        row = session.run(["action"], feed | {"mask": mask_of(seen)[None]})[0][0]
        assert row / (200, 10, 20, 1, 2) == pytest.approx(shares(action), abs=1e-4)


@slow
@pytest.mark.parametrize(
    ("task", "agent", "steps"), [(envs.Cue, "dqn", 600), (SteeredCue, "sac", 1200)]
)
def test_memory_carries_a_cue_that_is_no_longer_shown(task, agent, steps):
    own = {"learning_starts": 40, "batch_size": 48, "net_arch": (32, 32), "lstm_size": 32}
    policy, found = trained(task, agent, steps, network="lstm", learning_rate=0.01, n_envs=8, **own)
    assert found == 1  # Without memory, it is a half.
    assert to_onnx(policy)


@slow
@pytest.mark.parametrize(
    ("task", "agent", "own"),
    [
        (Shipment, "tqc", {"use_sde": True}),
        (PairedCue, "rainbow", {"branching": True}),
        (SteeredCue, "td3", {"network": "lstm", "n_envs": 8, "prioritized": True}),
    ],
)
def test_a_run_resumes_exactly_after_its_budget_was_raised(tmp_path, task, agent, own):
    with runner_for(task, agent, 64, **SMALL, **own) as first:
        first.learner.advance(56)
        first.job.steps = 400
        first.learner.advance(16)
        first.save(tmp_path / "checkpoint")
        first.learner.advance(80)
        assert first.learner.buffer.live.sum() == 152
    with runner_for(task, agent, 64, **SMALL, **own) as second:
        second.restore(tmp_path / "checkpoint")
        second.job.steps = 400
        second.learner.advance(80)
    assert second.learner.policy().to_bytes() == first.learner.policy().to_bytes()


def needle(actions):
    """Of 1,000 actions, one pays: the one that repeats the observation."""
    return lambda: envs.OneStep(
        spaces.MultiDiscrete([10] * 3), actions, lambda o, a: (np.round(a) == o).all()
    )


def lessons(problem, rows):
    rng = np.random.default_rng(0)
    seen = rng.integers(10, size=(rows, 3)).astype(float)
    taken = np.where(rng.random(seen.shape) < 0.1, rng.integers(10, size=seen.shape), seen)
    masks, ends = np.ones((rows, problem.actions.columns.sizes.sum()), bool), np.ones(rows, bool)
    return Experience(
        seen, masks, taken, 1.0 * (taken == seen).all(1), ends, seen, masks, ends
    ), seen


@slow
@pytest.mark.parametrize(
    ("agent", "actions"),
    [("dqn", spaces.MultiDiscrete([10] * 3)), ("sac", spaces.Box(-0.5, 9.5, (3,)))],
)
def test_what_a_teacher_taught_outlasts_the_first_updates(agent, actions):
    task, own = needle(actions), {"batch_size": 32, "learning_starts": 100}
    with runner_for(task, agent, 20_000, **own) as pupil:
        assert isinstance(pupil.learner, Imitating)
        pupil.learner.imitate(*lessons(pupil.setup.problem, 400))
        taught = pupil.learner.policy()
        pupil.learner.advance(200)
        assert min(score(pupil, taught), score(pupil, pupil.learner.policy())) > 0.85
    with runner_for(task, agent, 20_000, origin=taught, **own) as heir:
        heir.learner.advance(300)
        assert score(heir, heir.learner.policy()) > 0.85
