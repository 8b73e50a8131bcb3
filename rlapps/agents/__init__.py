"""The built-in agents. This module declares them, like any plugin."""

from dataclasses import replace
from typing import Any

from rlapps.plugin.descriptors import Agent, Operation, Range
from rlapps.plugin.hooks import hookimpl
from rlapps.plugin.needs import Either

_EPSILON = {"epsilon": Range(0.01, 0.6, log=True)}
_STEP_SIZE = {"learning_rate": Range(0.01, 1.0, log=True)}
_TRACES = {"trace_decay": Range(0.0, 0.95)}
_PLANNING = {"planning_steps": Range(1, 30, log=True)}
_ADAM = {"learning_rate": Range(1e-4, 1e-2, log=True)}
_ON_POLICY = _ADAM | {"ent_coef": Range(1e-5, 0.05, log=True)}
_GAE = {"gae_lambda": Range(0.8, 1.0)}
_REPLAY = _ADAM | {"batch_size": (64, 128, 256), "n_steps": (1, 3, 5)}
_TARGETS = {"target_update_interval": Range(64, 4096, log=True)}
_TAU = {"tau": Range(0.002, 0.05, log=True)}
_OFFLINE = {"learning_rate": Range(1e-4, 3e-3, log=True), "batch_size": (128, 256, 512)}
_EVOLUTION = {"sigma": Range(0.02, 0.5, log=True), "population": (16, 32, 64, 128)}
_RANGES: dict[str, dict[str, Any]] = {
    "monte-carlo": _STEP_SIZE | _EPSILON,
    "q-learning": _STEP_SIZE | _EPSILON | _TRACES,
    "double-q": _STEP_SIZE | _EPSILON,
    "sarsa": _STEP_SIZE | _EPSILON | _TRACES,
    "expected-sarsa": _STEP_SIZE | _EPSILON | _TRACES,
    "qv-learning": _STEP_SIZE | _EPSILON | _TRACES,
    "actor-critic": _STEP_SIZE | _TRACES | {"actor_rate": Range(0.05, 10.0, log=True)},
    "dyna-q": _STEP_SIZE | _EPSILON | _PLANNING,
    "prioritized-sweeping": _EPSILON | _PLANNING,
    "epsilon-greedy": {"epsilon": Range(0.01, 0.3, log=True)},
    "ucb": {"alpha": Range(0.05, 3.0, log=True)},
    "linucb": {"alpha": Range(0.05, 3.0, log=True)},
    "thompson": {"scale": Range(0.1, 2.0, log=True)},
    "linear-thompson": {"scale": Range(0.1, 2.0, log=True)},
    "squarecb": {"gamma_scale": Range(1.0, 300.0, log=True)},
    "count-model": {
        "min_count": Range(1, 30, log=True),
        "prior_count": Range(1.0, 100.0, log=True),
        "pessimism": Range(0.0, 2.0),
    },
    "behaviour-cloning": _OFFLINE,
    "fitted-q": _OFFLINE | {"target_update_interval": Range(20, 500, log=True)},
    "cql": _OFFLINE | {"conservative_weight": Range(0.1, 10.0, log=True)},
    "iql": _OFFLINE | {"expectile": Range(0.5, 0.95), "temperature": Range(0.5, 10.0, log=True)},
    "ppo": _ON_POLICY | _GAE | {"n_epochs": Range(2, 16, log=True), "clip_range": Range(0.1, 0.4)},
    "a2c": _ON_POLICY | _GAE | {"n_steps": (4, 8, 16, 32)},
    "reinforce": _ON_POLICY | {"n_envs": (4, 8, 16, 32)},
    "dqn": _REPLAY | _TARGETS | {"exploration_fraction": Range(0.05, 0.5)},
    "rainbow": _REPLAY | _TARGETS,
    "sac": _REPLAY | _TAU,
    "tqc": _REPLAY | _TAU | {"top_quantiles_to_drop_per_net": Range(0, 5)},
    "td3": _REPLAY | _TAU | {"action_noise": Range(0.05, 0.5)},
    "evolution-strategy": _EVOLUTION | {"learning_rate": Range(0.05, 1.0, log=True)},
    "genetic": _EVOLUTION | {"mutation_rate": Range(0.05, 0.8), "tournament": Range(2, 8)},
}

_UNMIXED = ("actions of one kind",)

RLAPPS_API = 2


def _tabular(id: str, settings: str, summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner="rlapps.agents.tabular.learner:TabularLearner",
        settings=f"rlapps.agents.tabular.settings:{settings}",
        steps=2_000_000,
        needs=("one discrete action", "a small observation"),
        family="tabular",
        reports=("training_return",),
    )


def _planner(id: str, learner: str, settings: str, need: str, unit: str, summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"rlapps.agents.planning.{learner}",
        settings=f"rlapps.agents.planning.settings:{settings}",
        steps=100_000 if unit == "sweeps" else 3000,
        needs=("a known model", need),
        family="planning",
        step_unit=unit,
        reports=("start_value",),
        improves_steadily=True,
    )


def _deep(
    id: str, learner: str, settings: str, steps: int, needs: tuple[str, ...], summary: str
) -> Agent:
    kind = "on" if learner == "ppo:Ppo" else "off"
    return Agent(
        id=id,
        summary=summary,
        learner=f"rlapps.agents.{learner}",
        settings=f"rlapps.agents.{kind}_policy_settings:{settings}Settings",
        steps=steps,
        needs=needs,
        family="deep",
        open_ended=True,
        handles=("steps of varying length",),
        devices=("cpu", "cuda"),
    )


def _evolution(id: str, learner: str, settings: str, summary: str) -> Agent:
    module = "rlapps.agents.evolution"
    return Agent(
        id,
        summary,
        f"{module}:{learner}",
        1_000_000,
        f"{module}:{settings}Settings",
        needs=_UNMIXED,
        family="evolution",
        handles=("steps of varying length",),
    )


def _bandit(id: str, settings: str, summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner="rlapps.agents.bandits.learner:bandit",
        settings=f"rlapps.agents.bandits.settings:{settings}",
        steps=20_000,
        needs=("one discrete action", "one-step episodes"),
        family="bandit",
        reports=("progressive_reward",),
        improves_steadily=True,
        handles=("no simulator", "changing candidates"),
    )


def _offline(id: str, learner: str, settings: str, needs: tuple[str, ...], summary: str) -> Agent:
    return Agent(
        id=id,
        summary=summary,
        learner=f"rlapps.agents.offline.{learner}",
        settings=f"rlapps.agents.offline.settings:{settings}Settings",
        steps=10_000,
        needs=("a log", *(needs or _UNMIXED)),
        family="offline",
        step_unit="updates",
        devices=("cpu", "cuda"),
        improves_steadily=True,  # Estimates from a log are too noisy to choose a checkpoint by.
        handles=("no simulator",),
        example_task="logs/episodes",
    )


@hookimpl
def rlapps_agents() -> list[Agent]:
    visible, hidden = "a visible state", "a hidden state"
    discrete, all_discrete = ("one discrete action",), ("discrete actions",)
    continuous = (Either("continuous actions", "an amount, or several choices"),)
    agents = [
        _planner(
            "value-iteration",
            "mdp:ValueIteration",
            "Planning",
            visible,
            "sweeps",
            "The optimal policy of a known model, by Bellman backups",
        ),
        _planner(
            "policy-iteration",
            "mdp:PolicyIteration",
            "Planning",
            visible,
            "rounds",
            "The optimal policy of a known model, by evaluating and improving in turn",
        ),
        _planner(
            "qmdp",
            "pomdp:Qmdp",
            "Planning",
            hidden,
            "sweeps",
            "Acts on a belief as if the state will be visible from the next step on",
        ),
        _planner(
            "perseus",
            "pomdp:Perseus",
            "PointBased",
            hidden,
            "rounds",
            "Point-based planning over beliefs; it pays for information",
        ),
        _tabular("monte-carlo", "MonteCarlo", "Learns action values from whole returns"),
        _tabular("q-learning", "QLearning", "Learns the greedy policy's values while exploring"),
        _tabular("double-q", "DoubleQ", "Q-learning with two tables, against overestimation"),
        _tabular("sarsa", "Sarsa", "Learns the values of the policy that it follows"),
        _tabular("expected-sarsa", "ExpectedSarsa", "SARSA, averaged over the next action"),
        _tabular("qv-learning", "QvLearning", "Learns action values from state values"),
        _tabular("actor-critic", "ActorCritic", "Learns preferences from a critic's errors"),
        _tabular("dyna-q", "DynaQ", "Q-learning that also practises on a learned model"),
        _tabular(
            "prioritized-sweeping",
            "PrioritizedSweeping",
            "Plans on a learned model, where values have changed most",
        ),
        _bandit(
            "epsilon-greedy", "BanditSettings", "The best predicted choice, or now and then any"
        ),
        _bandit("ucb", "Ucb", "The choice with the highest upper bound, ignoring features"),
        _bandit(
            "thompson",
            "Thompson",
            "Each choice by its probability of being best, ignoring features",
        ),
        _bandit("linucb", "LinUcb", "The highest upper bound under a linear model of the reward"),
        _bandit("linear-thompson", "LinearThompson", "Thompson sampling with that linear model"),
        _bandit(
            "squarecb", "SquareCb", "Tries a choice less, the further it falls behind the best"
        ),
        replace(
            _offline(
                "count-model",
                "counts:CountModel",
                "Count",
                (*discrete, "a discrete observation"),
                "Plans on a log's counts, among the actions that it supports well",
            ),
            step_unit="sweeps",
            devices=("cpu",),
        ),
        _offline(
            "behaviour-cloning", "cloning:Cloning", "Cloning", (), "Imitates the logged actions"
        ),
        _offline(
            "fitted-q",
            "fitted_q:FittedQ",
            "FittedQ",
            discrete,
            "Fitted Q iteration, for a log that tried everything",
        ),
        _offline(
            "cql",
            "cql:cql",
            "Cql",
            (),
            "Conservative Q-learning: it undervalues what the log did not do",
        ),
        _offline(
            "iql", "iql:Iql", "Iql", (), "Implicit Q-learning: it imitates the log's better actions"
        ),
        _deep(
            "ppo",
            "ppo:Ppo",
            "Ppo",
            500_000,
            (),
            "Proximal policy optimisation, for any actions; with memory or a cost limit",
        ),
        _deep(
            "a2c",
            "ppo:Ppo",
            "A2c",
            500_000,
            (),
            "Advantage actor-critic: one gradient step for each short rollout",
        ),
        _deep(
            "reinforce",
            "ppo:Ppo",
            "Reinforce",
            500_000,
            (),
            "The policy gradient from whole episodes, with a learned baseline",
        ),
        _deep(
            "dqn", "dqn:Dqn", "Dqn", 100_000, all_discrete, "Deep Q-learning from replayed steps"
        ),
        _deep(
            "rainbow",
            "dqn:Dqn",
            "Rainbow",
            100_000,
            all_discrete,
            "DQN that is double, dueling, prioritised, n-step, distributional and noisy",
        ),
        _deep("sac", "sac:Sac", "Sac", 30_000, continuous, "Soft actor-critic: frugal with steps"),
        _deep(
            "tqc",
            "tqc:Tqc",
            "Tqc",
            30_000,
            continuous,
            "Truncated quantile critics: SAC with finer control of overestimation",
        ),
        _deep(
            "td3",
            "td3:Td3",
            "Td3",
            30_000,
            continuous,
            "Twin delayed deterministic policy gradient",
        ),
        _evolution(
            "evolution-strategy",
            "EvolutionStrategy",
            "Strategy",
            "Follows the gradient that random changes to the weights reveal",
        ),
        _evolution(
            "genetic", "Genetic", "Genetic", "Breeds networks by selection, crossover and mutation"
        ),
    ]
    return [replace(agent, ranges=_RANGES.get(agent.id, {})) for agent in agents]


@hookimpl
def rlapps_operations() -> list[Operation]:
    builds = {"best-by-element": "BestByElement", "relaxed-scores": "RelaxedScores"}
    return [Operation(id, 1, f"rlapps.agents.operations:{build}") for id, build in builds.items()]
