"""Discounting in continuous time, against a semi-Markov problem that is worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from rlapps.agents import evolution
from rlapps.agents.dqn import Dqn
from rlapps.agents.off_policy_settings import DqnSettings
from rlapps.agents.on_policy_settings import PpoSettings
from rlapps.agents.ppo import Ppo
from rlapps.agents.reward_unit import SIZE
from rlapps.api import Box, Discrete, Dynamics, Job, Problem, UserError, kernel, play, seeds
from rlapps.plugin.host import host
from rlapps.policy.assembly import random_policy
from rlapps.tasks.matching import require_fit

# Three legs take 2, 0.5 and 1 seconds, and pay 1, 8 and 16. With a discount of 1/4 a second:
VALUES = [1 + 8 / 16 + 16 / 32, 8 + 16 / 2, 16]


@kernel
def reset(legs, state, rng, observation, mask):
    state[0] = observation[0] = 0


@kernel
def step(legs, state, rng, action, observation, mask):
    state[0] = observation[0] = state[0] + 1
    return legs[int(state[0]) - 1, 1], state[0] == 3


@kernel
def measure(legs, state, measures):
    measures[0], measures[1] = 7.0, legs[int(state[0]) - 1, 0]


JOURNEY = Problem(
    Box(shape=(1,)),
    Discrete(n=2),
    Dynamics(reset, step, np.array([[2, 1], [0.5, 8], [1, 16]]), 1, measure),
    max_steps=3,
    discount=0.25,
    measures=("other", "seconds"),
    duration="seconds",
)


def test_a_score_is_discounted_by_the_time_that_has_passed():
    assert play(JOURNEY, random_policy(JOURNEY), seeds(2, 0)).returns.tolist() == [VALUES[0]] * 2
    by_step = replace(JOURNEY, duration="")
    assert play(by_step, random_policy(by_step), seeds(1, 0)).returns == 1 + 8 / 4 + 16 / 16


def test_ppo_aims_its_critic_at_the_values():
    settings = PpoSettings(n_envs=1, n_steps=3, gae_lambda=1, normalize_rewards=False)
    learner = Ppo(Job(JOURNEY, 3, 0), settings)
    learner.advance(3)
    assert learner.buffer.rollout.returns[:, 0] == pytest.approx(VALUES)


@pytest.mark.parametrize(
    ("n_steps", "rewards", "discounts"),
    [(1, [1, 8, 16], [1 / 16, 1 / 2, 0]), (2, [1.5, 16, 16], [1 / 32, 0, 0]), (3, VALUES, [0] * 3)],
)
def test_replayed_steps_keep_their_durations(n_steps, rewards, discounts):
    learner = Dqn(Job(JOURNEY, 30, 0), DqnSettings(n_envs=1, n_steps=n_steps))
    learner.advance(30)
    batch, legs = learner.sample(), learner.samples.observations[:, 0].astype(int)
    assert batch.rewards * learner.unit[SIZE] == pytest.approx(np.array(rewards)[legs])
    assert batch.discounts == pytest.approx(np.array(discounts)[legs])


def test_fitness_is_the_discounted_score():
    learner = evolution.Genetic(Job(JOURNEY, 3, 0), evolution.GeneticSettings(population=4))
    assert learner.fitness(learner.members, np.random.default_rng(0)).tolist() == [VALUES[0]] * 4


def test_an_agent_that_discounts_by_the_step_is_refused():
    agents = host().agents
    with pytest.raises(UserError, match=r"(?s)steps of varying length, and sarsa cannot.*ppo"):
        require_fit(agents["sarsa"], "journey", JOURNEY, agents.values())
