"""Problems with a hidden state: a user's file, and the tiger."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlapps.api import Discrete, Model, Problem, Settings, model_problem
from rlapps.api.tasks import horizon
from rlapps_classic.pomdp_file import Pomdp, read_pomdp

_LONGEST = 2000
_TAIL = 1e-5  # Episodes are cut where rewards weigh this little, far below the sampling error.


def _problem(pomdp: Pomdp) -> Problem:
    actions, states, successors = np.nonzero(pomdp.transitions)
    action_count, _, signal_count = pomdp.emissions.shape
    model = Model.from_outcomes(
        states=states,
        actions=actions,
        successors=successors,
        probabilities=pomdp.transitions[actions, states, successors],
        rewards=pomdp.rewards,
        ends=np.zeros(len(states), bool),
        start=pomdp.start,
        action_count=action_count,
        emissions=pomdp.emissions,
    )
    signals = pomdp.names["observations"]
    if signals:
        signals += ("(start)" if "start" in signals else "start",)
    return model_problem(
        model,
        Discrete(n=signal_count + 1, values=signals),
        Discrete(n=action_count, values=pomdp.names["actions"]),
        max_steps=min(horizon(pomdp.discount, _TAIL), 10 * _LONGEST)
        if pomdp.discount < 1
        else _LONGEST,
        discount=pomdp.discount,
    )


def from_file(options: Settings, data: Sequence[Path]) -> Problem:
    return _problem(read_pomdp(data[0]))


def read(options: Settings, data: Sequence[Path]) -> list[str]:
    pomdp = read_pomdp(data[0])
    actions, states, signals = pomdp.emissions.shape
    return [
        f"A POMDP of {states:,} states, {actions:,} actions and {signals:,} observations, "
        f"with a discount of {pomdp.discount:g}.",
        f"Episodes start in {np.count_nonzero(pomdp.start):,} of the states. Rewards go from "
        f"{pomdp.rewards.min() + 0:g} to {pomdp.rewards.max() + 0:g}.",
    ]


def tiger(options: Settings, data: Sequence[Path]) -> Problem:
    """Kaelbling, Littman and Cassandra (1998). Opening a door hides the tiger anew."""
    even = np.full((2, 2), 0.5)
    transitions = np.array([np.eye(2), even, even])
    rewards = np.array([[-1.0, -1.0], [-100.0, 10.0], [10.0, -100.0]])  # By action and tiger.
    return _problem(
        Pomdp(
            discount=0.95,
            names={
                "states": ("tiger-left", "tiger-right"),
                "actions": ("listen", "open-left", "open-right"),
                "observations": ("hear-left", "hear-right"),
            },
            start=even[0],
            transitions=transitions,
            emissions=np.array([[[0.85, 0.15], [0.15, 0.85]], even, even]),
            rewards=rewards[np.nonzero(transitions)[:2]],
        )
    )
