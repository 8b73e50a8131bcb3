"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def _value(text: str) -> Any:
    """JSON where it is JSON, a list where it has commas, and otherwise text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for spelling in (text, f"[{text.strip('()')}]"):
        try:
            return json.loads(spelling) if text else text
        except ValueError:
            continue
    return text


def _pairs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"write it as NAME=VALUE, not {pair!r}.")
    split = (pair.partition("=") for pair in given)
    return {name.strip().replace("-", "_"): _value(value) for name, _, value in split}


def pairs_option(flag: str, name: str, help: str) -> Callable[[F], F]:
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=help)


def data_option(help: str = "A data file for the task. May be repeated.") -> Callable[[F], F]:
    return click.option("--data", multiple=True, metavar="FILE", help=help)


def task_options(command: F) -> F:
    return data_option()(pairs_option("--option", "options", "An option of the task.")(command))


def scoring_options(command: F) -> F:
    task = click.option("--task", help="Score on this task; by default the one it was trained on.")
    episodes = click.option(
        "--episodes", type=click.IntRange(1), help="Episodes to play, unless the score is exact."
    )
    return task(episodes(task_options(command)))
