"""What `train`, `resume` and `evaluate` return."""

from dataclasses import dataclass, field
from typing import Any

from rlapps.evaluation.intervals import Estimate
from rlapps.evaluation.scores import Evaluation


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
