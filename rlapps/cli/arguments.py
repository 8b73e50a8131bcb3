"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, TypeVar, cast

import click

from rlapps.tables.choosing import NAMES, split_pairs, table_options
from rlapps.training import spelling

F = TypeVar("F", bound=Callable[..., Any])


class Count(click.ParamType[int]):
    name = "N"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            count = float(value)
        except ValueError:
            count = math.nan
        if not count.is_integer():
            self.fail(f"{value!r} is not a whole number. Write it as 200000, 200_000 or 2e5.")
        return int(count)


def _typed(*arguments: Any) -> dict[str, Any]:
    pairs = split_pairs("", *arguments)
    return {name.replace("-", "_"): spelling.value_of(value) for name, value in pairs}


def pairs_option(flag: str, name: str, help: str) -> Callable[[F], F]:
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_typed, help=help)


def data_option(
    help: str = 'A file, FILE.xlsx#Sheet, "DATABASE_URL#TABLE" or log:NAME. May be repeated.',
) -> Callable[[F], F]:
    return click.option("--data", multiple=True, metavar="FILE", help=help)


_ABOUT_A_LOG = (
    click.option(
        "--assume",
        multiple=True,
        metavar="WHAT",
        help="What a log cannot show. Of its choices: randomised, or no-confounding. Of its "
        "episodes: ended. Of its rows: fresh.",
    ),
    click.option("--cap", type=float, help="A larger reward in a log counts as this."),
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="NAME",
        help="A simulator's info key to report, as KEY[:mean|sum|last], or a log's column.",
    ),
    click.option(
        "--limit",
        "limits",
        multiple=True,
        metavar='"NAME<=X"',
        help="A bound, <= or >=, on such a metric's mean.",
    ),
)


def log_options(required: bool) -> Callable[[F], F]:
    help = "Anything that --data takes, DSJSON, or a Minari folder. May be repeated."
    log = click.option("--log", multiple=True, required=required, metavar="FILE", help=help)
    share = click.FloatRange(0, 1, min_open=True)
    discount = click.option(
        "--discount", type=share, default=1.0, help="Of a logged episode's rewards.  [default: 1]"
    )
    return lambda command: log(discount(command))


def option_flags(command: F) -> F:
    """--option, and the flags that are short for options of the tasks that read tables or logs."""

    @wraps(command)
    def merged(options: dict[str, Any], **rest: Any) -> Any:
        said = {name: rest.pop(name) for name in (*NAMES, "assume", "cap", "metrics", "limits")}
        return command(options=spelling.with_shorthands(options, **said), **rest)

    option = pairs_option("--option", "options", "An option of the task.")
    return cast(
        F, reduce(lambda c, flag: flag(c), (*_ABOUT_A_LOG[::-1], table_options(), option), merged)
    )


def task_options(command: F) -> F:
    return data_option()(option_flags(command))


def simulator_options(command: F) -> F:
    """What a user brings beside a simulator. --metric and --limit come with `option_flags`."""

    @wraps(command)
    def merged(options: dict[str, Any], eval_options: dict[str, Any], **rest: Any) -> Any:
        return command(options=spelling.with_shorthands(options, eval_options=eval_options), **rest)

    baseline = click.option(
        "--baseline",
        multiple=True,
        metavar="FILE.py:NAME|POLICY",
        help="Today's practice: a function, a class or a policy. May be repeated.",
    )
    wrapper = click.option(
        "--wrapper",
        "wrappers",
        multiple=True,
        metavar="FILE.py:NAME",
        help="Wraps the environment. May be repeated, innermost first.",
    )
    tested = pairs_option("--eval-option", "eval_options", "An option for validation and test.")
    return cast(F, baseline(wrapper(tested(merged))))


class Seconds(click.ParamType[float]):
    name = "SECONDS"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        found = re.fullmatch(r"(\d+\.?\d*(?:e\d+)?) *(s|m|min|h)?", str(value).strip().lower())
        if not found:
            self.fail(f"{value!r} is not a time. Write it as 90, 90s, 5m or 2h.")
        return float(found[1]) * {"m": 60, "h": 3600}.get((found[2] or "s")[0], 1)


def pace_options(command: F) -> F:
    limit = click.option(
        "--time", "seconds", type=Seconds(), help="A budget for the whole command."
    )
    goal = click.option("--stop-at", type=float, metavar="SCORE", help="End a run that gets there.")
    imitate = click.option(
        "--imitate", is_flag=True, default=None, help="Start from the first baseline."
    )
    return imitate(limit(goal(command)))


def scoring_options(command: F) -> F:
    task = click.option("--task", help="Score on this task; by default the one it was trained on.")
    episodes = click.option(
        "--episodes", type=click.IntRange(1), help="Episodes to play, unless the score is exact."
    )
    return task(episodes(task_options(simulator_options(command))))
