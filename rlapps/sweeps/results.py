"""What a sweep has shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from rlapps.evaluation.across_seeds import Scored, Seeds, gap, verdict_of
from rlapps.output import interval, number
from rlapps.plugin.descriptors import Score
from rlapps.stats.intervals import Estimate
from rlapps.sweeps.records import History, Trial, finished
from rlapps.sweeps.stages import at, ranked
from rlapps.training.results import TrainResult


@dataclass(frozen=True)
class Contender:
    """An agent with its settings, over the seeds of one stage."""

    label: str
    agent: str
    tuned: dict[str, Any]
    trials: list[Trial]

    @classmethod
    def of(cls, history: History, trials: list[Trial]) -> Self:
        first = trials[0]
        agent = history.plan.entries[first.entry].plan.recipe.agent
        return cls(first.label(history.plan), agent, first.tuned, trials)

    @property
    def tests(self) -> list[Scored]:
        return [outcome.test for _, outcome in finished(self.trials) if outcome.test]

    @property
    def failed(self) -> int:
        return sum(trial.status == "failed" for trial in self.trials)

    @property
    def score(self) -> Estimate | None:
        """The mean test score. With one seed, its interval says nothing of other seeds."""
        return gap(self.tests) if self.tests else None

    def metrics(self, name: str) -> list[float]:
        """On validation, by seed."""
        return [o.validation[name] for _, o in finished(self.trials) if name in o.validation]

    @property
    def validation(self) -> float | None:
        scores = self.metrics("validation")
        return fmean(scores) if scores else None

    @property
    def beyond_limits(self) -> int:
        """How many of its seeds broke a limit on validation."""
        return sum(excess > 0 for excess in self.metrics("beyond_limits"))

    def tied_with(self, other: Self) -> bool:
        ours, theirs = ([o.validation for _, o in finished(c.trials)] for c in (self, other))
        return ours == theirs

    def as_json(self) -> dict[str, Any]:
        score = self.score
        facts = ("label", "agent", "tuned", "validation", "failed", "beyond_limits")
        return {name: getattr(self, name) for name in facts} | {
            "score": score and score._asdict(),
            "scores": [test.score.mean for test in self.tests],
        }


@dataclass(frozen=True)
class Comparison:
    """One way to train against another, or against a baseline, on the test."""

    rival: str
    difference: Estimate
    verdict: str  # better, worse, equal, unclear, or inconclusive, for the `reason`.
    reason: str = ""

    @classmethod
    def of(cls, score: Score, ours: Seeds, rival: str, theirs: Seeds, seeds: int) -> Self:
        """`seeds` is the fewest that a side which learns has."""
        difference = gap(ours, theirs)
        doubts = [doubt for each in (*ours, *theirs) for doubt in each.doubts]
        doubts += ["one seed cannot show how much training varies"] * (seeds < 2)
        if doubts:
            return cls(rival, difference, "inconclusive", doubts[0])
        return cls(rival, difference, verdict_of(difference, score.higher_is_better))

    def __str__(self) -> str:
        mean, bounds = self.difference.mean, interval(*self.difference[1:])
        low, high = sorted(map(abs, self.difference[1:]))
        by = f"by {number(abs(mean))}" + f" (95% interval {interval(low, high)})" * (
            high - low > 1e-9
        )
        return {
            "better": f"better than {self.rival} {by}",
            "worse": f"worse than {self.rival} {by}",
            "equal": f"equal to {self.rival}",
            "unclear": f"not distinguishable from {self.rival} (difference {bounds})",
        }.get(self.verdict, f"not shown to differ from {self.rival}: {self.reason}")

    def as_json(self) -> dict[str, Any]:
        facts = {"rival": self.rival, "verdict": self.verdict, "reason": self.reason or None}
        return facts | self.difference._asdict()


@dataclass(frozen=True)
class Standings:
    history: History
    contenders: list[Contender]  # As compared, best first.
    winner: Contender | None  # On its fresh seeds.
    against_runner_up: Comparison | None
    against_baseline: Comparison | None
    chosen_by: str

    @classmethod
    def of(cls, score: Score, history: History, baselines: Sequence[tuple[str, Scored]]) -> Self:
        contenders = [Contender.of(history, trials) for trials in ranked(score, history)]
        fresh, second, main = at(history, "final"), None, None
        winner = Contender.of(history, fresh) if fresh else None
        if winner and len(contenders) > 1 and contenders[1].tests:
            ours, theirs = contenders[0].tests, contenders[1].tests
            fewest = min(len(ours), len(theirs))
            second = Comparison.of(score, ours, contenders[1].label, theirs, fewest)
        if winner and winner.tests and baselines:
            name, rival = baselines[0]
            main = Comparison.of(score, winner.tests, name, [rival], len(winner.tests))
        return cls(history, contenders, winner, second, main, score.chosen_by)

    @property
    def grounds(self) -> str:
        """What put the winner ahead of the runner-up, where that was not the score."""
        if len(self.contenders) < 2:
            return ""
        first, second = self.contenders[:2]
        if first.failed < second.failed:
            return ", as fewer of its seeds failed"
        ours, theirs = (fmean(each.metrics("beyond_limits") or [0]) for each in (first, second))
        if ours < theirs:
            return ", as it keeps closer to the limits"
        if first.tied_with(second):
            return ", in a tie, which goes to the first agent and to the defaults"
        ran = [each for each in self.contenders if each.validation is not None]
        if all(each.metrics("merit") for each in ran):
            return ", by the hypervolume of its front"
        if all(each.metrics("weighted_return") for each in ran):
            return ", by its return at the task's weights"
        return f", by its {self.chosen_by}" * bool(self.chosen_by)

    @property
    def tally(self) -> str:
        counts = Counter(trial.status for trial in self.history.trials)
        return ", ".join(f"{count} {status}" for status, count in counts.most_common())

    def trial_rows(self) -> list[dict[str, Any]]:
        rows = []
        for trial in self.history.trials:
            outcome, recipe = trial.outcome, trial.plan(self.history.plan).recipe
            rows.append(
                {"id": trial.run, "trial": trial.number, "stage": trial.stage}
                | {"agent": recipe.agent, "seed": trial.seed, "tuned": trial.tuned}
                | {
                    "status": trial.status,
                    "steps": outcome.standing.steps if outcome else 0,
                    "validation": outcome.validation.get("validation") if outcome else None,
                    "score": outcome.test.score.mean if outcome and outcome.test else None,
                    "worker": outcome and outcome.worker,
                    "cause": (outcome and outcome.cause) or None,
                }
            )
        return rows


@dataclass(frozen=True, repr=False, kw_only=True)
class SweepResult(TrainResult):
    """What `train` gives, for the policy that was registered, and how it was chosen."""

    sweep: str
    config: Path = Path()
    seed: int
    settings: dict[str, Any]
    standings: Standings

    @property
    def trials(self) -> list[dict[str, Any]]:
        return self.standings.trial_rows()

    def as_json(self) -> dict[str, Any]:
        ours = {"config": str(self.config), "seed": self.seed, "settings": self.settings}
        parts = {
            name: (part := getattr(self.standings, name)) and part.as_json()
            for name in ("winner", "against_runner_up", "against_baseline")
        }
        contenders = [contender.as_json() for contender in self.standings.contenders]
        lists = {"contenders": contenders, "trials": self.trials}
        return {"sweep": self.sweep} | super().as_json() | ours | parts | lists
