"""Cross-fitted boosted trees for the choice and the reward, where a log has no propensities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rlapps.logs.choices import Choices, sampled
from rlapps.logs.gathering import Values
from rlapps.spaces import Floats, Integers
from rlapps.tasks.dataset import Coded, Dataset, Packed

FOLDS = 5
_MOST_FITTED = 100_000
_MOST_LEVELS = 64
_MOST_CLASSES = 24
_LEAST_ROWS = 50


def fold_of(log: Dataset, fold: int) -> Integers:
    """Each unit's rows, or each episode's, are in one fold."""
    if log.owners is None:
        return np.arange(fold, len(log), FOLDS)
    return np.flatnonzero(log.owners % FOLDS == fold)


def folds_of(log: Dataset) -> list[Integers]:
    return [fold_of(log, fold) for fold in range(FOLDS)]


def levels_of(counts: Any, most: int = _MOST_LEVELS) -> Floats:
    """For each value its place by frequency. The rare share the last."""
    places = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where((places < most) & (counts >= 10), places, most).astype(np.float64)


class Confounders:
    """All that a log shows of what was known before each choice."""

    def __init__(self, columns: Mapping[str, tuple[Values, bool]]) -> None:
        """Each comes with whether its values are names."""
        coded = []
        for column, named in columns.values():
            values, codes = column.distinct() if named else column.coded
            if named and codes is not None:
                values = levels_of(np.bincount(codes, minlength=len(values)), 250)
            coded.append(Coded(values, codes))
        self.packed, self.named = Packed(coded), [named for _, named in columns.values()]

    def at(self, log: Dataset, rows: Integers) -> Floats:
        return np.column_stack([self.packed.at(log.order[rows]), log.steps[rows]])

    def fitted(self, kind: str, inputs: Floats, targets: Any, more_named: bool = False) -> "Trees":
        """`inputs` may have further columns after those of `at`."""
        more = inputs.shape[1] - len(self.named) - 1
        return Trees(kind, inputs, targets, [*self.named, False, *[more_named] * more])


class Trees:
    def __init__(self, kind: str, inputs: Floats, targets: Any, named: list[bool]) -> None:
        from sklearn import ensemble

        self.used = ~np.isnan(inputs).all(axis=0)
        self.model = getattr(ensemble, f"HistGradientBoosting{kind}")(
            max_iter=200,
            max_leaf_nodes=16,
            min_samples_leaf=40,
            l2_regularization=1.0,
            categorical_features=np.array(named)[self.used],
            early_stopping=True,
            n_iter_no_change=5,
            random_state=0,
        )
        spared = np.random.default_rng(0).random(len(inputs)) < 0.15
        if kind == "Classifier":  # It can be checked only on classes that it has learned.
            spared[np.unique(targets, return_index=True)[1]] = False
        if not spared.any():
            self.model.set_params(early_stopping=False, max_iter=1)
        check = {"X_val": inputs[spared][:, self.used], "y_val": targets[spared]}
        with threadpool_limits(1, "openmp"):  # On a busy machine, more threads only wait.
            self.model.fit(
                inputs[~spared][:, self.used], targets[~spared], **(check if spared.any() else {})
            )

    def __call__(self, inputs: Floats) -> Any:
        predict = getattr(self.model, "predict_proba", self.model.predict)
        with threadpool_limits(1, "openmp"):
            return predict(inputs[:, self.used])


def others_than(folds: list[Integers], fold: int) -> Integers | None:
    """A sample of the rows that a fold's model learns from, unless they are too few."""
    rows = np.concatenate(folds[:fold] + folds[fold + 1 :])
    return rows[sampled(len(rows), _MOST_FITTED)] if len(rows) >= _LEAST_ROWS else None


class ChoiceModel:
    """The commonest choices are classes. The rest share one, by their frequencies."""

    def __init__(self, choices: Choices, confounders: Confounders, rows: Integers) -> None:
        self.choices, self.confounders = choices, confounders
        self.levels = levels_of(choices.counts, _MOST_CLASSES).astype(np.int64)
        self.classes, targets = np.unique(self.levels[choices.taken[rows]], return_inverse=True)
        self.trees = None
        if len(self.classes) > 1:
            self.trees = confounders.fitted("Classifier", self._inputs(rows), targets)

    def _inputs(self, rows: Integers) -> Floats:
        choices, known = self.choices, self.confounders.at(self.choices.log, rows)
        if not choices.varies:
            return known
        return np.hstack([known, choices.offered(rows, choices.commonest(_MOST_CLASSES))])

    def by_class(self, rows: Integers) -> Floats:
        probs = np.zeros((len(rows), _MOST_CLASSES + 1))
        probs[:, self.classes] = self.trees(self._inputs(rows)) if self.trees else 1
        return probs

    def of_taken(self, rows: Integers) -> Floats:
        counts, taken = self.choices.counts, self.choices.taken[rows]
        within = counts[taken] / np.bincount(self.levels, counts)[self.levels[taken]]
        result: Floats = self.by_class(rows)[np.arange(len(rows)), self.levels[taken]] * within
        return result


def fitted_propensities(choices: Choices, confounders: Confounders) -> Floats:
    """They have a floor. So where choices do not overlap, the weights fall short of averaging 1."""
    folds, propensities = folds_of(choices.log), choices.frequencies()
    floors = np.minimum(0.02, propensities / 5)
    for fold, rows in enumerate(folds):
        if len(rows) and (others := others_than(folds, fold)) is not None:
            model = ChoiceModel(choices, confounders, others)
            for piece in choices.pieces(rows):
                propensities[piece] = model.of_taken(piece)
    return np.maximum(propensities, floors)


def predictability(choices: Choices, confounders: Confounders, propensities: Floats) -> float:
    """How far trees beat `propensities` on units that they have not seen, in standard errors.

    Of rows where the trees lean to a choice, no more should have made it than those imply.
    """
    folds = folds_of(choices.log)
    first, second = (np.concatenate(part) for part in (folds[:3], folds[3:]))
    if min(len(first), len(second)) < _LEAST_ROWS:
        return 0.0
    first, second = (rows[sampled(len(rows), _MOST_FITTED // 2)] for rows in (first, second))
    model, tested = ChoiceModel(choices, confounders, first), choices.commonest(_MOST_CLASSES)
    offered = choices.offered(second, tested)
    leanings = model.by_class(second)[:, model.levels[tested]]
    leanings = offered * (leanings - (leanings * offered).sum(0) / offered.sum(0).clip(1))
    made = (choices.taken[second, None] == tested) / propensities[second, None]
    terms, owners = ((made - offered) * leanings).sum(axis=1), choices.log.owners
    totals = terms if owners is None else np.bincount(owners[second], terms)
    return float(totals.sum() / np.sqrt(totals @ totals + 1e-12))
