"""An Env over plain Gymnasium environments. Slow ones are shared out among worker processes."""

import logging
import os
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.env import Env, EpisodeStats, record_step
from rlapps.envs.frame import Frame
from rlapps.envs.gym_generators import Habits
from rlapps.envs.gym_sync import GymConfig, MakeGym, SyncEnvs, outside_code, raised_by_environment
from rlapps.envs.gym_worker import Worker
from rlapps.envs.info_metrics import InfoMetric
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State, copy_into, packed, unpacked
from rlapps.errors import UserError
from rlapps.spaces import Booleans, Floats, example_action

log = logging.getLogger(__name__)

_VALID, _OUT_OF_RANGE, _INVALID = range(3)
_LEAST_SHARE_SECONDS = 300e-6  # A round trip to a worker costs about half of this.
_LEAST_RUN_SECONDS = 10.0  # Starting one costs about a tenth of this.


@kernel
def _record_and_check(frame: Frame, stats: EpisodeStats, active: Booleans, accepted: Floats) -> int:
    verdict = _VALID
    for env_id in range(len(active)):
        if active[env_id]:
            if not record_step(frame, stats, env_id):
                return _INVALID
            for column, value in enumerate(frame.observations[env_id]):
                if not accepted[0, column] <= value <= accepted[1, column]:
                    verdict = _OUT_OF_RANGE
    return verdict


@dataclass(frozen=True)
class Gym:
    """An EnvSpec's `make_env`, for a function that makes a Gymnasium environment."""

    make: MakeGym
    step_seconds: float = 0.0
    habits: Habits = field(default_factory=Habits)
    metrics: tuple[InfoMetric, ...] = ()
    repeatable: bool = True
    # Measures that some episode turned out to have.
    info_measures: set[str] = field(default_factory=set)
    warned: set[int] = field(default_factory=set)  # Of these verdicts.

    def processes(self, n_envs: int, steps: int) -> int:
        """How many should share the work, this one included. It never changes a result."""
        if not steps:
            return 1
        if (chosen := os.environ.get("RLAPPS_WORKERS", "")).isdecimal():
            return max(1, min(int(chosen), n_envs))
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        worthwhile = int(n_envs * self.step_seconds / _LEAST_SHARE_SECONDS)
        long_enough = steps * self.step_seconds >= _LEAST_RUN_SECONDS
        return max(1, min(cores or 1, n_envs, worthwhile)) if long_enough else 1

    def __call__(self, problem: EnvSpec, n_envs: int, steps: int) -> Env:
        return GymEnv(self, problem, n_envs, self.processes(n_envs, steps))


class GymEnv(Env):
    def __init__(self, gym: Gym, problem: EnvSpec, n_envs: int, processes: int) -> None:
        super().__init__(problem, n_envs)
        measured = problem.measures, problem.own_weights
        config = GymConfig(
            gym.make, problem.max_steps, problem.masked, *measured, gym.habits, gym.metrics
        )
        self._info_measures = gym.info_measures
        self._shares = [
            slice(*ends) for ends in pairwise(np.linspace(0, n_envs, processes + 1, dtype=int))
        ]
        self.workers: list[Worker] = []
        self._local = SyncEnvs(config, self._rows(self._shares[0]))
        try:
            for share in self._shares[1:]:
                self.workers.append(Worker(config, self._rows(share)))
            for worker in self.workers:
                worker.receive()
            self._require_alike()
        except Exception as error:
            log.warning(
                "The environment cannot be shared out to workers, so it steps here: %s", error
            )
            self.close()
            self._local, self._shares = SyncEnvs(config, self.frame), [slice(0, n_envs)]
        self._record_and_check = compiled(_record_and_check)
        self._accepted = problem.observations.columns.accepted
        self._warned = gym.warned

    def _require_alike(self) -> None:
        """A worker imports everything anew, so it lacks what the program has set up since."""
        frame = self.frame
        if self.workers:
            self._call("reset", [0] * len(frame.rewards))
            for _ in range(10):
                frame.actions[:] = example_action(self.problem.actions, frame.masks[0])
                self._call("step", self._everyone.tolist())
                if not all((array == array[0]).all() for array in frame):
                    raise UserError("from the same seed, it behaves differently there.")

    def _rows(self, share: slice) -> Frame:
        return Frame._make(array[share] for array in self.frame)

    def _call(self, method: str, items: list[Any]) -> list[Any]:
        """Every process's result, in the order of the envs."""
        try:
            for index, worker in enumerate(self.workers, 1):
                worker.send(method, items[self._shares[index]])
            try:
                results = [getattr(self._local, method)(items[self._shares[0]])]
            except Exception as error:
                raise raised_by_environment(error) from error
            return results + [worker.receive() for worker in self.workers]
        except (EOFError, OSError) as error:
            raise UserError("A process that ran the environment has died.") from error

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self._call("reset", (seeds % 2**31).tolist())  # Many simulators take only a 32-bit seed.

    def _step(self, active: Booleans) -> bool:
        self._call("step", active.tolist())
        verdict = self._record_and_check(self.frame, self.stats, active, self._accepted)
        if verdict == _OUT_OF_RANGE and verdict not in self._warned:
            self._warned.add(verdict)
            log.warning(
                "The environment returned an observation outside its own observation_space. "
                "A served policy refuses such values, so widen the space."
            )
        return bool(verdict != _INVALID)

    def late_measures(self) -> dict[str, Floats]:
        info_measures = self._local.info_measures
        self._info_measures.update(info_measures.keys() - set(self.problem.measures))
        names = () if self.workers else sorted(self._info_measures)
        return {name: info_measures.get(name, np.zeros(len(self._everyone))) for name in names}

    def generator_states(self) -> dict[str, object]:
        """Of the first env's stand-ins for the global generators."""
        return self._local.generators[0].states()

    def picture(self) -> NDArray[np.uint8]:
        with outside_code():
            return np.asarray(self._local.envs[0].render(), np.uint8)

    def state(self) -> State:
        shares = self._call("episodes", [None] * len(self._everyone))
        return super().state() | {"episodes": packed([e for share in shares for e in share])}

    def restore(self, state: State) -> bool:
        """Play each open episode again, and check that it leads to the same place."""
        earned = np.concatenate(self._call("replay", unpacked(state["episodes"])))
        exact = (
            np.array_equal(earned, state["returns"])
            and np.array_equal(self.frame.observations, state["observations"])
            and np.array_equal(self.frame.masks, state["masks"])
        )
        if exact:
            # Nothing reads the last step's measures again, and a task may have gained some since.
            copy_into(super().state(), state | {"measures": self.frame.measures})
            log.info(
                "An outside environment cannot be saved, so its open episodes were restarted and "
                "played again, up to where they stopped."
            )
        else:
            self.stats.lengths[:], self.stats.returns[:] = 0, 0.0
            self._call("reset", [None] * len(self._everyone))
        return exact

    def close(self) -> None:
        while self.workers:
            self.workers.pop().close()
        self._local.close()
