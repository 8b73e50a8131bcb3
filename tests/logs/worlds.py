"""Small worlds whose true values are known, and the logs that they leave."""

import numpy as np
import pandas as pd

from rlapps.logs.logged import open_log
from rlapps.logs.options import JudgingOptions
from rlapps.policy.assembly import assemble, table_policy
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.spec import stage
from rlapps.spaces import Box, Discrete
from rlapps.tasks.problem import Problem

# By segment and ad.
RATES = np.array([[0.05, 0.25, 0.10], [0.30, 0.05, 0.10]])
LOGGING = np.array([[0.6, 0.2, 0.2], [0.2, 0.3, 0.5]])
SEGMENTS, ADS = np.array(["new", "old"]), np.array(["boots", "hats", "tea"])


def clicks(rows, seed=0, logging=LOGGING, rates=RATES):
    rng = np.random.default_rng(seed)
    segments = rng.integers(2, size=rows)
    ads = (logging[segments].cumsum(axis=1) > rng.random((rows, 1))).argmax(axis=1)
    return pd.DataFrame(
        {
            "timestamp": pd.Timestamp("2025-03-20") + pd.to_timedelta(np.arange(rows), "min"),
            "segment": SEGMENTS[segments],
            "ad_id": ADS[ads],
            "propensity": logging[segments, ads],
            "click": (rng.random(rows) < rates[segments, ads]).astype(int),
        }
    )


def ad_policy(probs):
    segments = Discrete(n=2, values=tuple(SEGMENTS), name="segment")
    problem = Problem(segments, Discrete(n=3, values=tuple(ADS)), None, 1)
    return table_policy(problem, np.array(probs, float), "probabilities")


# A corridor of three cells. Action 1 moves on with chance 0.8, and pays 1 on leaving the last;
# otherwise the episode ends. Action 0 pays 0.1, and ends it with chance 0.5.
def corridor(episodes, seed=0, onward=0.6):
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        cell, going = 0, True
        while going:
            action, luck = int(rng.random() < onward), rng.random()
            moved = action == 1 and luck < 0.8
            reward = float(moved and cell == 2) if action else 0.1
            rows.append((episode, cell, action, onward if action else 1 - onward, reward))
            going, cell = (moved and cell < 2) or (action == 0 and luck < 0.5), cell + moved
    return pd.DataFrame(rows, columns=["episode", "state", "action", "propensity", "reward"])


def corridor_value(onward):
    value = 1.0
    for _ in range(3):
        value = (0.8 * onward * value + 0.1 * (1 - onward)) / (1 - 0.5 * (1 - onward))
    return value


def corridor_policy(onward):
    problem = Problem(Discrete(n=3), Discrete(n=2), None, 100)
    return table_policy(problem, np.tile([1 - onward, onward], (3, 1)), "probabilities")


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        frame.to_csv(path, index=False)
    return path


def read(path, candidates=False, default=None, **named):
    log = open_log([path], JudgingOptions(columns=named))
    return log.dataset(log.spaces(candidates), default)


def trial(b, reward, prob=0.5, **more):
    """A log of A and B, where `prob` is that of B."""
    frame = pd.DataFrame({**more, "action": np.where(b, "B", "A"), "reward": 1.0 * reward})
    frame["x"] = more.get("x", np.random.default_rng(len(b)).random(len(b)).round(3))
    return frame if prob is None else frame.assign(propensity=np.where(b, prob, 1 - prob))


def always(action, actions=("A", "B")):
    problem = Problem(Box(shape=(1,), names=("x",)), Discrete(n=2, values=actions), None, 1)
    bias = 1.0 * (np.array(actions) == action)
    scores = stage("mlp", activation="relu", weight0=np.zeros((1, 2)), bias0=bias)
    return assemble(problem, [scores], DiscreteHead(scores="values"))


def days(count, span):
    return pd.Timestamp("2026-01-01") + pd.to_timedelta(
        np.arange(count) * span * 86_400 // count, "s"
    )
