"""What `train`, `resume`, `evaluate` and `estimate` return."""

from dataclasses import dataclass, field
from typing import Any

from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import Evaluation
from rlapps.stats.intervals import Estimate


@dataclass(frozen=True, repr=False)
class Result:
    policy: str  # A reference for `load_policy`.
    agent: str
    evaluation: Evaluation
    earlier_uses: int = 0  # Of the same held-out episodes or data, by recorded evaluations.
    robustness: list[dict[str, Any]] = field(default_factory=list)

    @property
    def task(self) -> str:
        return self.evaluation.task.id

    @property
    def score(self) -> Estimate:
        return self.evaluation.measured.score

    @property
    def metrics(self) -> dict[str, float]:
        return self.evaluation.measured.metrics

    @property
    def baselines(self) -> dict[str, Estimate]:
        return {name: rival.score for name, rival in self.evaluation.rivals.items()}

    def as_json(self) -> dict[str, Any]:
        ours = {"policy": self.policy, "agent": self.agent}
        return (
            ours
            | self.evaluation.as_json()
            | {"earlier_uses": self.earlier_uses}
            | ({"robustness": self.robustness} if self.robustness else {})
        )

    def __repr__(self) -> str:
        return f"<{self.policy}: {self.evaluation.task.score.name} {self.score.mean:.6g}>"


@dataclass(frozen=True, repr=False, kw_only=True)
class TrainResult(Result):
    run: str
    steps: int
    train_seconds: float
    reports: dict[str, float] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, float]:
        return super().metrics | self.reports

    def as_json(self) -> dict[str, Any]:
        ours = {"steps": self.steps, "train_seconds": self.train_seconds, "metrics": self.metrics}
        return {"run": self.run} | super().as_json() | ours


@dataclass(frozen=True, repr=False)
class EstimateResult:
    policy: str
    evaluation: Evaluation

    @property
    def estimates(self) -> dict[str, Estimate]:
        found = self.evaluation.measured.details["estimates"]
        return {name: Estimate(**value) for name, value in found.items()}

    @property
    def estimator(self) -> str:
        """The estimate that the verdict goes by."""
        return str(self.evaluation.measured.details["estimator"])

    @property
    def effective_sample_size(self) -> float | None:
        return self.evaluation.measured.metrics.get("effective_sample_size")

    @property
    def logged(self) -> Estimate:
        return self.evaluation.rivals["logged"].score

    @property
    def difference(self) -> Estimate:
        assert self.evaluation.lead
        return self.evaluation.lead[1]

    @property
    def doubts(self) -> list[str]:
        unclear = ["the log cannot tell the two apart"] * (self.verdict == "inconclusive")
        return [*self.evaluation.measured.doubts] or unclear

    @property
    def verdict(self) -> str:
        return str(self.evaluation.measured.details["verdict"])

    @property
    def metrics(self) -> dict[str, Estimate]:
        """The other outcomes that were asked for."""
        return dict(self.evaluation.measured.intervals)

    @property
    def broken_limits(self) -> list[str]:
        """A sentence for each limit that is not shown to hold."""
        return limit_faults(self.evaluation.task, self.evaluation.measured)

    def as_json(self) -> dict[str, Any]:
        evaluation = self.evaluation
        return {
            "policy": self.policy,
            **evaluation.measured.details,
            "logged": self.logged._asdict(),
            "difference": self.difference._asdict(),
            "verdict": self.verdict,
            "doubts": self.doubts,
            "metrics": {
                name: value._asdict() | {"logged": evaluation.rivals["logged"].metrics[name]}
                for name, value in self.metrics.items()
            },
            "broken_limits": self.broken_limits,
            "sample": evaluation.task.score.sample,
            "samples": evaluation.count,
            "notes": list(evaluation.notes),
        } | ({"notice": evaluation.task.notice} if evaluation.task.notice else {})

    def __repr__(self) -> str:
        return f"<{self.policy}: {self.evaluation.measured.score.mean:.6g}, {self.verdict}>"
