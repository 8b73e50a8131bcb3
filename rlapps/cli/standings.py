"""A sweep's contenders and its winner, in a table and in words."""

import shlex

import click

from rlapps.cli.scores import print_scores
from rlapps.errors import printable
from rlapps.output import interval, print_table, program
from rlapps.sweeps.results import Contender, SweepResult
from rlapps.training.spelling import spelled


def _row(label: str, contender: Contender) -> list[object]:
    score, count = contender.score, len(contender.tests)
    faults = {"failed": contender.failed, "beyond a limit": contender.beyond_limits}
    return [
        label,
        count,
        contender.validation,
        score and score.mean,
        interval(score.low, score.high) if score and count > 1 else "",
        ", ".join(f"{seeds} {fault}" for fault, seeds in faults.items() if seeds),
    ]


def print_sweep(result: SweepResult) -> None:
    standings, score = result.standings, result.evaluation.task.score
    winner = standings.winner
    assert winner
    click.echo(f"Sweep {result.sweep}: {standings.tally}. Mean {score.heading} over seeds:\n")
    rows = [_row(contender.label, contender) for contender in standings.contenders]
    rows.append(_row(f"{winner.label}, on fresh seeds", winner))
    print_table(["", "seeds", "validation", "test", "95% interval", ""], rows, indent="  ")
    tuned = " ".join(f"{name}={spelled(value)}" for name, value in winner.tuned.items())
    lines = [f"\nThe winner on validation is {winner.label}{standings.grounds}."]
    lines += [f"It has {tuned}."] * bool(tuned)
    if standings.against_runner_up:
        lines.append(f"On the test, it is {standings.against_runner_up}.")
    elif standings.history.plan.trials or standings.contenders:
        lines.append("Nothing else ran to the end, so there is no runner-up.")
    if standings.against_baseline:
        lines.append(f"On fresh seeds, it is {standings.against_baseline}.")
    lines.append(f"\nRegistered {result.policy}: seed {result.seed}, its best on validation.")
    click.echo(printable("\n".join(lines)))
    print_scores(result)
    again = shlex.join(["train", result.task, "--config", str(result.config)])
    click.echo(printable(f"\nTo train it again: {program()} {again}"))
    click.echo(f"Next: {program()} report {result.sweep[:8]} -o report.html")
