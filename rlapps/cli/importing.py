import sys
from contextlib import redirect_stdout
from typing import Any

import click

from rlapps.cli.arguments import simulator_options, task_options
from rlapps.errors import printable
from rlapps.output import json_option, print_json, program


@click.command()
@click.argument("file")
@click.option("--task", required=True, help="The task that it was trained for.")
@click.option("--name", help="The name to register; by default from the task's id.")
@click.option(
    "--normaliser",
    "--normalizer",
    metavar="FILE|none",
    help="What VecNormalize saved, or its mean and var in .npz or .json.",
)
@click.option("--frame-stack", type=int, metavar="N", help="The frames of its VecFrameStack.")
@click.option(
    "--output",
    metavar="logits|values|actions|unit",
    help="What a module or a graph gives; unit is -1 to 1 over the action's range.",
)
@task_options
@simulator_options
@json_option
def command(file: str, as_json: bool, **choices: Any) -> None:
    """Score a model that was trained elsewhere, and register it.

    FILE is a Stable-Baselines3 zip, an ONNX file, or FILE.py:NAME for a Stable-Baselines3 model, a
    torch module, or a function that loads one. Nothing is unpickled.
    """
    from rlapps.cli.scores import print_scores
    from rlapps.importing.registering import import_policy

    with redirect_stdout(sys.stderr):
        result = import_policy(file, **choices)
    if as_json:
        print_json(result.as_json())
        return
    click.echo(printable(f"Imported {result.model}, and registered {result.policy}."))
    if result.checked_steps:
        click.echo(f"It acts as the original does on all {result.checked_steps:,} steps checked.")
    for note in result.notes:
        click.echo(note)
    print_scores(result)
    click.echo(f"\nNext: {program()} serve {result.policy}")
