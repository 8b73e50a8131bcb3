"""The columns of a dialogue's rows, and the stages from beliefs to an act with names."""

import numpy as np

from rlapps.api import Floats, Integers
from rlapps.api.logs import category_code

# An action. Where the slot, the value or the venue does not apply, it is 0.
ACTS = ("ask", "confirm", "offer")
ASK, CONFIRM, OFFER = range(3)
ACT, SLOT, WORD, VENUE = range(4)

# An observation has a value's code and a confidence for each slot, and then for yes or no.
YES, NO = category_code("yes"), category_code("no")
YES_NO_MISHEARING = 1 / 3  # Of the rate for values: two words are easier to tell apart.

# Features. After these come those of each slot, first the one that the best venue may fit least.
ACCEPTANCE, ACCEPTANCE_ODDS, TURNS, REPEATS, REJECTIONS, BEST_VENUE = range(GENERAL := 6)
FIT, TOP, SECOND, INDIFFERENCE, ASKED, WHICH, TOP_VALUE = range(EACH := 7)

# A choice is to offer the best venue, or else to ask or to confirm each slot, in that order.


class Acts:
    """Makes an act of a choice, with the slot, the value and the venue that the features name."""

    def __init__(self, words: Integers) -> None:
        self.words = words

    def __call__(self, choices: Floats, observations: Floats, features: Floats) -> Floats:
        choice = choices[:, 0].astype(np.int64)
        rank, act = np.divmod(np.maximum(choice - 1, 0), 2)
        slot = features[:, GENERAL:].reshape(len(choice), -1, EACH)[np.arange(len(choice)), rank]
        act[choice == 0] = OFFER
        which = (slot[:, WHICH] + 1) * (act != OFFER)
        word = self.words[slot[:, TOP_VALUE].astype(np.int64)] * (act == CONFIRM)
        return np.column_stack([act, which, word, (features[:, BEST_VENUE] + 1) * (act == OFFER)])


class Rules:
    """Offer once the best venue is likely enough. Until then, see to its most doubtful slot.

    The bar for an offer moves with each turn and each rejection. The slot's likeliest value is
    confirmed if it is likely enough, by a bar that depends on whether it was asked for already.
    """

    def __init__(self, thresholds: Floats) -> None:
        self.offer, self.by_turn, self.by_rejection, self.confirm, self.confirm_asked = thresholds

    def __call__(self, rows: Floats) -> Floats:
        bar = self.offer - self.by_turn * rows[..., TURNS]
        bar += self.by_rejection * rows[..., REJECTIONS]
        sure = np.where(rows[..., GENERAL + ASKED] > 0, self.confirm_asked, self.confirm)
        question = 1 + (rows[..., GENERAL + TOP] >= sure)
        choice = np.where(rows[..., ACCEPTANCE] >= np.minimum(bar, 0.99), 0, question)
        width = 1 + 2 * (rows.shape[-1] - GENERAL) // EACH
        scores: Floats = (choice[..., None] == np.arange(width)).astype(np.float64)
        return scores
