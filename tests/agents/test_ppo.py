import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Categorical, Normal

from rlapps.agents import rollouts
from rlapps.agents.ppo_loss import STATISTICS
from rlapps.errors import UserError
from rlapps.nn import torch_layers
from tests import envs
from tests.agents.shipment import Shipment
from tests.harness import learn, runner_for


def advantages(rewards, values, last=0.0, terminated=(), truncated=(), final=0.0, decay=1.0):
    steps = np.arange(len(rewards))[:, None]
    flags = np.isin(steps, terminated), np.isin(steps, truncated)
    finals, out = np.full(steps.shape, final), np.zeros(steps.shape)
    outcomes = rollouts.Outcomes(
        np.c_[rewards], np.c_[[*values, last]], finals, *flags, [len(steps)], np.ones(steps.shape)
    )
    rollouts.gae(outcomes, 0.9, decay, out)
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


@pytest.mark.parametrize("normalised", [False, True])
def test_the_critic_learns_the_value_of_going_on_past_a_time_limit(normalised):
    class Endless(envs.Counter):
        def step(self, action):
            return np.float32([0]), 1.0, False, True, {}

    scales = {"normalize_rewards": False, "normalize_values": normalised}
    run = learn(Endless, "ppo", 12_000, gamma=0.5, n_steps=16, learning_rate=0.01, **scales)
    assert run.learner.buffer.values == pytest.approx(2, abs=0.05)


def torch_distributions(ppo, outputs, log_stds, masks, features):
    """One for each element of the action, the discrete ones first."""
    layout, parts = ppo.distribution.layout, []
    free = iter(outputs[:, : layout.centres].split(layout.choices[layout.free].tolist(), dim=1))
    paces = torch.where(torch.arange(len(log_stds)) < layout.ordered.sum(), layout.pace, 1)
    centres, deviations = iter(outputs[:, layout.centres :].T), iter((paces * log_stds).exp())
    for i, mask in enumerate(masks.split(layout.choices.tolist(), dim=1) if masks.numel() else ()):
        logits = next(free) if layout.free[i] else 0
        if layout.ordered[i]:
            bell = Normal(next(centres)[:, None], next(deviations))
            logits = logits + bell.log_prob(torch.linspace(-1, 1, mask.shape[1]))
        parts.append(Categorical(logits=logits.masked_fill(~mask, torch.finfo(logits.dtype).min)))
    for mean in centres:
        own = torch.stack([next(deviations) for _ in range(features.shape[1] or 1)])
        parts.append(Normal(mean, (features * own).norm(dim=1) if features.numel() else own))
    return parts


def papers_loss(ppo, flat, rows):
    """Equation 9 of Schulman et al. (2017) in torch's own terms, and the STATISTICS."""
    shapes, settings = (ppo.actor.shape, ppo.critic.shape), ppo.settings
    masks, actions, old_log_probs, advantages, returns, features = (
        torch.tensor(array[rows]) for array in ppo.buffer.rollout
    )
    *weights, log_stds = flat.split([shapes[0].size, shapes[1].size, len(ppo.log_stds)])
    inputs = torch.tensor(ppo.buffer.inputs[rows])
    outputs, values = (
        torch_layers.run(*pair, inputs)[0] for pair in zip(shapes, weights, strict=True)
    )
    parts = torch_distributions(ppo, outputs, log_stds, masks, features)
    log_probs = sum(part.log_prob(actions[:, i]) for i, part in enumerate(parts))
    entropy = sum(part.entropy() for part in parts).mean()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratio, clip = (log_probs - old_log_probs).exp(), settings.clip_range
    policy_loss = -torch.min(
        ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages
    ).mean()
    value_loss = (values - returns).square().sum(1).mean()
    total = policy_loss + settings.vf_coef * value_loss - settings.ent_coef * entropy
    divergence, clipped = (
        (ratio - 1 - ratio.log()).mean(),
        ((ratio - 1).abs() > clip).double().mean(),
    )
    return total, torch.stack([policy_loss, value_loss, entropy, divergence, clipped]).tolist()


@pytest.mark.parametrize("make", [envs.offset, envs.masked, envs.nested, envs.dose, envs.Speeding])
@pytest.mark.parametrize(
    ("activation", "update"), [("tanh", "fused"), ("relu", "fused"), ("tanh", "torch")]
)
def test_the_gradient_is_autograds_on_the_papers_loss(make, activation, update):
    limit = 1.0 if make is envs.Speeding else None
    require_autograds_gradient(make, activation=activation, update=update, cost_limit=limit)


@pytest.mark.parametrize(
    "settings",
    [{"ordered": False}, {"ordered": True, "critic_arch": (5,)}, {}, {"use_sde": True}],
    ids=str,
)
def test_so_it_is_for_actions_of_every_kind_together(settings):
    require_autograds_gradient(Shipment, **settings)


def require_autograds_gradient(make, **settings):
    settings |= {"n_envs": 4, "n_steps": 25, "n_epochs": 1, "ent_coef": 0.1, "net_arch": (20, 7)}
    with runner_for(make, "ppo", **settings) as runner:
        ppo, rng = runner.learner, np.random.default_rng(0)
        list(ppo.collect())
        ppo.estimate_advantages(np.arange(100))
    parameters, gradients = map(ppo.optimiser.numpy, ppo.optimiser.adam[:2])
    on_policy = papers_loss(ppo, torch.tensor(parameters), np.arange(100))[1]
    assert on_policy[STATISTICS.index("approx_kl")] == pytest.approx(0, abs=1e-8)
    parameters += rng.normal(0, 0.15, len(parameters))  # So that some ratios clip.
    rows, flat = rng.permutation(100)[:77], torch.tensor(parameters, requires_grad=True)
    total, statistics = papers_loss(ppo, flat, rows)
    total.backward()
    metrics = ppo.update(rows)
    assert 0 < metrics["clip_fraction"] < 1
    assert gradients == pytest.approx(flat.grad.numpy(), rel=1e-3, abs=1e-5)
    assert [metrics[name] for name in STATISTICS] == pytest.approx(statistics, rel=1e-3, abs=1e-5)


def test_whole_updates_agree_between_torch_and_the_fused_path():
    fused, by_torch = (
        learn("classic/cartpole", steps=1024, update=u).learner.optimiser.state()
        for u in ("fused", "torch")
    )
    assert fused["updates"] == by_torch["updates"] == 32
    assert fused["parameters"] == pytest.approx(by_torch["parameters"], abs=2e-4)


def test_it_balances_the_cartpole_by_default():
    assert learn("classic/cartpole").score >= 475


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["a2c", "reinforce"])
def test_its_simpler_relatives_learn_too(agent):
    assert learn("classic/cartpole", agent, 150_000).score > 400


def test_reinforce_learns_from_whole_returns_alone():
    with runner_for(
        envs.Counter, "reinforce", gamma=0.5, normalize_rewards=False, n_envs=2
    ) as runner:
        assert runner.learner.advance(1).steps == 6
        assert runner.learner.buffer.rollout.returns[:6:2, 0] == pytest.approx([1.75, 1.5, 1])


@pytest.mark.slow
def test_an_lstm_solves_the_t_maze_where_an_mlp_stays_at_chance():
    short = {"steps": 80_000, "options": {"length": 8}}
    assert learn("classic/t-maze", **short).score == 1
    assert learn("classic/t-maze", network="mlp", **short).score < 0.6


def test_an_lstm_learns_from_the_states_that_it_acted_on_across_resets():
    settings = {"n_envs": 3, "n_steps": 5, "n_epochs": 1, "batch_size": 10, "learning_rate": 1e-12}
    with runner_for(envs.Cue, "ppo", network="lstm", **settings) as runner:
        ppo = runner.learner
        parameters = ppo.optimiser.numpy(ppo.optimiser.adam.parameters)
        parameters += np.random.default_rng(0).normal(0, 0.3, len(parameters))
        for _ in range(2):  # The second rollout begins in the middle of an episode.
            list(ppo.collect())
    assert ppo.train()["approx_kl"] < 1e-6
    ppo.buffer.episode_starts[:] = False
    assert ppo.train()["approx_kl"] > 1e-3


def test_a_restarted_episode_does_not_inherit_the_cost_of_the_abandoned_one():
    with runner_for(envs.Speeding, "ppo", cost_limit=1, n_envs=2, n_steps=8) as runner:
        learner = runner.learner
        learner.advance(16)
        assert learner.lagrangian.spent.all()
        learner.restore(learner.state(), restarted=True)
        assert not learner.lagrangian.spent.any()
