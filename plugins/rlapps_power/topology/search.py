"""Playing scenarios, with a policy or with greedy search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rlapps.api import Booleans, Floats, Policy, UserError, seeds
from rlapps.api.scoring import VALIDATION, Measurement, Sample
from rlapps_power.shares import share_measurement
from rlapps_power.topology.engine import Grid, Scenario
from rlapps_power.topology.operations import Switching

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRAIT = "a grid to search"
_VALIDATED = 2  # Scenarios, as each takes seconds.


class Run(NamedTuple):
    share: float
    loadings: Floats  # The highest, after each step survived.
    switched: Booleans
    simulations: int


@dataclass(frozen=True, eq=False)
class Operator:
    """A grid, its actions, and its scenarios for training, validation and test."""

    folder: Path
    rules: dict[str, Any]  # The arguments of `Switching`.
    training: list[Scenario]
    validation: list[Scenario]
    test: list[Scenario]
    _played: dict[tuple[bytes, Sample], list[Run]] = field(default_factory=dict)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.folder, self.training)

    @cached_property
    def switching(self) -> Switching:
        return Switching(**self.rules)

    def actions(self, row: Floats, numbers: Any) -> Floats:
        return self.switching(np.array(numbers, float)[:, None], row[None], row[None])

    def search(self, row: Floats, allowed: Booleans) -> tuple[Floats, int]:
        """Each allowed action's highest loading, NaN for the others, and the simulations used."""
        actions = self.actions(row, np.flatnonzero(allowed))
        # One that would leave every element where it is changes nothing.
        buses = self.switching.of(row[None], "topo_vect")
        actions *= ((actions > 0) & (actions != buses)).any(axis=1, keepdims=True)
        distinct, which = np.unique(actions, axis=0, return_inverse=True)
        loadings = np.full(len(allowed), np.nan)
        loadings[allowed] = np.array([*map(self.grid.foreseen, distinct)])[which.ravel()]
        return loadings, len(distinct)

    def _run(
        self, scenario: Scenario, seed: int, act: Callable[[Floats], tuple[Floats, int]]
    ) -> Run:
        row, steps, simulations, over = self.grid.begin(scenario, seed), [], 0, False
        if row is None:
            raise UserError(
                f"Grid2Op cannot start scenario {scenario.number} at step {scenario.first}."
            )
        length = self.grid.env.max_episode_duration() - self.grid.env.nb_time_step
        while not over:
            (action, spent), before = act(row), self.grid.seen.topo_vect
            row, _, failed, over, _ = self.grid.step(action)
            simulations += spent
            if failed:
                break
            steps.append((self.grid.seen.rho.max(), ((action > 0) & (action != before)).any()))
        loadings, switched = np.array(steps).reshape(-1, 2).T
        return Run(1.0 if over else len(steps) / length, loadings, switched > 0, simulations)

    def _runs(self, key: bytes, sample: Sample, actor: Callable[[], Any]) -> list[Run]:
        """A learner's policy is often unchanged since its last validation, so runs are kept."""
        if (key, sample) not in self._played:
            scenarios = self.validation[:_VALIDATED] if sample.stream == VALIDATION else self.test
            chosen = zip(scenarios, seeds(sample.episodes, *sample[:2]) % 2**31, strict=False)
            self._played[key, sample] = [self._run(s, int(seed), actor()) for s, seed in chosen]
        return self._played[key, sample]

    def policy_runs(self, policy: Policy, sample: Sample) -> list[Run]:
        def actor() -> Callable[[Floats], tuple[Floats, int]]:
            states = policy.initial_states(1)

            def act(row: Floats) -> tuple[Floats, int]:
                nonlocal states
                decided = policy.decide(row[None], None, states, None)
                states = decided.states
                return decided.actions[0], 0

            return act

        return self._runs(sha256(policy.to_bytes()).digest(), sample, actor)

    def _greedy(self, row: Floats) -> tuple[Floats, int]:
        best, spent = 0, 0
        if self.switching.is_alarmed(row[None]):
            loadings, spent = self.search(row, np.ones(len(self.switching.actions), bool))
            best = int(loadings.argmin())
        return self.actions(row, [best])[0], spent

    def judge(self, policy: Policy, sample: Sample) -> Measurement:
        return _measured(self.policy_runs(policy, sample))

    def hindsight(self, sample: Sample) -> dict[str, Measurement]:
        return {"greedy-search": _measured(self._runs(b"greedy", sample, lambda: self._greedy))}

    def picture(self, policy: Policy, idle: Policy, sample: Sample) -> "Figure":
        from matplotlib.figure import Figure

        ours, theirs = (self.policy_runs(p, sample)[0] for p in (policy, idle))
        figure = Figure(figsize=(10, 4), layout="constrained")
        axes = figure.subplots()
        for run, colour, label in ((theirs, "0.5", "do nothing"), (ours, "C0", "policy")):
            axes.plot(run.loadings, color=colour, lw=1, label=label)
            if run.share < 1:
                axes.axvline(len(run.loadings), color=colour, ls=":", label=f"{label}: blackout")
        steps = np.flatnonzero(ours.switched)
        axes.plot(steps, ours.loadings[steps], "o", color="C1", ms=4, label="switching")
        axes.axhline(1, color="C3", ls="--", lw=1, label="thermal limit")
        axes.set(title="A held-out scenario", xlabel="step", ylabel="highest line loading")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return figure


def _measured(runs: list[Run]) -> Measurement:
    metrics = {
        "completed": np.mean([run.share == 1 for run in runs]),
        "switchings": np.mean([run.switched.sum() for run in runs]),
        "simulations": np.mean([run.simulations for run in runs]),
    }
    return share_measurement(np.array([run.share for run in runs]), metrics)
