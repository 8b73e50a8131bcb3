"""Whether a seed decides an environment's episodes: the same one alike, and others otherwise."""

import pickle
import random
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from rlapps.authoring.findings import FaultError
from rlapps.authoring.traces import N_ENVS, Trace, difference, record
from rlapps.compiled.rng import seeds
from rlapps.envs.gym_env import Gym, GymEnv
from rlapps.tasks.problem import Problem

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_MEND = (
    "In Gymnasium, begin reset with super().reset(seed=seed), and draw only from self.np_random. "
    "In a kernel, draw only from its rng. Let reset set all that an episode changes."
)


def unrepeatable(how: str) -> FaultError:
    return FaultError(f"The same seed and the same actions gave {how}.", _MEND, "seeds")


def generators_of(owner: object) -> dict[str, bytes]:
    """The states of the generators among its attributes."""
    attributes = getattr(owner, "__dict__", {}).items()
    return {name: pickle.dumps(v) for name, v in attributes if isinstance(v, GENERATORS)}


class _Watched:
    """A problem's environment, with a view of the generators that it may draw from."""

    def __init__(self, problem: Problem) -> None:
        self.made: Any = None
        if isinstance(gym := problem.make_env, Gym):

            def make() -> Any:
                self.made = gym.make()
                return self.made

            problem = replace(problem, make_env=replace(gym, make=make))
        self.env = problem.env(1)
        self.at_first = self.generators()

    def generators(self) -> dict[str, bytes]:
        if not isinstance(self.env, GymEnv):
            return {name: v.tobytes() for name, v in self.env.state().items() if "rng" in name}
        found = self.env.generator_states()
        states, layer = {name: pickle.dumps(state) for name, state in found.items()}, self.made
        while layer is not None:
            states |= {f"{type(layer).__name__}.{k}": v for k, v in generators_of(layer).items()}
            layer = vars(layer).get("env")
        return states

    def used(self) -> set[tuple[str, bytes]]:
        return set(self.generators().items()) - set(self.at_first.items())

    def close(self) -> None:
        self.env.close()


def _episodes_alike(lone: Trace) -> bool:
    steps, period = lone.digests[1:], lone.endings[0][0] if lone.endings else 0
    return steps[period:] == steps[: len(steps) - period]


def seeds_matter(trace: Trace) -> bool:
    """False for a deterministic problem: no seed changes it, and nothing in it looks random."""
    rows = trace.samples[0][0]
    if (rows != rows[0]).any():
        return True
    problem, steps, (first, *others) = trace.problem, len(trace.actions), seeds(N_ENVS, 0)[:, None]
    with closing(_Watched(problem)) as watched:
        lone = record(watched.env, trace.policy, first, steps, bounded=False, repeating=True)
        alike = watched.used()
    for start in others:
        with closing(_Watched(problem)) as watched:
            watched.env.reset(start)
            if difference(watched.env, lone, 0, steps):
                return True
            alike &= watched.used()
    if alike:
        name = min(alike)[0].replace("._np_random", ".np_random")
        evidence = f"its generator {name} is in the same state after each"
    elif not _episodes_alike(lone):
        evidence = "one episode differs from the next"
    else:
        return False
    raise FaultError(f"Every seed gives the same episodes, though {evidence}.", _MEND)
