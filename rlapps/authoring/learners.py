"""Checks of an agent: a short run repeats, however it is split, stopped and resumed."""

import pickle
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rlapps.authoring.findings import FaultError, Subject
from rlapps.authoring.policies import check_serving, require_policy
from rlapps.authoring.seeding import GENERATORS, generators_of
from rlapps.plugin.descriptors import Agent
from rlapps.policy.runtime import Policy
from rlapps.training.plan import Plan, make_plan, recipe_for, tuning_of
from rlapps.training.runner import Runner
from rlapps.training.setup import Setup

_CHANGES = 2  # Of the policy, so that one comes before the checkpoint and one after it.
_BUDGET_IN_STEPS = 100  # A learner that waits to fill a buffer needs more steps than a task.
_MOST_IDLE_CALLS = 100
_PLAIN = (int, float, np.generic, np.ndarray, list, dict, deque, *GENERATORS)
_SEED_MEND = "Draw only from generators that are seeded by job.rng(), and make envs with job.env()."

Outcome = tuple[bytes, str]  # A policy, and a hash of where its environments are.


def _advance(runner: Runner, mark: int) -> None:
    """As the runner does it, without the validation that would take most of the time."""
    standing, idle = runner.standing, 0
    while standing.steps < mark and not standing.finished:
        progress = runner.learner.advance(mark - standing.steps)
        idle = 0 if progress.steps > standing.steps else idle + 1
        if idle > _MOST_IDLE_CALLS:
            raise FaultError(
                f"Its count of steps stays at {progress.steps}, so a run would never end.",
                "Return Progress with the steps taken in all, and put that count in state().",
            )
        standing.steps = int(progress.steps)
        standing.finished = bool(progress.finished) or standing.steps >= runner.job.steps


def _policy(runner: Runner) -> Policy:
    return require_policy(runner.learner.policy(), runner.job.problem)


def _attributes(runner: Runner) -> dict[str, bytes]:
    found = {}
    for name, value in getattr(runner.learner, "__dict__", {}).items():
        try:
            found[name] = pickle.dumps(value) if isinstance(value, _PLAIN) else b""
        except (pickle.PicklingError, TypeError, AttributeError):
            continue  # A list may hold anything.
    return found


@dataclass
class _Trial:
    setup: Setup
    plan: Plan
    folder: Path
    marks: tuple[int, ...] = ()  # The steps at which the first run paused.
    policy: bytes = b""
    idle: bool = False  # It used its whole budget, and its policy never changed.

    def runner(self, seed: int = 0) -> Runner:
        return Runner(self.setup, self.plan.with_recipe(seed=seed))

    def learn(self, least: int) -> Policy:
        """Learn in growing calls, until it has taken `least` steps and its policy moves."""
        with self.runner() as runner:
            standing, budget, changes = runner.standing, runner.job.steps, -1
            at_first = generators_of(runner.learner)
            while True:
                _advance(runner, min(2 * standing.steps + 1, budget))
                policy, before = _policy(runner), self.policy
                self.marks, self.policy = (*self.marks, standing.steps), policy.to_bytes()
                changes += (moved := self.policy != before)
                enough = changes >= _CHANGES and moved and standing.steps >= min(least, budget / 20)
                if standing.finished or enough:
                    break
            self.idle = not changes and len(self.marks) > 1 and standing.steps >= budget
            drawn = set(at_first.items()) - set(generators_of(runner.learner).items())
        if drawn:
            with self.runner(seed=1) as other:
                for name, _ in sorted(drawn & set(generators_of(other.learner).items())):
                    message = f"Its generator {name} starts alike, whatever the run's seed."
                    raise FaultError(message, _SEED_MEND, "seeds")
        return self.setup.problem.enclose(policy) if runner.agent.uses_view else policy

    @staticmethod
    def _reach(runner: Runner, mark: int) -> Outcome:
        _advance(runner, mark)
        # A learner's own state is no guide, since it may hold scratch values.
        worlds = [array.tobytes() for env in runner.job.envs for array in env.state().values()]
        return _policy(runner).to_bytes(), sha256(b"".join(worlds)).hexdigest()

    def repeat(self) -> dict[int, Outcome]:
        """The same run in three other calls, with a checkpoint after each."""
        outcomes = {}
        with self.runner() as runner:
            for tenths in (3, 7, 10):
                outcome = self._reach(runner, max(1, self.marks[-1] * tenths // 10))
                outcomes[runner.standing.steps] = outcome
                runner.save(self.folder / str(runner.standing.steps))
        if outcome[0] == self.policy:
            return outcomes
        with self.runner() as runner:
            for mark in self.marks:
                _advance(runner, mark)
            if _policy(runner).to_bytes() != self.policy:
                raise FaultError("The same seed gave another policy.", _SEED_MEND, "seeds")
        raise FaultError(
            "Its policy depends on how the steps are split among calls of advance, which follows "
            "the clock. So no run would repeat.",
            "Count steps in the learner, and update at fixed counts, not once for each call.",
        )

    def resume(self, start: int, end: int, expected: Outcome) -> bool:
        with self.runner() as runner:
            runner.restore(self.folder / str(start))
            if self._reach(runner, end) == expected:
                return True
        with self.runner() as runner:
            _advance(runner, start)
            saved = _attributes(runner)
        with self.runner() as runner:
            runner.restore(self.folder / str(start))
            lost = sorted(name for name, _ in saved.items() - _attributes(runner).items())
        hint = f" These attributes were not restored: {', '.join(lost)}." if lost else ""
        raise FaultError(
            f"Resumed from a checkpoint at {start:,}, it learned otherwise.{hint}",
            "Return all that later learning depends on from state(), counters, optimisers and "
            "generators included, and take it back in restore().",
        )


def check_learner(
    subject: Subject,
    agent: Agent,
    setup: Setup,
    settings: Mapping[str, Any],
    folder: Path,
    steps: int,
) -> None:
    def planned() -> Plan:
        budget = min(recipe_for(tuning_of(setup), agent)[0], _BUDGET_IN_STEPS * steps)
        return make_plan(setup, agent.id, budget, 0, None, settings, "cpu")

    about = f"On {setup.task.id}"
    if not (plan := subject.run("learning", planned, about=about)):
        return
    trial = _Trial(setup, plan, folder)
    if not (policy := subject.run("learning", trial.learn, steps, about=about)):
        return
    subject.run("serving", check_serving, policy, None, about=about)
    if not (outcomes := subject.run("learning", trial.repeat, about=about)):
        subject.skip("checkpoint", "It can be checked once a run repeats.")
        return
    subject.passed("seeds")
    if trial.idle:
        reason = f"Its policy did not change in {trial.marks[-1]:,} {agent.step_unit}"
        subject.skip("checkpoint", f"{about}: {reason}. Give more --steps, or --set.")
    for start, end in pairwise(outcomes):
        if not subject.run("checkpoint", trial.resume, start, end, outcomes[end], about=about):
            break
