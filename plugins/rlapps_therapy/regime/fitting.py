"""Fitted Q with linear models: regress each stage's outcome on its history, from the last back.

Someone who drops out still counts for every stage before their last, at the value that the model
gives to their history. That is sound if leaving depends only on what was recorded.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import fdtrc

from rlapps.api import Booleans, Floats, Integers
from rlapps_therapy.regime.design import Design, Situation, members
from rlapps_therapy.regime.study import Study
from rlapps_therapy.regime.trial import is_treatment

_PER_WEIGHT = 5  # Participants that it takes to estimate each weight.
_MOST_PRODUCTS = 200
_LEVEL = 0.05  # Of tailoring a small trial's rule by anything, where nothing matters.
_RIDGE = 1e-9  # A resample may lose a rare flag altogether.


def independent(terms: Floats) -> list[int]:
    """The columns that the earlier ones do not determine. The first is the constant."""
    kept, basis = [0], np.zeros(terms.shape[::-1])
    basis[0] = max(len(terms), 1) ** -0.5
    for number, column in enumerate(terms.T[1:], 1):
        rest = column - (basis[: len(kept)] @ column) @ basis[: len(kept)]
        if (length := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(number)
    return kept


def _earlier_effects(design: Design, stage: int, terms: Floats) -> Floats:
    """Each earlier treatment times what it was chosen on.

    Without them, this stage's model would smooth away what the earlier stages must find.
    """
    pairs = [
        (i, j)
        for i, flag in enumerate(design.terms, 1)
        if flag.variable.stage <= stage and is_treatment(flag.variable.name)
        for j, term in enumerate(design.terms, 1)
        if term.variable.stage < flag.variable.stage
    ][-_MOST_PRODUCTS:]
    return terms[:, [i for i, _ in pairs]] * terms[:, [j for _, j in pairs]]


class Regression:
    """One situation's: the outcome on its first treatment, and each other one's gain over that.

    The `tailoring` variables may change a gain. With too few participants for all of them, those
    are `candidates`, of which `select` takes the ones that the data bear out.
    """

    def __init__(
        self, study: Study, situation: Situation, among: Booleans, tailoring: Collection[str]
    ) -> None:
        visit, design = study.visits[situation.stage - 1], study.design
        self.situation, self.shape = situation, (1 + len(design.terms), len(design.treatments))
        self.options = list(situation.treatments)
        self.inside = np.flatnonzero(visit.present & members(situation, visit.terms))
        self.terms = visit.terms[self.inside]
        usable = study.informative(situation.stage) & among & np.isin(visit.given, self.options)
        self.fitted = self.inside[usable := usable[self.inside]]
        terms, given = self.terms[usable], visit.given[self.fitted]
        arms = [terms[given == option] for option in self.options]

        def informs(number: int) -> bool:
            term = design.terms[number - 1]
            rarer = min(min(arm[:, number].sum(), (1 - arm[:, number]).sum()) for arm in arms)
            return term.variable.name in tailoring and (term.level is None or rarer >= _PER_WEIGHT)

        main = independent(terms)
        # The fullest model that there are participants for.
        every = np.hstack([self.terms, _earlier_effects(design, situation.stage, self.terms)])
        models = (independent(every[usable]), main)
        self.full = next((every[:, m] for m in models if len(terms) >= _PER_WEIGHT * len(m)), None)
        self.usable, self.given = usable, given
        self.room, wanted = min(map(len, arms)) // _PER_WEIGHT, [*filter(informs, main[1:])]
        self.candidates = wanted if len(wanted) >= self.room else []
        self._tailor_by([0] if self.candidates else [0, *wanted])

    def _tailor_by(self, tailored: list[int]) -> None:
        self.tailored = tailored
        self.common = self.terms[:, tailored] if self.full is None else self.full
        terms = self.terms[self.usable][:, tailored]
        gains = [terms * (self.given == k)[:, None] for k in self.options[1:]]
        self.matrix = np.hstack([self.common[self.usable], *gains])
        self.ridge = _RIDGE * np.diag((self.matrix**2).sum(axis=0) + 1e-12)

    def select(self, targets: Floats) -> None:
        """Forward selection by F tests, with Bonferroni's correction for the candidates."""

        def squared_error(tailored: list[int], main: list[int]) -> tuple[float, int]:
            self._tailor_by(tailored)
            matrix = np.hstack([self.matrix, self.terms[self.usable][:, main]])
            weights, _, rank, _ = np.linalg.lstsq(matrix, targets[self.fitted], rcond=None)
            return float(((targets[self.fitted] - matrix @ weights) ** 2).sum()), len(matrix) - rank

        def p_value(term: int) -> float:
            (without, before), (error, after) = (
                squared_error(tailored, [term]) for tailored in (chosen, [*chosen, term])
            )
            if not 0 < after < before:
                return 1.0
            ratio = (without - error) / (before - after) / max(error / after, 1e-18)
            return float(fdtrc(before - after, after, max(ratio, 0)))

        chosen = [0]
        while len(chosen) < self.room:
            p, term = min((p_value(term), term) for term in self.candidates if term not in chosen)
            if p > _LEVEL / len(self.candidates):
                break
            chosen.append(term)
        self._tailor_by(sorted(chosen))

    def solve(self, targets: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The first treatment's outcomes, the gains' weights, and the residuals.

        Each participant counts so many times. The weights are by term and treatment.
        """
        weighted, shared = self.matrix.T * counts[self.fitted], self.common.shape[1]
        flat = np.linalg.solve(weighted @ self.matrix + self.ridge, weighted @ targets[self.fitted])
        weights = np.zeros(self.shape)
        gains = flat[shared:].reshape(-1, len(self.tailored))
        weights[np.ix_(self.tailored, self.options[1:])] = gains.T
        return self.common @ flat[:shared], weights, targets[self.fitted] - self.matrix @ flat

    def close_calls(self, targets: Floats) -> int:
        """For how many participants the best two treatments cannot be told apart, at 5%."""
        if len(self.options) < 2:
            return 0
        _, weights, residuals = self.solve(targets, np.ones(len(targets)))
        inverse = np.linalg.inv(self.matrix.T @ self.matrix + self.ridge)
        shared = self.common.shape[1]
        covariance = inverse[shared:, shared:] * residuals.var()
        scores = self.terms @ weights[:, self.options]
        second, best = np.argsort(scores, axis=1).T[-2:]
        signs = np.eye(len(self.options))[best, 1:] - np.eye(len(self.options))[second, 1:]
        contrasts = (signs[:, :, None] * self.terms[:, None, self.tailored]).reshape(len(signs), -1)
        gaps = np.diff(np.sort(scores, axis=1)[:, -2:], axis=1)[:, 0]
        return int((gaps**2 < 3.84 * ((contrasts @ covariance) * contrasts).sum(axis=1)).sum())


class FittedQ:
    def __init__(self, study: Study, among: Booleans, tailoring: Collection[str]) -> None:
        self.study, self.among = study, among
        self.regressions = [Regression(study, s, among, tailoring) for s in study.design.situations]
        for regression in (each for each in reversed(self.regressions) if each.candidates):
            regression.select(self.fit()[1][regression.situation.stage])

    def fit(
        self, counts: Floats | None = None, plan: Sequence[Integers] | None = None
    ) -> tuple[Floats, Floats]:
        """Each situation's weights, and each participant's value from each stage and at the end.

        With a `plan`, by stage and participant, a value is the model's for its treatments. With
        none, it is for the best ones, and keeps the participant's own residual: what this stage's
        model misses may be what an earlier one needs.
        """
        stages, outcomes = self.study.design.stages, self.study.outcomes
        counts = np.ones(len(outcomes)) if counts is None else counts
        values = np.tile(outcomes, (stages + 1, 1))
        weights = np.zeros((len(self.regressions), *self.regressions[0].shape))
        for index, regression in reversed(list(enumerate(self.regressions))):
            stage, inside = regression.situation.stage, regression.inside
            first, weights[index], residuals = regression.solve(values[stage], counts)
            scores = first[:, None] + regression.terms @ weights[index]
            if plan is None:
                values[stage - 1, inside] = scores[:, regression.options].max(axis=1)
                values[stage - 1, regression.fitted] += residuals
            else:
                values[stage - 1, inside] = scores[np.arange(len(inside)), plan[stage - 1][inside]]
        return weights, values
