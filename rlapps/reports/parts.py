"""A report has one part for each test that its subjects were put to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rlapps.evaluation.across_seeds import Scored
from rlapps.plugin.descriptors import Task
from rlapps.reports import methods
from rlapps.reports.charts import Chart, Curves, Scale, learning_chart
from rlapps.reports.commands import Command, commands_for
from rlapps.reports.methods import EpisodeRow, Improvement, Method
from rlapps.reports.subjects import Subject
from rlapps.reports.verdicts import LimitRow, Verdict, limits_of, verdict_on


class Row(NamedTuple):
    label: str
    about: str
    scored: Scored
    ours: bool


@dataclass
class Part:
    subjects: list[Subject]  # Those with a score come first.
    apart: str = ""  # Why it is not compared with the first part.

    @property
    def lead(self) -> Subject:
        return self.subjects[0]

    @property
    def task(self) -> Task:
        return self.lead.task

    @cached_property
    def methods(self) -> list[Method]:
        return methods.methods_of(self.subjects)

    @cached_property
    def own(self) -> Method | None:
        """The lead's method."""
        return next((m for m in self.methods if any(s is self.lead for s in m.members)), None)

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.subjects, self.own, self.methods)

    @cached_property
    def rows(self) -> list[Row]:
        rows, summaries = [], {baseline.id: baseline.summary for baseline in self.task.baselines}
        for each in self.subjects:
            facts = [f"{each.recipe.agent}, seed {each.recipe.seed}"] if each.recipe else []
            about = ", ".join([*facts, *(f"@{alias}" for alias in each.aliases)])
            rows += [Row(each.label, about, each.scores.policy, True)] if each.scores else []
        baselines = self.lead.scores.baselines if self.lead.scores else {}
        return rows + [Row(k, summaries.get(k, ""), v, False) for k, v in baselines.items()]

    @cached_property
    def scale(self) -> Scale:
        return Scale.around(value for row in self.rows for value in row.scored.score)

    @property
    def limits(self) -> list[LimitRow]:
        return [row for subject in self.subjects for row in limits_of(subject)]

    @property
    def seeded(self) -> list[Method]:
        return [method for method in self.methods if len(method.tests) > 1]

    @cached_property
    def seeds_scale(self) -> Scale:
        ends = [end for method in self.seeded for end in method.interquartile_mean]
        return Scale.around([*ends, *(test.score.mean for m in self.seeded for test in m.tests)])

    @cached_property
    def improvements(self) -> list[Improvement]:
        if not (self.own and self.lead.scores):
            return []
        higher = self.task.score.higher_is_better
        return methods.improvements_over_seeds(self.own, self.methods, self.lead.scores, higher)

    @cached_property
    def episodes(self) -> list[EpisodeRow]:
        if self.own and len(self.own.tests) > 1:
            return []
        return methods.over_episodes(self.subjects, self.task.score.higher_is_better)

    def colour_of(self, method: Method) -> int:
        """A sweep's winner has one colour on both sets of seeds."""
        index = self.methods.index(method) - method.repeated
        return sum(not earlier.repeated for earlier in self.methods[:index]) % 7

    @cached_property
    def charts(self) -> list[Chart]:
        by_unit: dict[str, list[Curves]] = {}
        for method in self.methods:
            if not method.repeated:
                curves = Curves(method.label, self.colour_of(method), method.curves)
                by_unit.setdefault(method.unit, []).append(curves)
        levels = {row.label: row.scored.score.mean for row in self.rows if not row.ours}
        charts = (learning_chart(unit, curves, levels) for unit, curves in by_unit.items())
        return [chart for chart in charts if chart]

    @property
    def commands(self) -> list[Command]:
        return [command for subject in self.subjects for command in commands_for(subject)]

    def as_json(self) -> dict[str, Any]:
        return {
            "task": self.task.id,
            "verdict": self.verdict.headline,
            "points": self.verdict.points,
            "cautions": self.verdict.cautions,
            "scores": {row.label: row.scored.score._asdict() for row in self.rows},
            "interquartile_means": {m.label: m.interquartile_mean._asdict() for m in self.seeded},
            "probabilities_of_improvement": [
                {"of": row.ours, "over": row.theirs, **row.estimate._asdict()}
                for row in self.improvements
            ],
            "commands": [" ".join(command.pieces) for command in self.commands],
        }


def _differences(subject: Subject, lead: Subject) -> list[str]:
    found = [name for name, value in subject.test.items() if lead.test[name] != value]
    if not found and subject.scores and lead.scores:
        counts = [each.result["episodes"] for each in (subject, lead)]
        found += ["number of test samples"] * (counts[0] != counts[1])
    return found[:1] if "task" in found else found


def parts_of(subjects: Sequence[Subject]) -> list[Part]:
    """A run that is named twice, or that won a sweep which is named too, counts once."""
    parts: list[Part] = []
    seen = {subject.run: subject for subject in subjects[::-1]}
    seen |= {subject.run: subject for subject in subjects if subject.standings}
    unique = {id(its := seen[each.run] if each.run else each): its for each in subjects}
    for subject in unique.values():
        if part := next((p for p in parts if not _differences(subject, p.lead)), None):
            part.subjects = sorted([*part.subjects, subject], key=lambda each: not each.scores)
        else:
            apart = " and ".join(_differences(subject, parts[0].lead)) if parts else ""
            parts.append(Part([subject], apart))
    return parts
