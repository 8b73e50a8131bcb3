from typing import Any

import click

from rlapps.cli.arguments import log_options, option_flags
from rlapps.errors import printable
from rlapps.output import interval, json_option, number, print_json, print_table

_METHODS = {
    "ips": ("inverse propensity scoring", "per-decision importance sampling"),
    "snips": ("its self-normalised form", "its weighted form"),
    "dm": ("the direct method", "fitted Q evaluation"),
    "dr": ("doubly robust", "weighted doubly robust"),
    "logged": ("what was really earned",) * 2,
}


@click.command()
@click.argument("policy")
@log_options(required=True)
@option_flags
@json_option
def command(policy: str, as_json: bool, **choices: Any) -> None:
    """Estimate from a log what POLICY would have earned. POLICY may be `uniform`.

    Rows that the policy learned from are left out.
    """
    from rlapps.training.estimating import estimate

    result = estimate(policy, **choices)
    if as_json:
        print_json(result.as_json())
        return
    evaluation, best = result.evaluation, result.estimator
    score, size = evaluation.task.score, result.effective_sample_size
    click.echo(printable(f"{result.policy} on {evaluation.count:,} logged {score.sample}s\n"))
    print_table(
        ["", score.name, "95% interval", ""],
        [
            [
                name,
                value.mean,
                interval(value.low, value.high),
                _METHODS[name][score.sample == "episode"],
            ]
            for name, value in (result.estimates | {"logged": result.logged}).items()
        ],
        indent="  ",
    )
    gap = result.difference
    bounds = f"{number(gap.mean)} ({interval(gap.low, gap.high)})"
    click.echo(
        f"\nBy {best}, the difference from the log is {bounds}."
        + ("" if size is None else f" The effective sample size is {size:,.0f}.")
    )
    why = f", since {'; and '.join(result.doubts)}" if result.doubts else " than the logged policy"
    click.echo(f"Verdict: {result.verdict}{why}.")
    for name, value in result.metrics.items():
        logged = evaluation.rivals["logged"].metrics[name]
        bounds = f"{number(value.mean)} ({interval(value.low, value.high)})"
        click.echo(printable(f"{name} would be {bounds}, against {number(logged)} in the log."))
    for fault in result.broken_limits:
        click.echo(printable(f"Not fit to promote: {fault}."))
    for line in filter(None, (*evaluation.notes, evaluation.task.notice)):
        click.echo(printable(line))
