"""How often a log with no gain gets the verdict "better", and how often a real gain does.

    python benchmarks/verdicts.py [--logs 200] [--workers 2] [KIND...]

The policy is fixed beforehand, and always chooses B. Each log with no gain is judged as it grows,
on each of ten days, and counts if it is "better" on any. A log with a gain is judged once.
"""

import argparse
import logging
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rlapps
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Box, Discrete
from rlapps.tasks.problem import Problem

ROWS, DAYS = 10_000, 10
Rng = np.random.Generator
World = Callable[[Rng], pd.DataFrame]


def table(x: Any, b: Any, reward: Any, prob: Any = 0.5, **more: Any) -> pd.DataFrame:
    """`prob` is that of B, or None for a log that did not keep it."""
    time = pd.Timestamp("2026-03-01") + pd.to_timedelta(
        np.arange(len(x)) * DAYS * 86_400 // len(x), "s"
    )
    frame = pd.DataFrame(
        {"time": time, "x": np.round(x, 3), "action": np.where(b, "B", "A"), "reward": 1.0 * reward}
        | more
    )
    return frame if prob is None else frame.assign(propensity=np.where(b, prob, 1 - prob))


def clicks(
    rng: Rng,
    rate: Callable[..., Any],
    prob: Callable[..., Any] | float = 0.5,
    kept: bool = True,
    rows: int = ROWS,
) -> pd.DataFrame:
    """`rate` is by feature, time and action, and `prob` by feature and time."""
    x, t = rng.random(rows), np.linspace(0, 1, rows)
    p = prob(x, t) if callable(prob) else prob
    b = rng.random(rows) < p
    return table(x, b, rng.random(rows) < rate(x, t, b), p if kept else None)


def revenue(
    rng: Rng,
    of_a: Callable[..., Any],
    of_b: Callable[..., Any],
    rows: int = ROWS,
    share: float = 0.05,
) -> pd.DataFrame:
    b = rng.random(rows) < 0.5
    return table(
        rng.random(rows),
        b,
        (rng.random(rows) < share) * np.where(b, of_b(rng, rows), of_a(rng, rows)),
    )


def lognormal(sigma: float, mean: float = 20) -> Callable[..., Any]:
    return lambda rng, rows: mean * rng.lognormal(-(sigma**2) / 2, sigma, rows)


def users(
    rng: Rng, sticky: bool, heading: str = "user_id", count: int = 2000, spend: bool = False
) -> pd.DataFrame:
    who = rng.permutation(
        np.repeat(
            np.arange(count), np.ceil(ROWS / count / 5.6 * rng.lognormal(1, 1.2, count)).astype(int)
        )
    )
    b = (rng.random(count) < 0.5)[who] if sticky else rng.random(len(who)) < 0.5
    reward = (rng.random(len(who)) < rng.beta(0.5, 4.5, count)[who]) * (
        rng.lognormal(2, 1, count)[who] if spend else 1
    )
    return table(rng.random(len(who)), b, reward, **{heading: [f"u{i}" for i in who]})


def hidden(rng: Rng, logged: float | None = None) -> pd.DataFrame:
    keen = rng.random(ROWS) < 0.3
    b = rng.random(ROWS) < 0.2 + 0.6 * keen
    return table(rng.random(ROWS), b, rng.random(ROWS) < 0.05 + 0.15 * keen - 0.02 * b, logged)


def lost_rows(rng: Rng) -> pd.DataFrame:
    """A third of B's rows without a click never reached the log."""
    frame = clicks(rng, lambda x, t, b: 0.1)
    return frame[(frame.action == "A") | (frame.reward > 0) | (rng.random(ROWS) < 2 / 3)]


def leak(rng: Rng) -> pd.DataFrame:
    """The policy's one feature is measured afterwards, and rises with B and with a click."""
    frame = clicks(rng, lambda x, t, b: 0.1 - 0.02 * b)
    return frame.assign(
        x=(0.3 * rng.random(ROWS) + 0.4 * frame.reward + 0.2 * (frame.action == "B")).round(3)
    )


def customers(rng: Rng, count: int = 2500) -> pd.DataFrame:
    """Open episodes. B pays at once what A would have earned later, and ends the episode."""
    rows = []
    for who in range(count):
        day, b = int(rng.integers(DAYS)), rng.random() < 0.5
        for step in range(1 if b else min(3, DAYS - day)):
            last = b or step == 2
            rows.append(
                (
                    who,
                    day + step,
                    step / 3,
                    "B" if b else "A",
                    1 if step else 0.5,
                    float(last and rng.random() < 0.6),
                    last,
                )
            )
    frame = pd.DataFrame(
        rows, columns=["episode", "time", "x", "action", "propensity", "reward", "terminated"]
    )
    return frame.assign(time=pd.Timestamp("2026-03-01") + pd.to_timedelta(frame.time, "D"))


def repeated(rng: Rng) -> pd.DataFrame:
    """A join has copied each row four times."""
    frame = clicks(rng, lambda x, t, b: 0.1, rows=ROWS // 4)
    return frame.loc[frame.index.repeat(4)]


def switchback(rng: Rng, blocks: int = 240) -> pd.DataFrame:
    """The arm is drawn once an hour, and the hours differ."""
    hour = np.arange(ROWS) * blocks // ROWS
    b, rate = (rng.random(blocks) < 0.5)[hour], rng.beta(2, 18, blocks)[hour]
    return table(rng.random(ROWS), b, rng.random(ROWS) < rate)


def bump(x: Any) -> Any:
    return np.exp(-(((x - 0.5) / 0.2) ** 2))


soft = partial(
    clicks,
    rate=lambda x, t, b: 0.05 + 0.15 * bump(x) - 0.02 * b,
    prob=lambda x, t: 0.1 + 0.8 * bump(x),
    kept=False,
)
band = partial(soft, prob=lambda x, t: 1.0 * (abs(x - 0.5) < 0.15))
ramp = partial(
    clicks, rate=lambda x, t, b: 0.05 + 0.15 * t - 0.02 * b, prob=lambda x, t: 0.1 + 0.8 * t
)
even = partial(clicks, rate=lambda x, t, b: 0.1)

# Each has the world, and what the user says of it.
NO_GAIN: dict[str, tuple[World, dict[str, Any]]] = {
    "independent clicks": (even, {}),
    "rare clicks": (partial(clicks, rate=lambda x, t, b: 0.004), {}),
    "B shown to 3%": (partial(even, prob=0.03), {}),
    "slightly worse": (partial(clicks, rate=lambda x, t, b: 0.1025 - 0.005 * b), {}),
    "randomised by user": (partial(users, sticky=True), {}),
    "by user, with revenue": (partial(users, sticky=True, spend=True), {}),
    "by 60 stores, under an unknown heading": (
        partial(users, sticky=True, heading="outlet", count=60),
        {},
    ),
    "repeated users, randomised by row": (partial(users, sticky=False), {}),
    "repeated rows": (repeated, {}),
    "a switchback by the hour": (switchback, {}),
    "A has the rare big orders": (partial(revenue, of_a=lognormal(2), of_b=lognormal(0.5)), {}),
    "A has a Pareto tail": (
        partial(revenue, of_a=lambda rng, n: 6 * (1 + rng.pareto(1 / 0.7, n)), of_b=lognormal(0.5)),
        {},
    ),
    "B has rare big refunds": (
        partial(
            revenue,
            of_a=lambda rng, n: 40 - lognormal(0.5)(rng, n),
            of_b=lambda rng, n: 40 - lognormal(2)(rng, n),
        ),
        {},
    ),
    "a ramp in a rising season": (ramp, {}),
    "wrong propensities": (partial(hidden, logged=0.5), {}),
    "lost rows": (lost_rows, {}),
    "a feature from after the choice": (leak, {}),
    "open episodes": (customers, {}),
    "no propensities: a band rule": (band, {}),
    "no propensities: a threshold": (
        partial(
            soft,
            rate=lambda x, t, b: 0.05 + 0.15 * x**4 - 0.02 * b,
            prob=lambda x, t: 1.0 * (x > 0.7),
        ),
        {},
    ),
    "no propensities: soft targeting": (soft, {}),
    "no propensities: a hidden confounder": (hidden, {}),
    "no propensities: a ramp": (partial(ramp, kept=False), {}),
    "randomised, truly": (partial(even, kept=False), {"assume": "randomised"}),
    "randomised, but targeted": (soft, {"assume": "randomised"}),
    "randomised, but a ramp": (partial(ramp, kept=False), {"assume": "randomised"}),
    "no-confounding: soft targeting": (
        partial(soft, rate=lambda x, t, b: 0.05 + 0.15 * bump(x)),
        {"assume": "no-confounding"},
    ),
    "no-confounding: a band rule": (band, {"assume": "no-confounding"}),
}
lift = partial(clicks, rate=lambda x, t, b: 0.10 + 0.02 * b, rows=20_000)
richer = partial(revenue, of_a=lognormal(1), of_b=lognormal(1, 24), share=0.1)
GAIN: dict[str, tuple[World, dict[str, Any]]] = {
    "0.10 to 0.12, 20,000 rows": (lift, {}),
    "the same, randomised": (partial(lift, kept=False), {"assume": "randomised"}),
    "the same, no-confounding": (partial(lift, kept=False), {"assume": "no-confounding"}),
    "revenue up 20%, 20,000 rows": (partial(richer, rows=20_000), {}),
    "revenue up 20%, 100,000 rows": (partial(richer, rows=100_000), {}),
    "the same, with a cap of 200": (partial(richer, rows=100_000), {"cap": 200}),
    "train, then promote: 20,000 rows": (lift, {}),
    "train, then promote: 100,000 rows": (partial(lift, rows=100_000), {}),
}


def always_b() -> Policy:
    problem = Problem(Box(shape=(1,), names=("x",)), Discrete(n=2, values=("A", "B")), None, 1)
    scores = stage("mlp", activation="relu", weight0=np.zeros((1, 2)), bias0=np.array([0.0, 1]))
    return assemble(problem, [scores], DiscreteHead(scores="values"))


def saved(frame: pd.DataFrame) -> Path:
    frame.to_parquet(path := Path(os.environ["RLAPPS_HOME"], "log.parquet"))
    return path


def is_better(policy: Policy | str, frame: pd.DataFrame, said: dict[str, Any]) -> bool:
    try:
        return rlapps.estimate(policy, saved(frame), **said).verdict == "better"
    except rlapps.UserError:
        return False


def false_verdicts(kind: str, logs: int) -> str:
    (world, said), policy, once, ever = NO_GAIN[kind], always_b(), 0, 0
    for seed in range(logs):
        frame = world(np.random.default_rng([seed, 1]))
        days = (frame.time - frame.time.min()).dt.days
        # Trees take a second to fit, so those logs are looked at on two of the days.
        looks = (4, DAYS - 1) if said.get("assume") == "no-confounding" else range(DAYS)
        found = [is_better(policy, frame[days <= day], said) for day in looks]
        once, ever = once + found[-1], ever + any(found)
    return f"| {kind} | {once} | {ever} |"


def power(kind: str, logs: int) -> str:
    (world, said), better, promoted = GAIN[kind], 0, 0
    if not (learns := kind.startswith("train")):
        earlier = clicks(np.random.default_rng(0), lambda x, t, b: 0.1 + 0.8 * b, rows=4000).drop(
            columns="time"
        )
        policy = rlapps.train("ads/targeting", data=saved(earlier), name="fixed").policy
    for seed in range(logs):
        frame = world(np.random.default_rng([seed, 2]))
        if learns:
            policy = rlapps.train("ads/targeting", data=saved(frame), name=f"learned{seed}").policy
        better += is_better(policy, frame, said)
        try:
            promoted += (
                rlapps.promote(policy, f"log{seed}", log=saved(frame), **said).outcome != "refused"
            )
        except rlapps.UserError:
            continue
    return f"| {kind} | {better} | {promoted} |"


def row(kind: str, logs: int) -> str:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["RLAPPS_HOME"] = home
        return (false_verdicts if kind in NO_GAIN else power)(kind, logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="Only those with these words in their names")
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    for kinds, header in (
        (NO_GAIN, 'No gain | "Better" on the last day | On any day'),
        (GAIN, 'A gain | "Better" | Promoted'),
    ):
        chosen = [kind for kind in kinds if any(word in kind for word in given.kinds or [""])]
        print(f"\nOf {given.logs} logs:\n\n| {header} |\n|---|---|---|")
        with ProcessPoolExecutor(given.workers, max_tasks_per_child=1) as pool:
            for line in pool.map(partial(row, logs=given.logs), chosen):
                print(line, flush=True)


if __name__ == "__main__":
    main()
