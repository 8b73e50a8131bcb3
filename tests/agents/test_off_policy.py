"""The agents' written-out gradients against torch's autograd on the papers' losses, then learning."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.nn.functional import huber_loss

from rlapps.nn import torch_layers
from tests import envs
from tests.harness import learn, runner_for

slow = pytest.mark.slow


def warmed_up(task, agent, **settings):
    with runner_for(
        task, agent, 1000, learning_starts=100, batch_size=33, net_arch=(20, 9), **settings
    ) as runner:
        runner.learner.advance(160)
        return runner.learner, runner.learner.sample()


def leaf(network, array=None):
    return torch.tensor(
        network.optimiser.numpy(network.weights if array is None else array), requires_grad=True
    )


def run(network, flat, *inputs):
    return torch_layers.run(
        network.shape, flat, torch.cat([torch.as_tensor(x) for x in inputs], dim=1)
    )[0]


def assert_gradient(network, deltas, loss, flat):
    network.backward(deltas)
    expected = torch.autograd.grad(loss, flat)[0].numpy()
    assert abs(expected).max() > 1e-3
    assert network.optimiser.numpy(network.gradients) == pytest.approx(expected, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("update", ["fused", "torch"])
@pytest.mark.parametrize(("agent", "double"), [("dqn", False), ("dqn", True), ("rainbow", True)])
def test_the_gradient_of_dqn_and_rainbow(agent, double, update):
    dqn, batch = warmed_up("gym:Taxi-v4", agent, double=double, update=update, learning_rate=0.02)
    assert not batch.next_masks.all()
    flat, rows, rainbow = leaf(dqn.online), torch.arange(33), agent == "rainbow"

    def returns(network, weights, inputs):
        spread = run(network, weights, inputs).reshape(33, -1, 25 if rainbow else 1)
        return (
            spread[:, -1:] + spread[:, :-1] - spread[:, :-1].mean(1, keepdim=True)
            if rainbow
            else spread
        )

    ahead = returns(dqn.target, leaf(dqn.target), batch.next_inputs)
    ranking = returns(dqn.online, flat, batch.next_inputs) if double else ahead
    best = ranking.mean(2).masked_fill(~torch.tensor(batch.next_masks), -torch.inf).argmax(1)
    targets = (
        torch.tensor(batch.rewards)[:, None]
        + torch.tensor(batch.discounts)[:, None] * ahead[rows, best]
    ).detach()
    estimates = returns(dqn.online, flat, batch.inputs)[
        rows, torch.tensor(batch.actions[:, 0]).long()
    ]
    gaps = targets[:, None, :] - estimates[:, :, None]
    losses = huber_loss(gaps, torch.zeros_like(gaps), reduction="none")
    if rainbow:
        losses = losses * ((torch.arange(25)[:, None] + 0.5) / 25 - (gaps < 0).double()).abs()
    loss = (losses.mean(2).sum(1) * torch.tensor(batch.weights)).sum()
    assert_gradient(dqn.online, dqn.deltas(batch)[0], loss, flat)


def test_noise_scales_get_their_gradient_and_the_export_has_no_noise():
    dqn, batch = warmed_up("classic/cartpole", "dqn", noisy=True)
    network, both = dqn.online, leaf(dqn.online, dqn.online.optimiser.adam.parameters)
    means, scales = both.chunk(2)
    assert dqn.policy().arrays_of("mlp")["weight0"].ravel().tolist() == means[:80].tolist()
    expected = torch.autograd.grad(
        run(network, means + scales * torch.tensor(network.noise), batch.inputs).sum(), both
    )[0]
    network.learn(np.ones_like(network.forward(batch.inputs)), 0.0)
    assert network.noise.std() > 0.3
    assert network.optimiser.adam.gradients == pytest.approx(expected.numpy(), rel=1e-3, abs=1e-4)


def sampled(sac, flat, inputs, noise):
    means, log_stds = run(sac.actor, flat, inputs).chunk(2, dim=1)
    squash = TanhTransform(cache_size=1)
    actions = squash(means + log_stds.exp() * torch.tensor(noise))
    distribution = TransformedDistribution(Normal(means, log_stds.exp()), squash)
    return actions, distribution.log_prob(actions).sum(1)


@pytest.mark.parametrize("update", ["fused", "torch"])
def test_the_gradient_of_sacs_actor(update):
    sac, batch = warmed_up(envs.dose, "sac", update=update)
    flat, noise = leaf(sac.actor), sac.noise(33)
    actions, log_probs = sampled(sac, flat, batch.inputs, noise)
    lower = torch.min(
        *(run(critic, leaf(critic), batch.inputs, actions)[:, 0] for critic in sac.critics.online)
    )
    deltas, drawn = sac.actor_deltas(batch.inputs, noise)
    assert drawn.log_probs == pytest.approx(log_probs.detach().numpy(), abs=1e-4)
    assert_gradient(sac.actor, deltas, (sac.alpha * log_probs - lower).mean(), flat)


def test_tqcs_losses_are_those_of_sb3_contrib():
    from sb3_contrib.common.utils import quantile_huber_loss

    tqc, batch = warmed_up(envs.Speeding, "tqc", n_quantiles=5, top_quantiles_to_drop_per_net=2)
    critics, noise = tqc.critics, tqc.noise(33)
    tqc.noise = lambda rows: noise

    def quantiles(networks, flats, inputs, actions):
        pairs = zip(networks, flats, strict=True)
        return torch.stack([run(each, flat, inputs, actions) for each, flat in pairs], dim=1)

    actions, log_probs = sampled(tqc, leaf(tqc.actor), batch.next_inputs, noise)
    ahead = quantiles(critics.targets, map(leaf, critics.targets), batch.next_inputs, actions)
    soft = ahead.flatten(1).sort().values[:, :6] - tqc.alpha * log_probs[:, None]
    targets = torch.tensor(batch.rewards)[:, None] + torch.tensor(batch.discounts)[:, None] * soft
    flats, flat = [leaf(critic) for critic in critics.online], leaf(tqc.actor)
    estimates = quantiles(critics.online, flats, batch.inputs, batch.actions)
    loss = 2 * quantile_huber_loss(estimates, targets.detach()[:, None])  # It averages the two.
    tqc.update_critics(batch, 0.0)
    for critic, expected in zip(critics.online, torch.autograd.grad(loss, flats), strict=True):
        assert critic.gradients == pytest.approx(expected.numpy(), rel=1e-3, abs=1e-5)

    actions, log_probs = sampled(tqc, flat, batch.inputs, noise)
    values = quantiles(critics.online, flats, batch.inputs, actions).mean((1, 2))
    loss = (tqc.alpha * log_probs - values).mean()
    assert_gradient(tqc.actor, tqc.actor_deltas(batch.inputs, noise)[0], loss, flat)


def test_the_gradient_of_branches_with_a_teachers_margin():
    dqn, batch = warmed_up(envs.nested, "dqn", branching=True, double=False)
    batch, flat = batch._replace(discounts=np.full(33, 0.9)), leaf(dqn.online)
    advised = torch.tensor(batch.actions[::-1].copy()).long()
    ahead = run(dqn.target, leaf(dqn.target), batch.next_inputs).split([3, 2, 2, 2], dim=1)
    targets = torch.tensor(batch.rewards) + 0.9 * sum(q.max(1).values for q in ahead) / 4
    estimates, margins, rows = 0, 0, torch.arange(33)
    for i, q in enumerate(run(dqn.online, flat, batch.inputs).split([3, 2, 2, 2], dim=1)):
        estimates += q[rows, torch.tensor(batch.actions[:, i]).long()] / 4
        others = torch.arange(q.shape[1]) != advised[:, i, None]
        margins += ((q + 0.5 * others).max(1).values - q[rows, advised[:, i]]) / 4
    loss = huber_loss(estimates, targets.detach().float()) + 0.3 * margins.mean()
    deltas, _ = dqn.deltas(batch, advised.numpy() + np.array([0, 3, 5, 7]), 0.3)
    assert_gradient(dqn.online, deltas, loss, flat)


@pytest.mark.parametrize("task", [lambda: envs.Counter(length=9), envs.Picture], ids=["mlp", "cnn"])
def test_replayed_sequences_give_the_outputs_of_acting_a_step_at_a_time(task):
    own = {"network": "lstm", "lstm_size": 4, "sequence_length": 4, "train_freq": 1000}
    dqn, batch = warmed_up(task, "dqn", **own)
    memory, outputs = np.zeros((batch.inputs.count, 8), np.float32), []
    for step in np.split(batch.inputs.inputs, len(batch.inputs.inputs) // len(memory)):
        output, memory = dqn.online.recur(step, memory)
        outputs.append(output.copy())
    for inputs in (batch.inputs, batch.next_inputs):
        expected = np.vstack(outputs)[inputs.rows]
        assert dqn.online.forward(inputs) == pytest.approx(expected, abs=1e-5)


def test_the_gradient_of_td3s_actor():
    td3, batch = warmed_up(envs.dose, "td3")
    flat, critic = leaf(td3.actor), td3.critics.online[0]
    loss = -run(
        critic, leaf(critic), batch.inputs, run(td3.actor, flat, batch.inputs).tanh()
    ).mean()
    actions = np.tanh(td3.actor.forward(batch.inputs, training=True))
    assert_gradient(td3.actor, td3.critics.actor_deltas(batch.inputs, actions), loss, flat)


@pytest.mark.parametrize("agent", ["dqn", "td3", "sac"])
@pytest.mark.parametrize(("ends", "value"), [(True, 1), (False, 2)])
@pytest.mark.slow
def test_a_time_limit_is_not_an_ending(agent, ends, value):
    class Loop(envs.Counter):
        action_space = spaces.Discrete(2) if agent == "dqn" else spaces.Box(-1, 1, (1,))

        def step(self, action):
            return np.float32([0]), 1.0, ends, not ends, {}

    own = {
        "dqn": {"target_update_interval": 16},
        "sac": {"ent_coef": 0, "tau": 0.2},
        "td3": {"tau": 0.2},
    }[agent]
    learner = learn(
        Loop, agent, 800, gamma=0.5, learning_starts=50, batch_size=16, learning_rate=0.01, **own
    ).learner
    network = learner.online if agent == "dqn" else learner.critics.online[0]
    assert network.forward(np.zeros((1, network.shape.dense_sizes[0]))) == pytest.approx(
        value, abs=0.05
    )


@pytest.mark.parametrize("agent", ["dqn", "rainbow"])
def test_masks_and_offsets_hold_in_exploration_and_export(agent):
    assert learn(envs.offset, agent, 2000).score == 1
    policy = learn(envs.masked, agent, 2000).policy
    assert [policy.act(0, mask).action for mask in ([1, 1, 1, 1], [1, 1, 0, 0])] == [3, 1]


@pytest.mark.parametrize(("agent", "settings"), [("td3", {"action_noise": 5}), ("sac", {})])
def test_noise_stays_in_each_actions_range(agent, settings):
    # The environment asserts that each action is in its space.
    assert learn(envs.dose, agent, 1500, learning_starts=200, **settings).score > 2.2


@slow
@pytest.mark.parametrize("agent", ["dqn", "rainbow"])
def test_it_balances_the_cartpole(agent):
    assert learn("classic/cartpole", agent, 30_000).score > 400


@slow
@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_it_swings_the_pendulum_up(agent):
    assert learn("robotics/pendulum", agent, 10_000).score > -220


@slow
@pytest.mark.parametrize(("agent", "hindsight"), [("sac", None), ("td3", None), ("td3", False)])
def test_hindsight_solves_a_goal_that_chance_never_finds(agent, hindsight):
    score = learn(envs.Goal, agent, 8000, gamma=0.9, hindsight=hindsight).score
    assert score < -13 if hindsight is False else score > -9


@slow
def test_curiosity_finds_the_mountain_top_that_chance_does_not():
    assert learn("classic/mountain-car", "dqn", 30_000, curiosity=0.1).score > -130
    assert learn("classic/mountain-car", "dqn", 30_000).score < -190
