"""Showing a run as it trains: a bar on a terminal, and an occasional line in a log."""

import shlex
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import timedelta

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from rlapps.cli.scores import print_scores
from rlapps.cli.standings import print_sweep
from rlapps.errors import printable
from rlapps.output import escape_streams, number, print_json, print_table, program, unescaped
from rlapps.sweeps.results import SweepResult
from rlapps.training.race import Course
from rlapps.training.results import TrainResult
from rlapps.training.runs import Watcher
from rlapps.training.signals import Interrupted

_LOG_SECONDS = 10


class _Display:
    def __init__(self, bar: Progress) -> None:
        self.bar, self.row = bar, bar.add_task("", total=None)
        self.announced, self.next_line = False, 0.0

    def __call__(self, run: str, runner: Course) -> None:
        standing, plan, agent = runner.standing, runner.plan, runner.agent
        budget = plan.schedule[-1][0] if plan.schedule else plan.recipe.steps
        now, status = time.monotonic(), "getting ready (the first run compiles)"
        if not self.announced:
            self.announced = True
            span = f"for up to {budget:,} {agent.step_unit}" if budget > 1 else "as it is"
            span = f"for up to {plan.seconds:g} s" if plan.seconds else span
            origin = f", from {runner.steps:,}" if runner.steps else ""
            click.echo(
                f"Run {run}: {plan.recipe.agent} on {runner.setup.task.id} {span}{origin}.",
                err=True,
            )
            if not self.bar.disable:
                self.bar.start()
                escape_streams()  # The bar has put streams of its own in their place.
        elif runner.finished:
            status = "scoring and registering"
        else:
            status = f"{timedelta(seconds=round(min(runner.seconds_left, 1e10)))} left"
            if agent.improves_steadily or plan.candidates:  # It stops when it converges.
                status = f"at most {status}"
            self.next_line = self.next_line or now + 1  # One slice is too little to judge by.
            if standing.best:
                best = number(standing.best.metrics["validation"])
                status += f", best {runner.setup.task.score.name} {best}"
                status += f" by {agent.id}" * bool(plan.candidates)
            if self.bar.disable and now >= self.next_line:
                self.next_line = now + _LOG_SECONDS
                click.echo(f"{runner.share_done:.0%} done, {status}", err=True)
        done = 1 if runner.finished else runner.share_done
        self.bar.update(self.row, total=1, completed=done, description=printable(status))


def _print_race(result: TrainResult) -> None:
    if result.race:
        click.echo(f"It ended as {result.race['ended']}.")
    if entrants := [each for each in result.race.get("entrants", ()) if each["steps"]]:
        click.echo()
        rows = [[e["label"], f"{e['steps']:,}", e["validation"], e["outcome"]] for e in entrants]
        print_table(["auto tried", "steps", "validation", ""], rows, indent="  ")


def watch_and_report(work: Callable[[Watcher], TrainResult], as_json: bool) -> None:
    console = Console(file=unescaped(sys.stderr), markup=False, emoji=False, highlight=False)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    try:
        try:
            # An environment that prints must not spoil the result on stdout.
            with redirect_stdout(sys.stderr):
                result = work(_Display(bar))
        finally:
            if not bar.disable:
                bar.stop()
    except Interrupted as stop:
        click.echo(str(stop) or "Interrupted.", err=True)
        sys.exit(128 + stop.signal_number)
    if as_json:
        print_json(result.as_json())
        return
    if isinstance(result, SweepResult):
        print_sweep(result)
        return
    click.echo(
        f"Trained {result.agent} in {result.train_seconds:.1f} s, and registered {result.policy}."
    )
    _print_race(result)
    print_scores(result)
    if result.advice:
        click.echo("\nWhat the curves suggest:\n" + "\n".join(f"- {a}" for a in result.advice))
    if result.config:
        click.echo(f"\nTo repeat this run exactly, use --config {shlex.quote(str(result.config))}")
    click.echo(f"\nNext: {program()} serve {result.policy}")
