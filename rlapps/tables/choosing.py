"""--column, --where and --date-order: as flags, as arguments, and as options of every task."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sized
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from rlapps.errors import UserError, shown
from rlapps.tables.source import Choices, DateOrder, choices_of, role_key

F = TypeVar("F", bound=Callable[..., Any])

NAMES = ("columns", "where", "date_order")


def split_pairs(
    bare: str, context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[tuple[str, str]]:
    for pair in given:
        if "=" not in pair and not bare:
            raise click.BadParameter(f"write it as {option.metavar}, not {pair!r}.")
    whole = (pair if "=" in pair else f"{bare}={pair}" for pair in given)
    return [(name.strip(), value) for name, _, value in (pair.partition("=") for pair in whole)]


def _headings(bare: str, *arguments: Any) -> dict[str, str]:
    return {role.lower(): heading for role, heading in split_pairs(bare, *arguments)}


def _values(*arguments: Any) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for name, value in split_pairs("", *arguments):
        wanted.setdefault(name, []).append(value)
    return wanted


def table_options(main_role: str = "") -> Callable[[F], F]:
    """The flags of a command that reads tables. It gets `columns`, `where` and `date_order`.

    `--column NAME` alone names the `main_role`, if there is one.
    """
    flags = (
        click.option(
            "--date-order",
            type=click.Choice(get_args(DateOrder)),
            help="How to read 01/02/2024, where no date in the file settles it.",
        ),
        click.option(
            "--where",
            multiple=True,
            metavar="COLUMN=VALUE",
            callback=_values,
            help="Read only the rows that have this. Repeat it for more columns or values.",
        ),
        click.option(
            "--column",
            "columns",
            multiple=True,
            metavar="ROLE=NAME",
            callback=partial(_headings, main_role),
            help="The heading of a column that is not recognised. With no NAME, there is none.",
        ),
    )
    return lambda command: reduce(lambda so_far, flag: flag(so_far), flags, command)


def with_table_options(
    options: Mapping[str, Any] | None,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    date_order: DateOrder | None = None,
) -> dict[str, Any]:
    """A task's options, with those that have arguments of their own on top."""
    return on_top(options or {}, dict(zip(NAMES, (columns, where, date_order), strict=True)), True)


def on_top(
    options: Mapping[str, Any], newer: Mapping[str, Any], if_given: bool = False
) -> dict[str, Any]:
    """Naming one column leaves the others that were named."""
    merged = {**options, **{name: v for name, v in newer.items() if v or not if_given}}
    for name in NAMES[:2]:
        if isinstance(options.get(name), Mapping) and isinstance(newer.get(name), Mapping):
            merged[name] = {**options[name], **newer[name]}
    return merged


def _mapping(name: str, value: Any) -> Mapping[str, Any]:
    if isinstance(value, str) and "=" in value:
        return dict([value.split("=", 1)])
    if value and not isinstance(value, Mapping):
        example = '{"hub": "HB_NORTH"}' if name == "where" else '{"time": "Zeitpunkt"}'
        raise UserError(f"{name} cannot be {shown(value)}. Give a mapping, such as {example}.")
    return value or {}


def split_options(
    options: Mapping[str, Any], declared: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A task's own options, and those about its tables, as they are stored.

    `ROLE_column=NAME` is the spelling of `--column ROLE=NAME` as an option. Stored runs of
    tutoring have `dates` for `date_order`.
    """
    own = {k: v for k, v in options.items() if k in declared or not _is_about_tables(k)}
    given = {k: v for k, v in options.items() if k not in own or k == "date_order"}
    named = {k.removesuffix("_column"): v for k, v in given.items() if "_column" in k and v}
    named |= _mapping("columns", given.get("columns"))
    where = {
        str(name): value if isinstance(value, list | tuple | set) else [value]
        for name, value in _mapping("where", given.get("where")).items()
    }
    about = {
        "columns": {role_key(str(role)): _names(name) for role, name in named.items()},
        "where": {k: [*filter(None, (str(v).strip() for v in vs))] for k, vs in where.items()},
        "date_order": given.get("date_order") or given.get("dates"),
    }
    return own, {name: value for name, value in about.items() if value}


def _names(given: Any) -> str:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given or "")


def flags_for(path: Path, columns: Mapping[str, str]) -> str:
    """To copy into a shell: --data and the choices made so far, with these `columns` on top."""
    choices = choices_of(path)
    # A copy of a query or a frame does not last, and its address is never shown.
    flags = [("--data", "DATA" if getattr(path, "lease", None) else str(path))]
    flags += [("--column", f"{k}={v}") for k, v in {**choices.columns, **columns}.items()]
    flags += [("--where", f"{k}={v}") for k, values in choices.where.items() for v in values]
    flags += [("--date-order", choices.date_order)] if choices.date_order else []
    return " ".join(map(shlex.join, flags))


def _is_about_tables(name: str) -> bool:
    return name in (*NAMES, "dates") or name.endswith("_column")


def choices_from(
    about: Mapping[str, Any], paths: Sized, earlier: Mapping[str, Any] | None = None
) -> Choices:
    """`earlier` are the options that a policy was trained with. Its data may have differed."""
    now, then = split_options(about, ())[1], split_options(earlier or {}, ())[1]
    remembered = frozenset(
        (option, name)
        for option in NAMES[:2]
        for name, value in now.get(option, {}).items()
        if then.get(option, {}).get(name) == value
    )
    return Choices(**now, remembered=remembered, several_files=len(paths) > 1)
