import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlapps.agents import ppo_fused, ppo_torch, rollouts
from rlapps.compiled.jit import compiled
from rlapps.errors import UserError
from tests import envs
from tests.harness import learn, runner_for


def advantages(rewards, values, last=0.0, terminated=(), truncated=(), final=0.0, decay=1.0):
    steps = np.arange(len(rewards))[:, None]
    flags = np.isin(steps, terminated), np.isin(steps, truncated)
    finals, out = np.full(steps.shape, final), np.zeros(steps.shape)
    outcomes = rollouts.Outcomes(
        np.c_[rewards], np.c_[[*values, last]], finals, *flags, [len(steps)], np.ones(steps.shape)
    )
    rollouts.estimate_advantages(outcomes, 0.9, decay, out)
    return out.ravel().tolist()


def test_a_time_limit_bootstraps_from_the_final_observation_and_an_ending_does_not():
    assert advantages([1.0], [0.0], last=77, truncated=[0], final=10) == [10]
    assert advantages([1.0], [0.0], last=77, terminated=[0], final=10) == [1]


def test_the_last_step_of_a_rollout_counts():
    assert advantages([0, 0, 0, 1.0], [0.0] * 4) == pytest.approx([0.729, 0.81, 0.9, 1])


def test_advantages_match_stable_baselines3():
    from stable_baselines3.common.buffers import RolloutBuffer

    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=(2, 30))
    theirs = RolloutBuffer(30, spaces.Discrete(1), spaces.Discrete(1), "cpu", 0.8, 0.9)
    theirs.rewards[:, 0], theirs.values[:, 0], theirs.episode_starts[[8, 20]] = rewards, values, 1
    theirs.compute_returns_and_advantage(torch.tensor([2.0]), np.array([False]))
    ours = advantages(rewards, values, last=2, terminated=[7, 19], decay=0.8)
    assert ours == pytest.approx(theirs.advantages.ravel(), abs=1e-5)


def test_the_critic_learns_the_value_of_going_on_past_a_time_limit():
    class Endless(envs.Counter):
        def step(self, action):
            return np.float32([0]), 1.0, False, True, {}

    run = learn(
        Endless, "ppo", 12_000, gamma=0.5, normalize_rewards=False, n_steps=16, learning_rate=0.01
    )
    assert run.learner.collector.values == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("make", [envs.offset, envs.masked, envs.nested, envs.dose, envs.Speeding])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_fused_gradient_is_torchs(make, activation):
    settings = {
        "n_envs": 4,
        "n_steps": 25,
        "ent_coef": 0.1,
        "net_arch": (20, 7),
        "activation": activation,
    }
    limit = 1.0 if make is envs.Speeding else None
    with runner_for(make, "ppo", cost_limit=limit, **settings) as runner:
        ppo, rng = runner.learner, np.random.default_rng(0)
        ppo._collect()
        ppo._estimate()
    ppo.adam.parameters[:] += rng.normal(
        0, 0.15, len(ppo.adam.parameters)
    )  # So that some ratios clip.
    rows, sums = rng.permutation(100)[:77], np.zeros(5)
    compiled(ppo_fused.gradients)(ppo.nets, ppo.objective, ppo.collector.rollout, rows, sums)

    flat = torch.tensor(ppo.adam.parameters, requires_grad=True)
    batch = [
        tensor[rows] for tensor in ppo_torch.tensors(ppo.collector.rollout, torch.device("cpu"))
    ]
    total, statistics = ppo_torch.loss(
        (ppo.actor, ppo.critic), ppo.nets, flat, ppo.objective, batch, torch.zeros(2, 0)
    )
    total.backward()
    assert 0 < statistics[-1] < 1
    assert ppo.adam.gradients == pytest.approx(flat.grad.numpy(), rel=1e-3, abs=1e-5)
    assert sums / len(rows) == pytest.approx(statistics.numpy(), rel=1e-3, abs=1e-5)


def test_whole_updates_agree_between_torch_and_the_fused_path():
    fused, by_torch = (
        learn("classic/cartpole", steps=1024, update=u).learner.adam for u in ("fused", "torch")
    )
    assert fused.updates == by_torch.updates == 32
    assert fused.parameters == pytest.approx(by_torch.parameters, abs=2e-4)


def test_it_balances_the_cartpole_by_default():
    assert learn("classic/cartpole").score >= 475


def test_it_learns_from_nested_observations_with_multi_discrete_actions():
    assert learn(envs.nested, "ppo", 20_000).score > 0.95


def test_it_keeps_to_masks_and_offsets():
    assert learn(envs.offset, "ppo", 10_000).score == 1
    policy = learn(envs.masked, "ppo", 10_000).policy
    assert [policy.act(0, mask).action for mask in ([1, 1, 1, 1], [1, 1, 0, 0])] == [3, 1]


def test_it_takes_a_mask_for_each_element_and_binary_actions():
    def mask(rng):
        return np.array([1, 1, 0]), np.array([0, 1])

    def reward(seen, action):
        assert action[0] < 2 and action[1] == 1
        return action[0]

    assert (
        learn(
            lambda: envs.OneStep(spaces.Discrete(1), spaces.MultiDiscrete([3, 2]), reward, mask),
            "ppo",
            6000,
        ).score
        == 1
    )

    def copy():
        return envs.OneStep(
            spaces.MultiBinary(2), spaces.MultiBinary(2), lambda o, a: (o == a).mean()
        )

    assert learn(copy, "ppo", 10_000).score == 1


def test_a_rollout_too_large_for_memory_is_refused_before_training():
    with pytest.raises(UserError, match=r"GB.*Lower n_steps"):
        runner_for("classic/cartpole", steps=10**12, n_envs=60_000, n_steps=10**6)


def test_a_cost_limit_holds_and_is_used_up():
    free, limited = (
        learn(envs.Speeding, "ppo", 60_000, n_steps=40, cost_limit=c) for c in (None, 2.5)
    )
    cost = sum(limited.policy.act([step]).action[0] ** 2 for step in range(10))
    assert free.score > 9.5
    assert 1.8 < cost <= 2.5
    assert 4 < limited.score <= 5
    with pytest.raises(UserError, match="needs a task with a cost"):
        runner_for("classic/cartpole", cost_limit=1)


@pytest.mark.parametrize("agent", ["a2c", "reinforce"])
def test_its_simpler_relatives_learn_too(agent):
    assert learn("classic/cartpole", agent, 150_000).score > 400


def test_reinforce_learns_from_whole_returns_alone():
    with runner_for(
        envs.Counter, "reinforce", gamma=0.5, normalize_rewards=False, n_envs=2
    ) as runner:
        assert runner.learner.advance(1).steps == 6
        assert runner.learner.collector.rollout.returns[:6:2, 0] == pytest.approx([1.75, 1.5, 1])


@pytest.mark.slow
def test_an_lstm_solves_the_t_maze_where_an_mlp_stays_at_chance():
    short = {"steps": 80_000, "options": {"length": 8}}
    assert learn("classic/t-maze", **short).score == 1
    assert learn("classic/t-maze", network="mlp", **short).score < 0.6


def test_an_lstm_learns_from_the_states_that_it_acted_on_across_resets():
    with runner_for(envs.Cue, "ppo", network="lstm", n_envs=3, n_steps=5) as runner:
        ppo = runner.learner
        ppo.adam.parameters[:] += np.random.default_rng(0).normal(0, 0.3, len(ppo.adam.parameters))
        for _ in range(2):  # The second rollout begins in the middle of an episode.
            ppo._collect()
    batch = ppo_torch.tensors(ppo.collector.rollout, torch.device("cpu"))
    arguments = ppo.nets, torch.tensor(ppo.adam.parameters), ppo.objective, batch
    divergence = ppo_fused.STATISTICS.index("approx_kl")
    memories = torch.tensor(ppo.collector.first_memories)
    assert ppo_torch.loss((ppo.actor, ppo.critic), *arguments, memories)[1][divergence] < 1e-6
    batch[-1][:] = False
    assert ppo_torch.loss((ppo.actor, ppo.critic), *arguments, memories)[1][divergence] > 1e-3
