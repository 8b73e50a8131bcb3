"""The terms of a plan's linear models, and the situations in which each treatment is an option.

A policy's file holds its Design as JSON.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import Booleans, Floats, Integers, Settings, UserError
from rlapps.api.errors import shown
from rlapps.api.logs import Features, category_code
from rlapps_therapy.regime.trial import Measured

OTHER = "(other)"  # The level of all who have a rare one.


class Variable(Settings):
    name: str
    stage: int
    levels: tuple[str, ...] = ()  # None for a number.
    mean: float = 0.0
    bounds: tuple[float, float] = (0.0, 0.0)
    optional: bool = False  # It was sometimes missing, so a plan knows what to do then.


class Situation(Settings):
    """The participants at a stage whose flags have these values, and what they may be given."""

    stage: int
    flags: tuple[tuple[int, bool], ...]  # A term's number, and its value.
    treatments: tuple[int, ...]


class Term(NamedTuple):
    variable: Variable
    level: str | None  # None for the number less its mean, and "" for being missing.

    def words(self, holds: bool = True) -> str:
        name, mean, levels = self.variable.name, self.variable.mean, self.variable.levels
        if self.level is None:
            return f"({name} {'+' if mean < 0 else '-'} {abs(mean):g})"
        if not holds and self.level and len(levels) == 2 and not self.variable.optional:
            return f"{name} is {levels[self.level == levels[0]]}"
        return f"{name} is {'not ' * (not holds)}{self.level or 'missing'}"


class Design(Settings):
    stages: Annotated[int, Field(ge=1, le=10_000)]
    treatments: tuple[str, ...]
    variables: tuple[Variable, ...]
    situations: tuple[Situation, ...] = ()

    @cached_property
    def terms(self) -> list[Term]:
        """They follow a constant, so they count from 1. A variable's reference level comes last."""
        return [
            Term(variable, level)
            for variable in self.variables
            for level in (*[""] * variable.optional, *(variable.levels[::-1] or [None]))
        ]

    @cached_property
    def space(self) -> Features:
        known = {"stage": tuple(map(str, range(1, self.stages + 1)))}
        known |= {variable.name: variable.levels for variable in self.variables if variable.levels}
        names = ("stage", *(variable.name for variable in self.variables))
        return Features(names=names, categories=tuple(known), known=known)

    @property
    def example(self) -> tuple[float, ...]:
        usual = (category_code(v.levels[0]) if v.levels else v.mean for v in self.variables)
        return (category_code(1), *usual)

    def rows(self, history: Mapping[str, Measured], stage: int, count: int) -> Floats:
        """Observations in flat form, with nothing that comes after the stage."""
        columns = [np.full(count, category_code(stage))]
        for variable in self.variables:
            if variable.stage > stage:
                columns.append(np.full(count, 0.0 if variable.levels else np.nan))
                continue
            measured = history.get(variable.name)
            if (
                measured is None
                or measured.stage != variable.stage
                or (measured.is_text and not variable.levels)
            ):
                kind = "a category" if variable.levels else "a number"
                raise UserError(
                    f"The plan needs {variable.name}, {kind} known before stage {variable.stage}."
                )
            values = measured.values
            if variable.levels:
                spellings = {level.casefold(): level for level in variable.levels}
                distinct, places = np.unique(values, return_inverse=True)
                texts = [v if measured.is_text else f"{v:g}" for v in distinct.tolist()]
                rest = spellings.get(OTHER)
                codes = [category_code(spellings.get(t.casefold(), rest or t)) for t in texts]
                values = np.array(codes)[places] * measured.known
            columns.append(values)
        return np.column_stack(columns)

    def stages_of(self, rows: Floats) -> Integers:
        matches = rows[:, :1] == [category_code(t) for t in range(1, self.stages + 1)]
        if not matches.any(axis=1).all():
            raise UserError(f"observation.stage must be a whole number from 1 to {self.stages}.")
        result: Integers = matches.argmax(axis=1) + 1
        return result

    def expanded(self, rows: Floats) -> Floats:
        """A constant, then the terms. A missing number stands at its mean, beside its own flag."""
        stages, columns = self.stages_of(rows), [np.ones(len(rows))]
        for variable, values in zip(self.variables, rows.T[1:], strict=True):
            due, (low, high) = stages >= variable.stage, variable.bounds
            if variable.levels:
                absent = values == 0
                own = [values == category_code(x) for x in variable.levels[::-1]]
                wrong = ~absent & ~np.any(own, axis=0)
            else:
                absent, own = np.isnan(values), [np.nan_to_num(values - variable.mean)]
                wrong = (values < low) | (values > high)
            if (due & (wrong | (absent & (not variable.optional)))).any():
                wanted = f"a number from {low:g} to {high:g}"
                if variable.levels:
                    wanted = f"one of {', '.join(map(shown, variable.levels))}"
                raise UserError(
                    f"From stage {variable.stage} on, {variable.name} must be {wanted}."
                )
            columns += [due * column for column in (*[absent] * variable.optional, *own)]
        return np.column_stack(columns)


def members(situation: Situation, terms: Floats) -> Booleans:
    """Of participants who are at its stage."""
    inside = np.ones(len(terms), bool)
    for term, value in situation.flags:
        inside &= terms[:, term] == value
    return inside


class Rule:
    """The operation: each treatment's gain over its situation's first; -inf if it is no option.

    `weights` is by situation, term and treatment. `bounds` is for the words alone.
    """

    def __init__(
        self, design: Mapping[str, object], weights: Floats, bounds: Floats | None = None
    ) -> None:
        self.design, self.weights = Design.model_validate(design), weights

    def __call__(self, rows: Floats) -> Floats:
        design, batch = self.design, np.atleast_2d(rows)
        terms, stages = design.expanded(batch), design.stages_of(batch)
        scores = np.full((len(batch), len(design.treatments)), -np.inf)
        for situation, weights in zip(design.situations, self.weights, strict=True):
            inside = (stages == situation.stage) & members(situation, terms)
            options = list(situation.treatments)
            scores[np.ix_(inside, options)] = terms[inside] @ weights[:, options]
        return scores.reshape(*rows.shape[:-1], -1)
