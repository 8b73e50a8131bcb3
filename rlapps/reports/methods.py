"""Ways to train, each with its seeds, and the statistics that several seeds allow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rlapps.evaluation import across_seeds
from rlapps.evaluation.across_seeds import Scored, Scores
from rlapps.plugin.host import host
from rlapps.reports.subjects import Curve, Subject
from rlapps.stats.intervals import Estimate
from rlapps.sweeps.records import finished
from rlapps.sweeps.results import Contender


@dataclass(eq=False)
class Method:
    label: str
    agent: str
    tests: list[Scored] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    members: list[Subject] = field(default_factory=list)
    repeated: bool = False  # A sweep's winner as it was compared. It is also here on fresh seeds.

    @property
    def unit(self) -> str:
        return host().agents[self.agent].step_unit if self.agent in host().agents else "steps"

    @cached_property
    def mean(self) -> Estimate:
        return across_seeds.gap(self.tests)

    @cached_property
    def interquartile_mean(self) -> Estimate:
        return across_seeds.interquartile_mean(self.tests)


class Improvement(NamedTuple):
    ours: str
    theirs: str
    estimate: Estimate


def _of_contender(label: str, contender: Contender) -> Method:
    curves = [
        [(point.steps, point.metrics["validation"]) for point in outcome.standing.curve]
        for _, outcome in finished(contender.trials)
    ]
    return Method(label, contender.agent, contender.tests, curves)


def _of_sweep(subject: Subject, prefix: str) -> list[Method]:
    assert subject.standings
    methods = [_of_contender(prefix + c.label, c) for c in subject.standings.contenders]
    if winner := subject.standings.winner:
        for first in methods[:1]:
            first.repeated = True
        methods.insert(0, _of_contender(f"{prefix}{winner.label}, fresh seeds", winner))
        methods[0].members.append(subject)
    return [method for method in methods if method.tests]


def _same_but_for_seed(first: Subject, second: Subject) -> bool:
    if not (first.plan and second.plan and first.scores and second.scores) or first.standings:
        return False
    parts = {"agent", "settings", "steps", "origin", "transfer"}
    ours, theirs = (plan.recipe.model_dump(include=parts) for plan in (first.plan, second.plan))
    return ours == theirs


def methods_of(subjects: Sequence[Subject]) -> list[Method]:
    methods: list[Method] = []
    several = sum(bool(subject.standings) for subject in subjects) > 1
    for subject in subjects:
        if subject.standings:
            methods += _of_sweep(subject, f"{subject.sweep[:8]}: " * several)
            continue
        alike = (m for m in methods if m.members and _same_but_for_seed(m.members[0], subject))
        if not (method := next(alike, None)):
            methods.append(
                method := Method(subject.label, subject.recipe.agent if subject.recipe else "")
            )
        seeds = [member.recipe.seed for member in method.members if member.recipe]
        if subject.recipe and subject.recipe.seed in seeds:
            continue  # The same seed again is no more evidence.
        method.members.append(subject)
        method.curves.append(subject.curve)
        method.tests += [subject.scores.policy] if subject.scores else []
    for method in methods:
        if len(method.members) > 1:
            method.label = f"{method.agent} (as in {method.members[0].label})"
    return methods


def rivals_of(lead: Method, methods: Sequence[Method]) -> list[Method]:
    return [m for m in methods if m.tests and m is not lead and not m.repeated]


def improvements_over_seeds(
    lead: Method, methods: Sequence[Method], scores: Scores, higher_is_better: bool
) -> list[Improvement]:
    """The lead against the others and every baseline, and the others against the main one."""
    others, baselines = rivals_of(lead, methods), [(k, [v]) for k, v in scores.baselines.items()]
    pairs = [(lead, rival) for rival in (*baselines, *((m.label, m.tests) for m in others))]
    pairs += [(method, rival) for method in others for rival in baselines[:1]]
    prob = across_seeds.probability_of_improvement
    return [
        Improvement(method.label, name, prob(method.tests, theirs, higher_is_better))
        for method, (name, theirs) in pairs
        if len(method.tests) > 1 or len(theirs) > 1
    ]


class EpisodeRow(NamedTuple):
    label: str
    interquartile_mean: Estimate
    beaten: Estimate | None  # How often the lead does better.


def over_episodes(subjects: Sequence[Subject], higher_is_better: bool) -> list[EpisodeRow]:
    """What one policy's own episodes show, where each sample is an episode that was played."""
    lead, scores = subjects[0], subjects[0].scores
    if not (scores and scores.played and len(scores.policy.samples) > 1):
        return []
    if lead.result.get("one_scenario"):
        return []
    ours, middle = scores.policy, across_seeds.episode_interquartile_mean
    others = [(other.label, other.scores.policy) for other in subjects[1:] if other.scores]
    return [EpisodeRow(lead.label, middle(ours), None)] + [
        EpisodeRow(name, middle(its), across_seeds.episode_improvement(ours, its, higher_is_better))
        for name, its in (*others, *scores.baselines.items())
        if len(its.samples) == len(ours.samples)
    ]
