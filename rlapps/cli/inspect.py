from typing import Any

import click

from rlapps.cli.arguments import option_flags
from rlapps.output import json_option, print_bold, print_json, print_table


def _duration(seconds: float) -> str:
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size and (seconds % size == 0 or seconds >= 3 * size):
            count = round(seconds / size, 1)
            return f"{count:g} {unit}{'s' * (count != 1)}"
    return f"{seconds:g} s"


def _print_time(time: dict[str, Any]) -> None:
    step = f", every {_duration(time['step_seconds'])}" if time["step_seconds"] else ""
    count, gaps = time["gap_count"], time["gaps"]
    ending = f"{count:,} gap(s){', the longest' * (count > len(gaps))}:" if count else "no gaps."
    click.echo(f"\nIts times run from {time['first']} to {time['last']}{step}, with {ending}")
    for gap in gaps:
        click.echo(f"  {gap['after']} to {gap['until']}, {_duration(gap['seconds'])}")


def _print_file(file: dict[str, Any], task: str | None) -> None:
    print_bold(file["path"] + (f", as {task} reads it" if task else ""))
    left = "; ".join(f"{count:,} {why}" for why, count in file["left_out"].items())
    click.echo(f"{file['rows']:,} rows read. Left out: {left or 'none'}.\n")
    unused = "not used" if task else ""
    rows = [[c["heading"], c["role"] or unused, c["kind"], c["unit"]] for c in file["columns"]]
    print_table(["column", "role" * bool(task), "kind", "unit"], rows, indent="  ")
    if file["time"]:
        _print_time(file["time"])
    click.echo("".join(f"{note}\n" for note in file["notes"]))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--task", help="Read them as this task would. By default, try every task.")
@option_flags
@json_option
def command(
    files: tuple[str, ...], task: str | None, options: dict[str, Any], as_json: bool
) -> None:
    """Show what is understood of data files, or which tasks they could serve. It trains nothing.

    FILE is anything that --data takes.
    """
    from rlapps.training.inspecting import inspect

    result = inspect(files, task, options=options)
    if as_json:
        print_json(result.as_json())
        return
    for file in result.files:
        _print_file(file, result.task)
    click.echo("".join(f"{note}\n" for note in result.notes), nl=bool(result.notes))
    if task is None:
        for refusal in dict.fromkeys(result.refusals.values()):
            names = ", ".join(name for name, its in result.refusals.items() if its == refusal)
            click.echo(f"Not as it stands for {names}: {refusal}\n")
        able = ", ".join(result.tasks)
        click.echo(f"It could serve: {able}." if able else "No task can read it as it stands.")
        if not able and not result.refusals:
            click.echo("Add --task TASK to see what that task needs, and --column to name it.")
    else:
        click.echo(f"{task} can read it.")
