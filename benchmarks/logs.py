"""Learning and estimating from logs.

python benchmarks/logs.py [obp FILE] [coverage] [digits] [sepsis] [control] [targeting]

FILE is the Open Bandit Dataset's sample for men's items under Bernoulli Thompson sampling, as obp
0.5.7 ships it (obp/dataset/obd/bts/men/men.csv).
"""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

from measuring import SCRATCH, SEEDS, report, run_parts, spread

# isort: split
import gymnasium
import numpy as np
import pandas as pd

import rlapps
from rlapps.agents.bandits.learner import bandit
from rlapps.agents.bandits.settings import LinearThompson, LinUcb, SquareCb
from rlapps.api import Box, Discrete, Dynamics, Job, Problem, gym_problem, kernel, table_policy
from rlapps.logs.estimates import one_step_samples, sample_size
from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions

# What obp 0.5.7 gives with the reward model (clicks + 1) / (rows + 200), to ten decimals.
OBP = {
    "uniform": (np.full(34, 1 / 34), (0.0030086263, 0.0031894232, 0.0052106178, 0.0032355186)),
    "(a + 1) / 595": (
        np.arange(1, 35) / 595,
        (0.0027878212, 0.0029733561, 0.0051458697, 0.0030682563),
    ),
}


def obp() -> None:
    for path in [Path(given) for given in sys.argv[1:] if given.endswith(".csv")]:
        opened = open_log([path], JudgingOptions())
        log = opened.dataset(opened.spaces(candidates=False), None)
        taken = log.chosen(slice(None))
        model = (np.bincount(taken, log.rewards) + 1) / (np.bincount(taken) + 200)
        for name, (probs, theirs) in OBP.items():
            weights = probs[taken] / log.propensities
            ours = one_step_samples(
                log.rewards, weights, np.full(len(log), probs @ model), model[taken]
            )
            wanted = dict(zip(("ips", "snips", "dm", "dr"), theirs, strict=True))
            gap = max(abs(samples.mean() - wanted[method]) for method, samples in ours)
            report(
                f"Against obp, {name}",
                f"within {gap:.0e}; effective sample size {sample_size(weights):.0f}",
            )


def _covered(what: str, policy: Any, truth: float, make_log: Any) -> None:
    trials = []
    for seed in range(200):
        make_log(np.random.default_rng(seed)).to_parquet(SCRATCH / "trial.parquet")
        trials.append(rlapps.estimate(policy, SCRATCH / "trial.parquet").estimates)
    shares = [
        f"{m} {np.mean([t[m].low <= truth <= t[m].high for t in trials]):.3f}" for m in trials[0]
    ]
    report(f"Coverage, {what}", ", ".join(shares))


def _drawn(rng: np.random.Generator, probs: np.ndarray) -> np.ndarray:
    return (probs.cumsum(axis=1) > rng.random((len(probs), 1))).argmax(axis=1)


def coverage() -> None:
    world = np.random.default_rng(1000)
    logging, target = (0.9 * world.dirichlet(np.full(10, a), 6) + 0.01 for a in (0.7, 0.3))
    policy = table_policy(Problem(Discrete(n=6), Discrete(n=10), None, 1), target, "probabilities")
    for what, rate, rows, dropped in (
        ("2,000 decisions, 20% clicks", 0.2, 2000, []),
        ("5,000 decisions, 1% clicks", 0.01, 5000, []),
        ("the first with no propensities", 0.2, 2000, ["propensity"]),
    ):
        rates = rate * np.random.default_rng(1001).uniform(0.3, 1.7, (6, 10))

        def clicks(
            rng: np.random.Generator, rates: Any = rates, rows: int = rows, dropped: Any = dropped
        ) -> pd.DataFrame:
            states = rng.integers(6, size=rows)
            actions = _drawn(rng, logging[states])
            rewards = 1 * (rng.random(rows) < rates[states, actions])
            columns = {"state": states, "action": actions, "reward": rewards}
            return pd.DataFrame(columns | {"propensity": logging[states, actions]}).drop(
                columns=dropped
            )

        _covered(what, policy, (target * rates).sum(axis=1).mean(), clicks)

    # A random MDP whose episodes end with chance 0.2 at each step.
    moves, pay = world.dirichlet(np.ones(6), (6, 3)), world.random((6, 3))
    logging, target = (0.7 * world.dirichlet(np.ones(3), 6) + 0.1 for _ in range(2))
    chain = 0.8 * np.einsum("sa,sat->st", target, moves)
    truth = np.linalg.solve(np.eye(6) - chain, (target * pay).sum(axis=1))[0]

    def episodes(rng: np.random.Generator) -> pd.DataFrame:
        numbers, states, parts = np.arange(1000), np.zeros(1000, int), []
        while len(numbers):
            actions = _drawn(rng, logging[states])
            rewards = 1 * (rng.random(len(states)) < pay[states, actions])
            columns = {"episode": numbers, "state": states, "action": actions, "reward": rewards}
            parts.append(pd.DataFrame(columns | {"propensity": logging[states, actions]}))
            going = rng.random(len(states)) < 0.8
            numbers, states = numbers[going], _drawn(rng, moves[states, actions])[going]
        return pd.concat(parts, ignore_index=True)

    policy = table_policy(Problem(Discrete(n=6), Discrete(n=3), None, 100), target, "probabilities")
    _covered("1,000 episodes", policy, truth, episodes)


@kernel
def _next_digit(deck: Any, state: Any, rng: Any, observation: Any, mask: Any) -> None:
    pixels, _, dealt = deck
    state[0] = dealt[0] % len(pixels)
    dealt[0] += 1
    for i in range(len(observation)):
        observation[i] = pixels[int(state[0]), i]


@kernel
def _guess(
    deck: Any, state: Any, rng: Any, action: Any, observation: Any, mask: Any
) -> tuple[float, bool]:
    return 1.0 if action[0] == deck[1][int(state[0])] else 0.0, True


def _vowpal_wabbit(arguments: str, pixels: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    import vowpalwabbit

    learner, rng, earned = (
        vowpalwabbit.Workspace(f"{arguments} --quiet"),
        np.random.default_rng(0),
        0,
    )
    lines = ["| " + " ".join(f"{i}:{v}" for i, v in enumerate(row) if v) for row in pixels.tolist()]
    began = time.process_time()
    for line, label in zip(lines, labels.tolist(), strict=True):
        probs, left, action = learner.predict(line), rng.random(), 0
        while action < 9 and (left := left - probs[action]) > 0:
            action += 1
        earned += action == label
        learner.learn(f"{action + 1}:{-int(action == label)}:{probs[action]} {line}")
    return earned / len(labels), len(labels) / (time.process_time() - began)


def digits() -> None:
    """One pass over scikit-learn's digits, shuffled by each seed. Each guess comes before its lesson."""
    from sklearn.datasets import load_digits

    images, classes = load_digits(return_X_y=True)
    rows: dict[str, list[tuple[float, float]]] = {}
    for seed in (0, *SEEDS):  # The first only warms up.
        order = np.random.default_rng(seed).permutation(len(classes))
        pixels, labels = images[order] / 16, classes[order]

        def compiled(pixels: Any = pixels, labels: Any = labels) -> Problem:
            deck = Dynamics(_next_digit, _guess, (pixels, labels, np.zeros(1, np.int64)), 1)
            return Problem(Box(shape=(64,), low=(0,), high=(1,)), Discrete(n=10), deck, 1)

        class Digits(gymnasium.Env):
            observation_space, action_space = (
                gymnasium.spaces.Box(0, 1, (64,), float),
                gymnasium.spaces.Discrete(10),
            )
            deck = itertools.cycle(zip(pixels, labels, strict=True))

            def reset(self, **_: Any) -> Any:
                self.card = next(self.deck)
                return self.card[0], {}

            def step(self, action: int) -> Any:
                return self.card[0], float(action == self.card[1]), True, False, {}

        for name, problem, settings in (
            ("`linucb`", compiled(), LinUcb()),
            ("`linucb`, `epsilon=0.001`", compiled(), LinUcb(epsilon=0.001)),
            ("`linucb`, through Gymnasium", gym_problem(Digits), LinUcb()),
            ("`linear-thompson`", compiled(), LinearThompson()),
            ("`squarecb`", compiled(), SquareCb()),
        ):
            began, rounds = time.process_time(), len(labels)
            progress = bandit(Job(problem, rounds, seed), settings).advance(rounds)
            rows.setdefault(name, []).append(
                (progress.metrics["progressive_reward"], rounds / (time.process_time() - began))
            )
        for arguments in ("--cb_explore 10", "--cb_explore 10 --bag 5"):
            rows.setdefault(f"Vowpal Wabbit, `{arguments}`", []).append(
                _vowpal_wabbit(arguments, pixels, labels)
            )
    for name, trials in rows.items():
        rewards, rates = zip(*trials[1:], strict=True)
        report(
            f"Digits, {name}",
            f"{spread(rewards, '.3f')} at {spread(rates, ',.0f')} rounds/s",
        )


def sepsis() -> None:
    rlapps.train("therapy/sepsis", "clinicians", name="clinicians")
    log = SCRATCH / "clinicians.parquet"
    for episodes in (10_000, 100_000):
        scores = []
        for seed in SEEDS:
            rlapps.evaluate("clinicians", episodes=episodes, seed=seed, record=log)
            policy = rlapps.train("logs/episodes", data=log).policy
            scores.append(rlapps.evaluate(policy, "therapy/sepsis").score.mean)
        report(f"Sepsis from {episodes:,} episodes, `count-model`", spread(scores))


def control() -> None:
    """300 episodes of a PPO policy that explores. The estimate is the run's own, from the log."""
    log = SCRATCH / "control.parquet"
    for task, steps, agents in (
        ("classic/cartpole", 8000, ("behaviour-cloning", "fitted-q", "cql", "iql")),
        ("robotics/pendulum", 60_000, ("behaviour-cloning", "cql", "iql")),
    ):
        teacher = rlapps.train(task, "ppo", steps=steps).policy
        rlapps.evaluate(teacher, episodes=300, record=log, explore=True, stress=False)
        for agent in agents:
            result = rlapps.train("logs/episodes", agent, data=log)
            true = rlapps.evaluate(result.policy, task, stress=False).score.mean
            estimate = f"{result.score.mean:.0f}" + " (inconclusive)" * bool(
                result.evaluation.measured.doubts
            )
            logged = result.baselines["logged"].mean
            report(
                f"`{task}`, `{agent}`",
                f"{true:.0f}, from a log of {logged:.0f}; estimated {estimate}",
            )


def targeting() -> None:
    results = [rlapps.train("ads/targeting", seed=seed) for seed in SEEDS]
    rivals = ", ".join(f"{name} {score.mean:.4f}" for name, score in results[0].baselines.items())
    report(
        "`ads/targeting`, simulator", f"{spread((r.score.mean for r in results), '.4f')}; {rivals}"
    )


if __name__ == "__main__":
    run_parts(obp, coverage, digits, sepsis, control, targeting)
