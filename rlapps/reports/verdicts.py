"""What a report says first, in plain words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from rlapps.evaluation import across_seeds
from rlapps.evaluation.across_seeds import verdict_of
from rlapps.evaluation.gate import LEAST_EPISODES
from rlapps.evaluation.scenarios import ONE_SCENARIO
from rlapps.output import interval, number
from rlapps.reports.methods import Method, rivals_of
from rlapps.reports.subjects import Subject, estimate_of
from rlapps.stats.intervals import exactly
from rlapps.sweeps.results import Comparison
from rlapps.training.plan import promised_limits

Tone = Literal["good", "bad", "unsure"]

_HEADLINES: dict[str, tuple[Tone, str]] = {
    "better": ("good", "is better than"),
    "worse": ("bad", "is worse than"),
    "equal": ("unsure", "scores the same as"),
    "unclear": ("unsure", "is not clearly different from"),
    "inconclusive": ("unsure", "cannot be judged against"),
}


class Verdict(NamedTuple):
    tone: Tone
    headline: str
    points: list[str]
    cautions: list[str]


class LimitRow(NamedTuple):
    policy: str
    metric: str
    rule: str
    value: float | None
    kept: bool


def limits_of(subject: Subject) -> list[LimitRow]:
    if not subject.scores:
        return []
    task, ours, rows = subject.task, subject.scores.policy, []
    for limit in dict.fromkeys((*task.limits, *promised_limits(subject.recipe))):
        value = ({task.score.name: ours.score.mean} | ours.metrics).get(limit.metric)
        bounds = (("at least", limit.at_least), ("at most", limit.at_most))
        rule = " and ".join(f"{word} {end:g}" for word, end in bounds if math.isfinite(end))
        kept = value is not None and not limit.excess(value)
        rows.append(LimitRow(subject.label, limit.metric, rule, value, kept))
    return rows


def _scores_in_words(lead: Subject) -> Iterator[str]:
    assert lead.scores
    score, ours, result = lead.task.score, lead.scores.policy.score, lead.result
    unit = f" {score.unit}" * bool(score.unit)
    sentence = f"Its {score.name.replace('_', ' ')} is {number(ours.mean)}{unit}"
    if gap := result["difference"]:
        theirs = lead.scores.baselines[gap["baseline"]].score.mean
        sentence += f", against {number(theirs)}{unit} for {gap['baseline']}"
    yield f"{sentence}. {'Higher' if score.higher_is_better else 'Lower'} is better."
    if result["exact"]:
        yield "These scores are exact on the task's model, and only as true as that model."
    elif result.get("one_scenario"):
        yield ONE_SCENARIO
    elif gap:
        yield (
            f"The difference is {number(estimate_of(gap).mean)}{unit} (95% interval "
            f"{interval(gap['low'], gap['high'])}), over {result['episodes']:,} held-out "
            f"{score.sample}s."
        )


def _as_shown(lead: Subject, compared: Comparison) -> Comparison:
    if lead.result.get("one_scenario"):
        return replace(compared, difference=exactly(compared.difference.mean))
    return compared


def _comparisons(lead: Subject, ours: Method | None, methods: Sequence[Method]) -> Iterator[str]:
    assert lead.scores
    score, standings, others = lead.task.score, lead.standings, list(methods)
    if standings and standings.winner:
        winner = standings.winner
        if standings.against_baseline:
            seeds = f"{len(winner.tests)} fresh seed{'s' * (len(winner.tests) != 1)}"
            yield f"Over {seeds}, {winner.label} is {standings.against_baseline}."
        if standings.against_runner_up:
            won = f"It won on validation{standings.grounds}."
            yield f"{won} On the test it is {standings.against_runner_up}."
        others = [method for method in methods if method.members]  # Those from outside the sweep.
    elif ours and len(ours.tests) > 1:
        for name, rival in list(lead.scores.baselines.items())[:1]:
            compared = Comparison.of(score, ours.tests, name, [rival], len(ours.tests))
            yield f"Over {len(ours.tests)} seeds, {ours.agent} is {_as_shown(lead, compared)}."
    for other in rivals_of(ours, others) if ours else ():
        assert ours
        # A side with one seed goes by its policy's name, so this claims nothing of its agent.
        compared = Comparison.of(score, ours.tests, other.label, other.tests, seeds=2)
        yield f"{ours.label} is {_as_shown(lead, compared)}."


def _better_baselines(lead: Subject) -> Iterator[str]:
    """Beside the main one, those that could be used instead."""
    assert lead.scores
    usable = {b.id: b.servable for b in lead.task.baselines if b.policy or not b.servable}
    for name, rival in list(lead.scores.baselines.items())[1:]:
        compared = Comparison.of(lead.task.score, [lead.scores.policy], name, [rival], seeds=2)
        if name in usable and compared.verdict == "worse":
            compared = _as_shown(lead, compared)
            way = f" To serve that, train with --agent {name}." * usable[name]
            yield f"{lead.label} is {compared}.{way}"


def _cautions(lead: Subject, subjects: Sequence[Subject]) -> Iterator[str]:
    for subject in subjects:
        if subject.state and subject is not lead:
            yield f"{subject.label} {subject.state}, so it has no test score here."
        for row in limits_of(subject):
            if not row.kept:
                value = "was not measured" if row.value is None else f"is {number(row.value)}"
                yield f"The {row.metric} of {row.policy} {value}, and must be {row.rule}."
        for doubt in subject.scores.policy.doubts if subject.scores else ():
            yield f"The score of {subject.label} is in doubt: {doubt}."
        yield from subject.cautions
        winner = subject.standings and subject.standings.winner
        if winner and winner.failed:
            yield f"{winner.failed} of the winner's fresh seeds failed, and are not in its figures."
        if winner and winner.beyond_limits:
            yield f"{winner.beyond_limits} of the winner's fresh seeds broke a limit on validation."
    if lead.result.get("one_scenario"):
        return
    count, sample = lead.result.get("episodes"), lead.task.score.sample
    if count and count < LEAST_EPISODES:
        yield f"With only {count} held-out {sample}(s), the intervals may be too narrow."
    if lead.result.get("data") and (uses := lead.result.get("earlier_uses")):
        yield (
            f"The same held-out data had been used by {uses} earlier evaluation(s). Choosing among "
            "policies on it flatters the winner."
        )


def verdict_on(
    subjects: Sequence[Subject], ours: Method | None, methods: Sequence[Method]
) -> Verdict:
    """On the first subject, whose method is `ours`."""
    lead = subjects[0]
    cautions = list(_cautions(lead, subjects))
    if not lead.scores:
        missing = (
            "So it has no registered policy and no test score, and cannot be set beside the "
            "baselines or held to the limits."
        )
        shown = "Validation scores below were used to make choices, and are no evidence of success."
        return Verdict(
            "unsure", f"No verdict: {lead.label} {lead.state}.", [missing, shown], cautions
        )
    tone: Tone = "unsure"
    headline = f"{lead.label} has no baseline to be compared with"
    if gap := lead.result["difference"]:
        estimate, alone = estimate_of(gap), bool(lead.result.get("one_scenario"))
        rival = lead.scores.baselines[gap["baseline"]]
        if alone:  # Which is ahead there, allowing for their own random choices.
            estimate = across_seeds.gap([lead.scores.policy], [rival])
        found: str = verdict_of(estimate, lead.task.score.higher_is_better)
        tone, words = _HEADLINES[
            "inconclusive" if lead.scores.policy.doubts or rival.doubts else found
        ]
        headline = f"{lead.label} {words} {gap['baseline']}" + " on one scenario" * alone
        cautions += [f"The score of {gap['baseline']} is in doubt: {why}." for why in rival.doubts]
    cautions += _better_baselines(lead)
    if broken := sum(not row.kept for row in limits_of(lead)):
        limits = "a limit" if broken == 1 else f"{broken} limits"
        headline += f", {'but' if tone == 'good' else 'and'} breaks {limits}"
        tone = "bad"
    points = [*_scores_in_words(lead), *_comparisons(lead, ours, methods)]
    return Verdict(tone, f"{headline}.", points, cautions)
