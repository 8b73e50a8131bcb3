"""A policy beside its baselines, in words and in a table."""

from collections.abc import Mapping
from typing import Any

import click

from rlapps.errors import printable
from rlapps.evaluation.across_seeds import verdict_of
from rlapps.evaluation.scores import Evaluation, paired_difference
from rlapps.output import interval, number, print_bold, print_table
from rlapps.training.results import Result


def print_scores(result: Result) -> None:
    evaluation = result.evaluation
    score, compared = evaluation.task.score, evaluation.task.compared
    front = evaluation.measured.front
    if evaluation.measured.steerable and score.measure != "hypervolume":
        compared = (*compared, "hypervolume")
    rows = [(result.policy, evaluation.measured), *evaluation.rivals.items()]
    # A rival with a belief is simulated, even where the policy is scored exactly.
    sampled = [name for name, m in rows if m.score.low < m.score.high]
    spread = "95% interval" if sampled or not evaluation.exact else ""
    spread *= not evaluation.one_scenario
    click.echo()
    print_table(
        ["", score.heading, spread, *compared],
        [
            [name, m.score.mean, spread and interval(m.score.low, m.score.high)]
            + [m.metrics.get(metric) for metric in compared]
            for name, m in rows
        ],
        indent="  ",
    )
    click.echo()
    if front and front.steerable:
        points = [[str(place), *point] for place, point in enumerate(front.points.tolist())]
        print_table(["point", *front.objectives], points, indent="  ")
        click.echo()
    how = f"on {evaluation.count or 0:,} held-out {score.sample}s, the same for all"
    if evaluation.one_scenario:
        how = "on one scenario, the same for all"
    elif evaluation.exact:
        but = f", but {', '.join(sampled)} on {evaluation.sample.episodes:,} {score.sample}s"
        how = f"exactly, on the task's model{but if sampled else ''}"
    click.echo(f"Scored {how}.")
    if doubts := evaluation.measured.doubts:
        click.echo(f"Inconclusive: {'; '.join(doubts)}.")
    elif lead := evaluation.lead:
        name = lead[0]
        gap = paired_difference(evaluation.measured, evaluation.rivals[name])
        verdict = verdict_of(gap, score.higher_is_better)
        bounds = spread and f" (difference {interval(gap.low, gap.high)})"
        if word := {"better": "Better", "worse": "WORSE"}.get(verdict):
            click.echo(f"{word} than {name} by {number(abs(gap.mean))}{bounds}.")
        elif verdict == "equal":
            click.echo(f"Equal to {name}.")
        else:
            click.echo(f"No clear difference from {name}{bounds}.")
        _print_winners(evaluation)
    others = [f"{k} {number(value)}" for k, value in result.metrics.items() if k not in compared]
    for line in filter(None, (", ".join(others), *evaluation.notes)):
        click.echo(printable(line))
    if evaluation.task.notice:
        print_bold(evaluation.task.notice)


def _print_winners(evaluation: Evaluation) -> None:
    """The other baselines that could be used instead, and are clearly better."""
    usable = {b.id: b.servable for b in evaluation.task.baselines if b.policy}
    for name, rival in list(evaluation.rivals.items())[1:]:
        if name in usable and not rival.doubts:
            gap = paired_difference(evaluation.measured, rival)
            if verdict_of(gap, evaluation.task.score.higher_is_better) == "worse":
                way = f" To serve it: --agent {name}" * usable[name]
                click.echo(f"{name} wins, by {number(abs(gap.mean))}.{way}")


def print_robustness(result: Result) -> None:
    if result.robustness:
        click.echo("\nAs the task gets harder, one option at a time:\n")
        rows = [
            [
                f"{row['option']}={row['value']:g}",
                row["score"]["mean"],
                interval(row["score"]["low"], row["score"]["high"]),
                *(rival["mean"] for rival in row["baselines"].values()),
            ]
            for row in result.robustness
        ]
        header = ["", result.evaluation.task.score.heading, "95% interval"]
        print_table(header + list(result.robustness[0]["baselines"]), rows, indent="  ")


def evidence_in_words(evidence: Mapping[str, Any] | None) -> str:
    """A promotion's evidence on one line."""
    if not evidence:
        return ""
    parts = []
    if "score" in evidence:
        parts.append(f"{evidence['score']['name']} {number(evidence['score']['mean'])}")
    if gap := evidence.get("difference"):
        rival = evidence["baselines"][gap["baseline"]]["mean"]
        count = f"{evidence['episodes']} {evidence.get('sample', 'episode')}s"
        how = f"difference {interval(gap['low'], gap['high'])}"
        if evidence.get("one_scenario"):
            how = "single returns, on one scenario"
        elif not evidence["exact"]:
            how += f" over {count}"
        elif gap["low"] == gap["high"]:  # Or else the rival was simulated.
            how = "exact"
        parts[0] += f" against {number(rival)} for {gap['baseline']} ({how})"
    if evidence.get("earlier_uses") and not evidence.get("one_scenario"):
        parts.append(f"held-out data used {evidence['earlier_uses']} time(s) before")
    return "; ".join(parts + evidence["faults"])
