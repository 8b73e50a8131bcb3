"""Which of a trial's columns plays which role, and from which stage on each is known."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from rlapps.api import Column, Settings, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import (
    FLAGS,
    MISSING,
    Layout,
    NoColumnError,
    Table,
    flags_for,
    has_word,
    layout_of,
    words,
)

MOST_STAGES, MOST_COLUMNS, MOST_ROWS = 10, 100, 500_000
ABSENT = (*(word for word in MISSING if word not in ("none", "nil")), ".")

_BEFORE = tuple(f"before_{stage}" for stage in range(1, MOST_STAGES + 1))
_TREATMENT = r"(a|arm|trt|tx|treatment|action)( ?\d+)?"
_ID = r"(participant|patient|subj(ect)?|person)( ?(id|number|no))?|((record|study|p|pt) ?|usubj)?id"
_AT_ENTRY = r"base ?line\w*|entry|screening|age|sex|gender|race|ethnicity"

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda v: v.strip("[]").split(",") if isinstance(v, str) else v),
]


class Headings(Settings):
    id: str = Field("", description="The same as --column id=NAME")
    stage: str = Field("", description="The same as --column stage=NAME")
    treatment: Names = Field((), description="The same as --column treatment=NAME,...")
    outcome: str = Field("", description="The same as --column outcome=NAME")
    ignore: Names = Field((), description="The same as --column ignore=NAME,...")


class Roles(NamedTuple):
    """Keys of a table. There is a `stage` only with a row for each participant and stage."""

    id: str
    stage: str
    treatments: list[str]
    probs: list[str]
    covariates: list[str]


def name_for(heading: str) -> str:
    """What a plan calls a column. It has a variable `stage` of its own."""
    name = "_".join(re.findall(r"[^\W_]+", re.sub(r"\(.*\)|\[.*\]", "", heading.casefold())))
    return "recorded_stage" if name == "stage" else name


def _columns(named: Headings) -> list[Column]:
    """The first is the outcome, and the last takes all the rest."""
    several = partial(Column, many=True, required=False)
    only_if_named = partial(several, unless=r"\w+")
    return [
        Column(
            "outcome",
            "number",
            ("y",),
            heading=named.outcome,
            missing=ABSENT,
            marks="|".join(word for word in FLAGS if word.isalpha() and word != "x"),
            fits=bool,
        ),
        Column("treatment", patterns=(_TREATMENT,), heading=",".join(named.treatment), many=True),
        only_if_named("ignore", heading=",".join(named.ignore)),
        several("id", patterns=(_ID,), heading=named.id),
        several(
            "stage", "auto", patterns=("stage|visit|period",), heading=named.stage, missing=ABSENT
        ),
        several(
            "propensity",
            "number",
            patterns=(r"(propensity|probability)( ?\d+)?",),
            missing=ABSENT,
            fits=bool,
        ),
        *(only_if_named(role, "auto", missing=ABSENT) for role in _BEFORE),
        several("covariate", "auto", patterns=(".+",), missing=ABSENT),
    ]


def _in_turn(layout: Layout, role: str, named: bool = False) -> list[int]:
    """Places by stage: as they were named, or by the numbers in their headings."""
    places = layout.groups.get(role, [])
    if named or role in layout.named:
        return places
    return sorted(
        places, key=lambda i: int("".join(re.findall(r"\d", words(layout.headings[i]))) or 0)
    )


def _is_in_order(treatments: list[int], others: list[int]) -> bool:
    """Whether the columns could be in order of time, with something between each two treatments."""
    stages = {*np.searchsorted(treatments, others).tolist()}
    return treatments == sorted(treatments) and stages >= {*range(1, len(treatments))}


def _how_to_say(path: Path, layout: Layout, treatments: list[int], outcome: int) -> str:
    """A command that is safe as it stands: it uses only what is plainly known at entry."""

    def names(places: list[int]) -> str:
        return ",".join(layout.headings[i].replace(",", " ") for i in places)

    others = [i for i in layout.groups.get("covariate", []) if i != outcome]
    entry = [i for i in others if has_word(layout.headings[i], _AT_ENTRY)]
    entry = [i for i in entry if not has_word(layout.headings[i], r"change|from|\w*[1-9]\w*")]
    flags = {"treatment": names(treatments), "outcome": layout.headings[outcome]}
    flags |= dict.fromkeys(_BEFORE[: len(treatments)], "") | {_BEFORE[0]: names(entry)}
    told = (
        "Its columns are not in order of time, so say what was known before each treatment:\n"
        f"  rlapps train therapy/regime {flags_for(path, flags)}"
    )
    if rest := [i for i in others if i not in entry]:
        told += (
            f"\nThat leaves out {names(rest).replace(',', ', ')}. Add each, with commas between, "
            "to the first stage at which it was known before the treatment was chosen."
        )
    return told


def _layout(path: Path, columns: list[Column]) -> Layout:
    """Where only the outcome is lacking from a trial, the refusal has all that will be needed."""
    try:
        return layout_of(path, columns)
    except UserError as error:
        refusal = error
    with suppress(UserError):
        layout = layout_of(path, [replace(columns[0], required=False), *columns[1:]])
        treatments, others = _in_turn(layout, "treatment"), layout.groups.get("covariate", [])
        if len(treatments) > 1 and others and not layout.named & {*_BEFORE}:
            last = layout.headings[others[-1]]
            way = f"Run:\n  rlapps train therapy/regime {flags_for(path, {'outcome': last})}"
            if not _is_in_order(treatments, others[:-1]):
                way = _how_to_say(path, layout, treatments, others[-1])
            refusal = NoColumnError(
                f"{path} has no column for the outcome, which may be {shown(last)}. {way}\n"
                "If a lower outcome is better, add --option lower_is_better=true."
            )
            refusal.found = len(treatments)
    raise refusal


def read_roles(path: Path, named: Headings) -> tuple[Table, Roles]:
    columns = _columns(named)
    layout = _layout(path, columns)
    is_told = bool(layout.named & {*_BEFORE})
    unused = ("ignore", "covariate") if is_told else ("ignore",)
    if (
        len({i for r, found in layout.groups.items() if r not in unused for i in found})
        >= MOST_COLUMNS
    ):
        raise UserError(
            f"{path} has over {MOST_COLUMNS} columns. Leave some out with "
            "--column ignore=FIRST..LAST."
        )
    table = read_table(path, columns[:-1] if is_told else columns, most_rows=MOST_ROWS)
    groups = table.groups
    treatments, probs = (
        [groups[role][layout.groups[role].index(i)] for i in _in_turn(layout, role, bool(option))]
        for role, option in (("treatment", named.treatment), ("propensity", ()))
    )
    (id, *more_ids), stages = groups.get("id", [""]), groups.get("stage", [])
    # Beside several treatments, or in words, a stage can only be a disease's.
    stage = stages[0] if len(treatments) == 1 and stages and not is_told else ""
    if stage and stage not in table.numbers and (named.stage or "stage" in layout.named):
        table.refuse(~table.texts[stage].empty, "the stages must be numbers.", stage)
    stage = stage if stage in table.numbers else ""
    if stage and not id:
        raise UserError(
            f"{path} has stages in {shown(table.heading(stage))}, but no column for the "
            "participant. Give --column id=NAME or, if they are a disease's, --column stage="
        )
    rest = [*more_ids, *(key for key in stages if key != stage), *groups.get("covariate", [])]
    told = [key for role in _BEFORE for key in groups.get(role, [])]
    covariates = told if is_told else sorted(rest, key=table.place)
    places: dict[str, int] = {}
    for key in covariates:
        if places.setdefault(name_for(table.heading(key)), table.place(key)) != table.place(key):
            raise UserError(
                f"In {path}, two columns would both be called {name_for(table.heading(key))}. "
                "Rename one, or leave it out with --column ignore=NAME."
            )
    return table, Roles(id, stage, treatments, probs, covariates)


def _as_told(table: Table, roles: Roles) -> dict[str, int]:
    known = {table.place(key): stage for stage, key in enumerate(roles.treatments, 2)}
    known[table.place("outcome")] = MOST_STAGES + 2
    stages: dict[str, int] = {}
    for stage, role in enumerate(_BEFORE, 1):
        for key in table.groups.get(role, []):
            place, heading = table.place(key), table.heading(key)
            if stage > len(roles.treatments) or known.get(place, 0) > stage:
                given = ", ".join(map(table.heading, roles.treatments))
                raise UserError(
                    f"In {table.path}, {shown(heading)} cannot be known before stage {stage}, as "
                    f"the treatments are {given} and the outcome is {table.heading('outcome')}. "
                    f"Correct --column {role}, or name them with --column treatment=A,B."
                )
            if place not in known:
                if "treatment" not in table.layout.named and re.fullmatch(
                    _TREATMENT, words(heading)
                ):
                    raise UserError(
                        f"In {table.path}, {shown(heading)} looks like a treatment. Name all of "
                        "those with --column treatment=A,B."
                    )
                known[place] = stages[key] = stage
    return stages


def known_from(table: Table, roles: Roles) -> dict[str, int]:
    """With one row for each participant, the first stage that may use each column.

    That is as the user said, or else the stage of the first treatment to its right.
    """
    places = [*map(table.place, roles.treatments)]
    if table.layout.named & {*_BEFORE}:
        stages = _as_told(table, roles)
        taken = {*places, table.place("outcome"), *map(table.place, stages)}
        taken |= {i for r in ("id", "propensity", "ignore") for i in table.layout.groups.get(r, [])}
        unused = [h for i, h in enumerate(table.layout.headings) if h and i not in taken]
        why = "no --column before_N names them"
    elif _is_in_order(places, others := [*map(table.place, roles.covariates)]):
        found = zip(roles.covariates, np.searchsorted(places, others).tolist(), strict=True)
        stages = {key: earlier + 1 for key, earlier in found if earlier < len(places)}
        unused = [table.heading(key) for key in roles.covariates if key not in stages]
        why = "they come after the last treatment, and no --column before_N names them"
    else:
        way = _how_to_say(table.path, table.layout, places, table.place("outcome"))
        raise UserError(f"{table.path} has one row for each participant. {way}")
    for key, stage in stages.items():
        table.describe(key, table.unit(key), _BEFORE[stage - 1])
    for key in {*roles.covariates} - stages.keys():
        if table.place(key) not in (*places, *map(table.place, stages)):
            table.discard(key)
    for stage, key in enumerate(roles.treatments, 1):
        new = ", ".join(table.heading(each) for each in stages if stages[each] == stage)
        table.notes.append(f"Newly known before {table.heading(key)}: {new or 'nothing'}.")
    if unused:
        table.notes.append(f"Not used, as {why}: {', '.join(unused)}.")
    return stages
