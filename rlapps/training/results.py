"""What `train`, `resume`, `evaluate` and `estimate` return."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlapps.evaluation.across_seeds import verdict_of
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import Evaluation, paired_difference
from rlapps.output import interval, number
from rlapps.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd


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

    @property
    def verdict(self) -> str:
        """Beside the main baseline: better, worse, equal, unclear or inconclusive."""
        measured, rival = (
            self.evaluation.measured,
            next(iter(self.evaluation.rivals.values()), None),
        )
        if rival is None or measured.doubts or rival.doubts:
            return "inconclusive"
        higher = self.evaluation.task.score.higher_is_better
        return verdict_of(paired_difference(measured, rival), higher)

    @property
    def broken_limits(self) -> list[str]:
        return limit_faults(self.evaluation.task, self.evaluation.measured)

    def _remarks(self) -> list[str]:
        lead, broken = (
            self.evaluation.lead,
            [f"Not fit to promote: {f}." for f in self.broken_limits],
        )
        verdict = [f"Beside {lead[0]}: {self.verdict}, by {number(lead[1].mean)}."] if lead else []
        return [*verdict, *broken, *self.evaluation.notes, self.evaluation.task.notice]

    def _repr_html_(self) -> str:
        task = self.evaluation.task
        rows = [["", task.score.heading, "95% interval", *task.compared]]
        for name, each in [
            (self.policy, self.evaluation.measured),
            *self.evaluation.rivals.items(),
        ]:
            values = (number(each.metrics[k]) if k in each.metrics else "" for k in task.compared)
            rows.append([name, number(each.score.mean), interval(*each.score[1:]), *values])
        table = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
        )
        remarks = "".join(f"<p>{escape(line)}</p>" for line in self._remarks() if line)
        title = escape(f"{self.policy}: {self.agent or 'a policy'} on {task.id}")
        return f"<div><b>{title}</b><table>{table}</table>{remarks}</div>"

    def as_json(self) -> dict[str, Any]:
        ours: dict[str, Any] = {"policy": self.policy, "agent": self.agent, "verdict": self.verdict}
        ours |= {"broken_limits": self.broken_limits}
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
    points: list[dict[str, float]] = field(
        default_factory=list
    )  # Each validation's steps and metrics.
    advice: list[str] = field(default_factory=list)
    config: Path | None = None  # A file for `rlapps train --config`, which gives the same policy.
    race: dict[str, Any] = field(default_factory=dict)  # Why it ended, and how its entrants did.

    @property
    def curves(self) -> "pd.DataFrame":
        """A row for each validation."""
        import pandas as pd

        return pd.DataFrame(self.points)

    def _remarks(self) -> list[str]:
        return [*super()._remarks(), *self.advice]

    def _repr_html_(self) -> str:
        from rlapps.evaluation.plots import curve_as_html

        picture = curve_as_html(self.points, self.evaluation, self.agent) if self.points else ""
        return super()._repr_html_() + picture

    @property
    def metrics(self) -> dict[str, float]:
        return super().metrics | self.reports

    def as_json(self) -> dict[str, Any]:
        ours = {"steps": self.steps, "train_seconds": self.train_seconds, "metrics": self.metrics}
        said = {"suggestions": self.advice, "config": str(self.config or ""), "race": self.race}
        return {"run": self.run} | super().as_json() | ours | {k: v for k, v in said.items() if v}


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
