"""A trial laid out for regression, and the Design that its own data call for."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Floats, Integers, UserError
from rlapps.api.logs import is_personal_heading
from rlapps_therapy.regime.design import OTHER, Design, Situation, Variable
from rlapps_therapy.regime.trial import Measured, Trial, is_treatment
from rlapps_therapy.splits import LEAST_SHARING

LEAST_IN_ARM = 10  # With fewer outcomes in a situation, a treatment is not an option there.
MOST_TERMS, MOST_TREATMENTS = 200, 30
# A treatment is withheld by design where nobody got it, though chance would give it to so many.
_EXPECTED = 8


class Visit(NamedTuple):
    """One stage, for every participant."""

    present: Booleans
    rows: Floats  # The observations of those who are present.
    terms: Floats
    given: Integers
    propensities: Floats


class Study(NamedTuple):
    design: Design
    visits: list[Visit]
    outcomes: Floats

    def informative(self, stage: int) -> Booleans:
        """Those at a stage of whom more is known afterwards."""
        later = np.any([visit.present for visit in self.visits[stage:]], axis=0)
        result: Booleans = self.visits[stage - 1].present & (later | ~np.isnan(self.outcomes))
        return result


def _common(values: NDArray[np.str_]) -> list[str]:
    levels, counts = np.unique(values, return_counts=True)
    return [level for level in levels[counts >= LEAST_SHARING].tolist() if level != OTHER]


def _rounded_up(bound: float) -> float:
    """To one digit, or the bounds would give away the lowest and the highest value."""
    if bound <= 0:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(bound))
    return float(f"{math.ceil(bound / unit) * unit:.1g}")


def withheld(trial: Trial) -> list[str]:
    """The variables that a plan may not use, because its file would then identify someone."""

    def identifies(name: str, measured: Measured) -> bool:
        values = measured.values[measured.known]
        distinct = np.unique(values).tolist()
        if len(values) < LEAST_SHARING or (is_personal_heading(name) and len(distinct) > 2):
            return True
        return measured.is_text and (not _common(values) or any("@" in v for v in distinct))

    return [n for n, m in trial.covariates.items() if m.known.any() and identifies(n, m)]


def _variable(name: str, measured: Measured, present: Booleans) -> Variable:
    values = measured.values[measured.known]
    distinct, optional = np.unique(values).tolist(), bool((present & ~measured.known).any())
    about = {"name": name, "stage": measured.stage, "optional": optional}
    if measured.is_text and not is_treatment(name):
        distinct = _common(values) + [OTHER] * (len(_common(values)) < len(distinct))
    if measured.is_text or (len(distinct) <= 2 and set(distinct) <= {-1, 0, 1, 2}):
        return Variable(
            **about, levels=tuple(v if measured.is_text else f"{v:g}" for v in distinct)
        )
    reach = 2 * (distinct[-1] - distinct[0]) or abs(distinct[0])
    bounds = -_rounded_up(reach - distinct[0]), _rounded_up(distinct[-1] + reach)
    return Variable(**about, mean=float(f"{values.mean():.4g}"), bounds=bounds)


def design_for(trial: Trial) -> Design:
    """With no situations yet."""
    unused = withheld(trial)
    variables = [
        _variable(name, measured, trial.treatments[measured.stage - 1] != "")
        for name, measured in trial.history.items()
        if measured.known.any() and name not in unused
    ]
    # A constant says nothing.
    variables = [v for v in variables if len(v.levels) != 1 or v.optional]
    treatments = tuple(t for t in np.unique(trial.treatments).tolist() if t)
    design = Design(stages=len(trial.treatments), treatments=treatments, variables=tuple(variables))
    if len(design.terms) > MOST_TERMS or not 2 <= len(treatments) <= MOST_TREATMENTS:
        raise UserError(
            f"A plan needs 2 to {MOST_TREATMENTS} treatments and at most {MOST_TERMS} terms, and "
            f"this one would have {len(treatments)} and {len(design.terms)}."
        )
    return design


def laid_out(trial: Trial, design: Design) -> Study:
    if len(trial.treatments) != design.stages:
        raise UserError(
            f"The plan has {design.stages} stages, and these records {len(trial.treatments)}."
        )
    visits, history = [], trial.history
    places = {"": -1} | {name.casefold(): i for i, name in enumerate(design.treatments)}
    for stage, given in enumerate(trial.treatments, 1):
        names, codes = np.unique(given, return_inverse=True)
        for name in (name for name in names.tolist() if name.casefold() not in places):
            raise UserError(f"The plan does not know the treatment {name!r}.")
        present = given != ""
        rows = design.rows(history, stage, len(given))[present]
        terms = np.zeros((len(given), 1 + len(design.terms)))
        terms[present] = design.expanded(rows)
        numbers = np.array([places[name.casefold()] for name in names.tolist()])[codes]
        visits.append(Visit(present, rows, terms, numbers, trial.propensities[stage - 1]))
    return Study(design, visits, trial.outcomes)


def _situations(
    study: Study, stage: int, inside: Booleans, flags: tuple[tuple[int, bool], ...]
) -> Iterator[Situation]:
    """Split by whichever flag most clearly rules a treatment out, until none does."""
    visit, size = study.visits[stage - 1], len(study.design.treatments)
    counts, splits = np.bincount(visit.given[inside], minlength=size), [(0.0, 0)]
    for number, term in enumerate(study.design.terms, 1):
        if term.level is not None:
            ones = np.bincount(visit.given[inside], visit.terms[inside, number], size)
            missed = sum(counts[side == 0].sum() * side.sum() for side in (ones, counts - ones))
            splits.append((missed / counts.sum(), -number))
    expected, number = max(splits)
    if expected >= _EXPECTED:
        for value in (False, True):
            side = inside & (visit.terms[:, -number] == value)
            yield from _situations(study, stage, side, (*flags, (-number, value)))
    else:
        options = np.flatnonzero(counts >= min(LEAST_IN_ARM, counts.max()))
        yield Situation(stage=stage, flags=flags, treatments=tuple(options.tolist()))


def with_situations(study: Study, among: Booleans) -> Study:
    situations: list[Situation] = []
    for stage in range(1, study.design.stages + 1):
        if (count := (inside := study.informative(stage) & among).sum()) < 2 * LEAST_IN_ARM:
            raise UserError(
                f"Only {count} participants have both a treatment at stage {stage} and an outcome "
                f"to learn from. It needs {2 * LEAST_IN_ARM}."
            )
        situations += _situations(study, stage, inside, ())
    return study._replace(design=study.design.model_copy(update={"situations": tuple(situations)}))
