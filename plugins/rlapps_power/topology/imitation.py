"""Learning to foresee the search, so that acting needs no simulator.

Near overload the search simulates the actions, and a network learns each one's highest loading.
From the second round on the network acts while the search still labels, as in DAgger (Ross et
al., 2011). After the first, only the actions that were most often best are kept.
"""

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Box, Floats, Job, Policy, Progress, Settings, stage
from rlapps.api.agents import State, copy_into
from rlapps.api.policies import ContinuousHead, assemble
from rlapps_power.regression import BATCH, Regression, Widths
from rlapps_power.topology.operations import Features
from rlapps_power.topology.search import TRAIT, Operator

_EPISODE_FLOWS = 1500  # So that a checkpoint is never far off.
_CALM_STEPS = 40  # After so many with no alarm, an episode has little left to teach.
_LOADING_UNIT = 0.1


class ImitationSettings(Settings):
    net_arch: Widths = (128, 128)
    actions: int = Field(16, ge=1, le=10_000, description="How many are kept after the first round")
    rounds: int = Field(4, ge=1, le=100, description="Of gathering and fitting")
    exploration: float = Field(
        0.15, ge=0, le=1, description="Chance, at an alarm, of any action that the grid survives"
    )
    gradient_steps: int = Field(4000, ge=1, le=10**7, description="Minibatches in each round")
    learning_rate: float = Field(2e-3, gt=0, le=1, description="Adam's step size")
    weight_decay: float = Field(0.05, ge=0, le=10, description="As in AdamW")


class SearchImitation:
    def __init__(self, job: Job, settings: ImitationSettings) -> None:
        self.job, self.settings = job, settings
        self.operator: Operator = job.problem.offers[TRAIT]
        self.features = Features(self.operator.rules["sizes"])
        count = len(self.operator.rules["actions"])
        width = self.features(np.zeros((1, self.features.width))).shape[1]
        self.network = Regression(width, settings.net_arch, count, job.rng(1))
        self.rows, self.loadings = np.zeros((0, width)), np.zeros((0, count))
        self.counts = np.zeros(2, np.int64)  # Power flows, and rounds fitted.
        self.allowed: Booleans = np.arange(count) == 0

    def _episode(self, rng: np.random.Generator) -> None:
        operator, taught = self.operator, self.allowed.sum() > 1
        scenario = operator.training[rng.integers(len(operator.training))]
        skipped = 1 + int(rng.integers(max(scenario.steps - _CALM_STEPS, scenario.steps // 2, 1)))
        part = scenario._replace(first=scenario.first + skipped, steps=scenario.steps - skipped)
        row = operator.grid.begin(part, int(rng.integers(2**31)))
        student, flows, calm = self.policy(), 1, 0
        rows, labels = [self.rows], [self.loadings]
        while (
            row is not None and flows < min(_EPISODE_FLOWS, self.job.steps) and calm < _CALM_STEPS
        ):
            action, calm = operator.actions(row, [0])[0], calm + 1
            if operator.switching.is_alarmed(row[None]):
                loadings, spent = operator.search(row, self.allowed | (not taught))
                rows.append(self.features(row[None]))
                labels.append(loadings[None])
                flows, calm = flows + spent, 0
                if rng.random() < self.settings.exploration:
                    choices = np.flatnonzero(loadings <= max(np.nanmin(loadings), 1.2))
                    action = operator.actions(row, [rng.choice(choices)])[0]
                elif taught:
                    action = student.decide(row[None], None, None, None).actions[0]
                else:
                    action = operator.actions(row, [np.nanargmin(loadings)])[0]
            after, _, failed, over, _ = operator.grid.step(action)
            row, flows = None if failed or over else after, flows + 1
        self.rows, self.loadings = np.vstack(rows), np.vstack(labels)
        self.counts[0] += flows

    def _shortlist(self) -> None:
        """Add, one at a time, the action that most lowers the best loading within reach."""
        best: Floats = self.loadings[:, :1]
        for _ in range(self.settings.actions):
            gains = np.maximum(best - self.loadings, 0).sum(axis=0)
            self.allowed[gains.argmax()] = True
            best = np.minimum(best, self.loadings[:, [gains.argmax()]])

    def _fit(self, rng: np.random.Generator) -> float:
        settings, network = self.settings, self.network
        if self.allowed.sum() == 1:
            self._shortlist()
            network.standardise_by(self.rows, least_spread=0.3)
        inputs = network.inputs(self.rows)
        targets, error = np.where(self.allowed, self.loadings - 1, np.nan) / _LOADING_UNIT, 0.0
        for done in range(0, settings.gradient_steps, 100):
            order = rng.integers(len(inputs), size=BATCH * min(100, settings.gradient_steps - done))
            rates = settings.learning_rate, settings.weight_decay
            error = network.fit(inputs[order], targets[order], *rates, span=300)
        return error * _LOADING_UNIT

    def advance(self, steps: int) -> Progress:
        goal, metrics = self.counts[0] + steps, {}
        while self.counts[0] < goal:
            rng = np.random.default_rng([*self.job.rng(), *self.counts])
            self._episode(rng)
            due = self.counts[0] * self.settings.rounds // self.job.steps
            if due > self.counts[1] and len(self.rows):
                metrics["error"], self.counts[1] = self._fit(rng), due
        return Progress(int(self.counts[0]), metrics | {"searches": len(self.rows)})

    def policy(self) -> Policy:
        rules, count = self.operator.rules, len(self.allowed)
        places = (rules["substations"].astype(float) @ rules["actions"].T > 0).astype(np.int8)
        allowed = self.allowed.astype(np.int8)
        return assemble(
            self.job.problem,
            self.network.stages(),
            ContinuousHead(noise=(0.5,) * count),
            before=[stage("power-grid-features", sizes=rules["sizes"])],
            choices=Box(shape=(count,)),
            after=[
                stage("power-grid-safest", sizes=rules["sizes"], places=places, allowed=allowed),
                stage("power-grid-switching", **rules),
            ],
        )

    def _fixed(self) -> State:
        return {"counts": self.counts, "allowed": self.allowed} | self.network.state()

    def state(self) -> State:
        return self._fixed() | {"rows": self.rows, "loadings": self.loadings}

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self._fixed(), state)
        self.rows, self.loadings = state["rows"], state["loadings"]
