"""Training by the clock, of one agent or of several that race for the budget.

The race is successive halving (Jamieson and Talwalkar, 2016). Each rung triples what its entrants
have had, and their learning rates anneal to its end, so each is judged as if it had finished. With
no time limit the clock counts steps, weighed by a fixed cost for each entrant, so no machine
changes the result.
"""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from rlapps.envs.state import State, nested, part
from rlapps.errors import DivergedError, UserError
from rlapps.plugin.descriptors import Agent
from rlapps.policy import sealed
from rlapps.training.imitation import demonstrations
from rlapps.training.origins import Origin
from rlapps.training.plan import Plan
from rlapps.training.runner import (
    CHECKPOINT_FORMAT,
    VALIDATIONS,
    Point,
    Runner,
    Standing,
    merit,
    next_mark,
)
from rlapps.training.setup import Setup

_GROWTH = 3
_SHARE_OF_A_RUNG = 0.25  # Of the whole budget. It decides how many go on.
_VALIDATION_SHARE = 0.12
_SAME_VALIDATIONS = 3
_LEAST_GAIN = 0.25  # In standard errors of a validation.


class Heat(BaseModel):
    """How far a race has come. Entrants go by their places in the plan."""

    rung: int = 0
    start: float = 0.0  # What each entrant had had when the rung began,
    end: float = 0.0  # and what it will have had, or inf if that is all there is.
    alive: list[int] = []
    waiting: list[int] = []  # Those of them that have not finished the rung.
    out: dict[int, str] = {}  # Why each other one left.
    record: tuple[float, float] | None = None  # The best merit before the rung.
    stale: int = 0  # Rungs in a row that did not improve on it.
    solved: bool = False
    deferred: int = 0  # The first rung in which an entrant with a handicap reached the threshold.
    ending: str = ""
    seconds: float = 0.0  # Of the time limit, up to the checkpoint.

    model_config = {"ser_json_inf_nan": "strings"}


class Race:
    def __init__(self, setup: Setup, plan: Plan, origin: Origin | None, began: float) -> None:
        self.setup, self.plan, self._origin, self._began = setup, plan, origin, began
        self._plans = plan.entrants() or [plan]
        self.runners: dict[int, Runner] = {}
        self._open, self.heat = ExitStack(), Heat()
        self._lessons = cache(partial(demonstrations, setup, plan.imitate, plan.recipe.seed))
        self.heat.alive = list(range(len(self._plans)))
        self.closing_seconds = 0.0  # What is left to do at the end, beside the policy's own test.
        self._enter(0)  # A mistake in the request shows here, before there is a run.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def _enter(self, place: int) -> Runner:
        if place not in self.runners:
            runner = Runner(self.setup, self._plans[place], self._origin, self._lessons)
            self.runners[place] = self._open.enter_context(runner)
        return self.runners[place]

    # What a run asks of it.

    @property
    def leader(self) -> Runner:
        return self.runners[self.place_of_leader]

    @property
    def place_of_leader(self) -> int:
        return next(iter(self._ranked(self.heat.alive)), 0)

    @property
    def agent(self) -> Agent:
        return self.leader.agent

    @property
    def standing(self) -> Standing:
        return self.leader.standing

    @property
    def best_file(self) -> bytes:
        return self.leader.best_file

    @property
    def finished(self) -> bool:
        return bool(self.heat.ending)

    @property
    def settled(self) -> bool:
        return len(self.heat.alive) == 1

    @property
    def steps(self) -> int:
        return sum(runner.standing.steps for runner in self.runners.values())

    @property
    def share_done(self) -> float:
        used = self._elapsed if self.plan.seconds else self._spent
        return min(used / (self.plan.seconds or self.plan.recipe.steps), 1.0)

    @property
    def seconds_left(self) -> float:
        return self._elapsed * (1 / max(self.share_done, 1e-9) - 1)

    def curves(self) -> list[tuple[str, Runner]]:
        labels = [candidate.label for candidate in self.plan.candidates] or [self.plan.recipe.agent]
        return [(labels[place], runner) for place, runner in self.runners.items()]

    def as_it_went(self) -> Plan:
        return self.leader.plan.as_it_went(self.standing.schedule)

    def outcome(self) -> dict[str, Any]:
        """Why it ended, and how each entrant did, as JSON."""
        entrants = []
        for place, candidate in enumerate(self.plan.candidates):
            standing = self.runners[place].standing if place in self.runners else Standing()
            facts = candidate.model_dump(include={"label", "agent"}) | {"steps": standing.steps}
            best = standing.best and standing.best.metrics["validation"]
            entrants.append(
                facts | {"validation": best, "outcome": self.heat.out.get(place, "chosen")}
            )
        return {"ended": self.heat.ending, "entrants": entrants}

    def finish(self, why: str = "it was asked to stop") -> None:
        self._keep([self.place_of_leader], "the run ended first")
        self.heat.ending = why
        self.leader.finish()

    def slices(self) -> Iterator[None]:
        heat = self.heat
        while not heat.ending:
            if heat.waiting:
                yield from self._turn(heat.waiting[0])
            else:
                self._next_rung()
            yield

    # The clock.

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _cost(self, place: int) -> float:
        return self.plan.candidates[place].cost if self.plan.candidates else 1.0

    def _clock(self, place: int) -> float:
        standing = self.runners[place].standing
        return standing.train_seconds if self.plan.seconds else standing.steps * self._cost(place)

    @property
    def _spent(self) -> float:
        return sum(map(self._clock, self.runners))

    @property
    def _left(self) -> float:
        """For training. The last validation and the test come after it."""
        if not self.plan.seconds:
            return self.plan.recipe.steps - self._spent
        tests = (self.plan.test_episodes or self.setup.task.episodes) / self.leader.sample.episodes
        slowest = max(
            self.runners[p].validation_seconds for p in self.runners if p in self.heat.alive
        )
        return self.plan.seconds - self._elapsed - (1 + tests) * slowest - self.closing_seconds

    # One entrant's turn.

    def _turn(self, place: int) -> Iterator[None]:
        heat = self.heat
        try:
            runner = self._enter(place)
        except UserError as error:
            self._drop(place, str(error), error)
            return
        before = runner.standing.best
        try:
            is_last = yield from self._leg(place, runner)
        except DivergedError as error:
            self._drop(place, f"it diverged: {error}", error)
            return
        if is_last or runner.standing.finished:
            heat.waiting.remove(place)
        if runner.standing.best is not before or (is_last and heat.deferred):
            self._check_goals(place, runner)
        if not heat.ending and self._is_stuck_at_its_best(runner.standing):
            self.finish("validation stopped improving")
        out_of_steps = self.steps >= self.plan.recipe.steps
        if not heat.ending and (self._left <= 0 or out_of_steps):
            self.finish("the budget was used")

    def _leg(self, place: int, runner: Runner) -> Generator[None, None, bool]:
        """Train up to a validation. It returns whether that ends the entrant's rung."""
        heat, standing = self.heat, runner.standing
        most = (
            VALIDATIONS if not self.plan.candidates else 6 if self.settled else 1 + (heat.rung > 1)
        )
        if not self.plan.seconds:
            others = self._spent - self._clock(place)
            end = min(heat.end, self.plan.recipe.steps - others) / self._cost(place)
            start, horizon = int(heat.start / self._cost(place)), math.ceil(end)
            mark = next_mark(max(standing.steps - start, 0), max(horizon - start, 1), most) + start
            yield from runner.leg(min(mark, horizon), horizon)
            return standing.steps >= horizon
        clock = self._clock(place)
        left = max(min(heat.end - clock, self._left), 1e-3)
        spacing = max(
            (clock + left - heat.start) / most, runner.validation_seconds / _VALIDATION_SHARE
        )
        legs = max(round(left / spacing), 1)
        if left < heat.end - clock:  # The validations on the way come out of the same time.
            left = max(left - (legs - 1) * runner.validation_seconds, left / 2)
        horizon = runner.plan.recipe.steps
        if runner.speed and runner.agent.open_ended:
            horizon = min(horizon, standing.steps + math.ceil(runner.speed * left))
        mark = next_mark(standing.steps, runner.plan.recipe.steps, VALIDATIONS)
        due = clock + left / legs
        yield from runner.leg(mark, horizon, lambda: min(due - self._clock(place), self._left))
        return legs == 1 and (standing.steps < mark or horizon <= mark)

    def _drop(self, place: int, why: str, error: UserError) -> None:
        if not self._ranked([other for other in self.heat.alive if other != place]) and (
            self.heat.waiting == [place]
        ):
            raise error
        self._keep([other for other in self.heat.alive if other != place], why)

    def _keep(self, places: list[int], why: str) -> None:
        heat = self.heat
        for place in (place for place in heat.alive if place not in places):
            heat.out[place] = why
            if place in self.runners:
                self.runners[place].retire()
        heat.alive, heat.waiting = places, [place for place in heat.waiting if place in places]

    def _check_goals(self, place: int, runner: Runner) -> None:
        plan, threshold = self.plan, self.setup.problem.tested.threshold
        if plan.stop_at is not None and runner.has_reached(plan.stop_at):
            self._keep([place], "another got there first")
            self.finish(f"it reached {plan.stop_at:g}")
        if self.finished or self.heat.solved or not plan.candidates:
            return
        if threshold is None or not runner.has_reached(threshold):
            return
        if plan.candidates[place].handicap and not self.settled:
            # It may only have been lucky, so the others get one more rung.
            self.heat.deferred = self.heat.deferred or self.heat.rung
            if self.heat.deferred == self.heat.rung:
                return
        self._keep([place], "another got there first")
        self.heat.solved = True
        if not plan.seconds and plan.stop_at is None:
            self.finish(f"it reached the environment's threshold of {threshold:g}")

    # From one rung to the next.

    def _merit(self, place: int) -> tuple[float, float]:
        best = self.runners[place].standing.best
        assert best is not None
        within, value = merit(self.setup.task.score, best.metrics)
        handicap = self.plan.candidates[place].handicap if self.plan.candidates else 0.0
        return within, value - handicap * best.error

    def _ranked(self, places: list[int]) -> list[int]:
        """Those that have been validated, best first. A tie goes to the earlier."""
        judged = (p for p in sorted(places) if p in self.runners and self.runners[p].standing.best)
        return sorted(judged, key=self._merit, reverse=True)

    def _may_level_off(self, best: Point) -> bool:
        """Not while it is no better than chance or than its start, or short of a known goal."""
        heat, plan = self.heat, self.plan
        within, value = merit(self.setup.task.score, best.metrics)
        unsolved = self.setup.problem.tested.threshold is not None and not heat.solved
        if plan.stop_at is not None or unsolved or within < 0 or not plan.candidates:
            return False
        start = self.leader.standing.curve[0]
        if not start.steps:  # Improving on a teacher takes far longer than catching up with one.
            return value > merit(self.setup.task.score, start.metrics)[1] + best.error
        return heat.solved or plan.chance_level is None or value > plan.chance_level

    def _has_levelled_off(self, best: Point, budget: float) -> bool:
        heat, now = self.heat, merit(self.setup.task.score, best.metrics)
        before = heat.record and (heat.record[0], heat.record[1] + _LEAST_GAIN * best.error)
        heat.stale, heat.record = 0 if not before or now > before else heat.stale + 1, now
        patience = 1 if heat.solved or heat.end * _GROWTH**2 > budget else 2
        return heat.stale >= patience and self._may_level_off(best)

    def _is_stuck_at_its_best(self, standing: Standing) -> bool:
        """Within a rung, a gain may wait on the learning rate. But this one no longer changes."""
        best, latest = standing.best, standing.curve[-_SAME_VALIDATIONS:]
        if not (best and self.settled and self.plan.chance_level is not None):
            return False
        same = sum(point.metrics["validation"] == best.metrics["validation"] for point in latest)
        return same == _SAME_VALIDATIONS and self._may_level_off(best)

    def _next_rung(self) -> None:
        heat, budget = self.heat, self._spent + self._left
        if not heat.rung:
            end = max(budget, 1e-3)
            while self.plan.candidates and end / _GROWTH >= self.plan.first_rung:
                end /= _GROWTH
        else:
            assert self.standing.best is not None
            if heat.end == math.inf:
                return self.finish("the budget was used")
            if self._has_levelled_off(self.standing.best, budget):
                return self.finish("validation stopped improving")
            end = heat.end * _GROWTH
        count = max(int(_SHARE_OF_A_RUNG * budget / end), 1)
        ranked = self._ranked(heat.alive) if heat.rung else heat.alive
        # The likeliest entrant may be a slow starter, so it stays for all but the last rung.
        stays = [0] * (0 in ranked[count:] and end * math.sqrt(_GROWTH) <= budget)
        kept = ranked[: max(count - len(stays), 1)] + stays
        self._keep(sorted(kept), "it fell behind" if heat.rung else "the budget is too small")
        heat.waiting = [
            p for p in heat.alive if p not in self.runners or not self.runners[p].standing.finished
        ]
        if not heat.waiting:
            return self.finish("it had nothing left to learn")
        heat.rung, heat.start = heat.rung + 1, heat.end
        heat.end = math.inf if end * math.sqrt(_GROWTH) > budget else end
        return None

    def save(self, path: Path) -> None:
        self.heat.seconds, tensors = self._elapsed, State()
        for place in (place for place in self.heat.alive if place in self.runners):
            tensors |= nested(str(place), self.runners[place].state())
        standings = {str(place): r.standing.model_dump() for place, r in self.runners.items()}
        header = {"heat": self.heat.model_dump_json(), "standings": standings}
        sealed.write(path, {"format": CHECKPOINT_FORMAT, **header}, tensors)

    def restore(self, path: Path) -> None:
        header, tensors = sealed.read_intact(path, "checkpoint", CHECKPOINT_FORMAT)
        self.heat = Heat.model_validate_json(header["heat"])
        self._began = time.monotonic() - self.heat.seconds
        for key, standing in header["standings"].items():
            runner = self._enter(int(key))
            if int(key) in self.heat.alive:
                runner.load(standing, part(key, tensors))
            else:
                runner.standing = Standing.model_validate(standing)
                runner.retire()


Course = Runner | Race


def course_of(
    setup: Setup, plan: Plan, origin: Origin | None, began: float | None = None
) -> Course:
    """`began` is when the time limit started to run, by `time.monotonic`."""
    if plan.seconds or plan.candidates:
        return Race(setup, plan, origin, time.monotonic() if began is None else began)
    return Runner(setup, plan, origin)
