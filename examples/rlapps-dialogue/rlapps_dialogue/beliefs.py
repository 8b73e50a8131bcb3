"""The belief tracker, with the venue lookup. Every policy carries it, the rules too."""

import numpy as np

from rlapps.api import Floats, Integers, UserError
from rlapps_dialogue.acts import (
    ACT,
    ASK,
    CONFIRM,
    NO,
    OFFER,
    SLOT,
    VENUE,
    WORD,
    YES,
    YES_NO_MISHEARING,
)

_SURE = 0.99  # No recogniser is trusted further, so that any mistake can be put right.
_LEAST_LOG = -30.0
_OBJECTED = np.log(0.02)
_REMEMBERED = 3  # Rejected venues.


class Beliefs:
    """Bayes' rule on what the caller wants: some venue's values, less those that do not matter.

    So what is heard of one slot tells of the others, and no belief rests on a venue that does not
    exist. The state is each value's log likelihood, how often each slot was asked for, the last
    action, the counts of turns, repeated questions and rejections, and the venues last rejected.
    """

    def __init__(
        self,
        slots: list[str],
        mishearing: float,
        dont_care: float,
        table: Integers,
        sizes: Integers,
        codes: Floats,
        words: Integers,
    ) -> None:
        if sum(sizes.tolist()) != len(codes):
            raise ValueError("its slots do not have one code for each value")
        self.slots, self.table, self.codes, self.words = slots, table, codes, words
        self.error, self.starts = max(mishearing, 1 - _SURE), np.cumsum(sizes) - sizes
        self.slot_of = np.repeat(np.arange(len(sizes)), sizes)
        self.others = sizes - 1.0
        self.indifferent = np.full(len(codes), max(dont_care, 1 - _SURE))
        self.indifferent[self.starts] = 1  # About a blank cell, a caller has no wish.
        self.has = np.zeros((len(table), len(codes)))  # By venue and value.
        np.put_along_axis(self.has, table, 1.0, axis=1)
        self.ends = np.cumsum([len(codes), len(sizes), 4, 3])
        self.initial_state = np.zeros(self.ends[-1] + _REMEMBERED)

    def _parts(self, states: Floats) -> list[Floats]:
        return np.split(states, self.ends, axis=-1)

    def check(self, state: Floats, observations: object) -> None:
        logs, _, last, _, rejected = self._parts(state)
        counts, most = state[len(logs) :], (OFFER, len(self.slots), self.words.max(), len(self.has))
        whole = ((counts >= 0) & (counts == counts.round())).all()
        within = (last <= most).all() and (rejected <= len(self.has)).all()
        if not (whole and within and ((logs >= _LEAST_LOG) & (logs <= 0)).all()):
            raise UserError(
                "state does not hold a call's beliefs. Send back the last reply's state."
            )

    def _heard(self, rows: Floats) -> tuple[Floats, Floats]:
        """Which values were heard, and each confidence as odds, the answer's last."""
        said, confidence = rows[:, ::2], rows[:, 1::2]
        heard = said[:, self.slot_of] == self.codes
        known = np.logical_or.reduceat(heard, self.starts, axis=1)
        for slot in np.nonzero((said[:, :-1] > 0) & ~known)[1]:
            raise UserError(
                f"observation.{self.slots[slot]}.value is no value that a venue has, nor dontcare."
            )
        if ((said[:, -1] > 0) & (said[:, -1] != YES) & (said[:, -1] != NO)).any():
            raise UserError('observation.answer must be "yes" or "no".')
        if ((confidence < 0) | (confidence > 1)).any():
            raise UserError("A confidence in the observation is outside its range of 0 to 1.")
        confidence = np.where(np.isnan(confidence), 0.5, confidence).clip(1 - _SURE, _SURE)
        return heard, confidence / (1 - confidence)

    def _update(self, rows: Floats, states: Floats) -> None:
        logs, _, last, counts, rejected = self._parts(states)
        (heard, odds), answer = self._heard(rows), rows[:, -2]
        logs += heard * np.log(odds[:, :-1] * (1 / self.error - 1) * self.others)[:, self.slot_of]

        checked = (self.slot_of + 1 == last[:, [SLOT]]) & (self.words == last[:, [WORD]])
        weight = np.log(odds[:, -1] * (1 / (self.error * YES_NO_MISHEARING) - 1))
        sign = ((answer == YES) * 1.0 - (answer == NO)) * (last[:, ACT] == CONFIRM)
        logs += checked * (sign * weight)[:, None]

        if len(refused := np.flatnonzero((last[:, ACT] == OFFER) & (answer != YES))):
            venues = last[refused, VENUE]
            # A slot that comes with the refusal matters, and the offer had it wrong.
            wrong = self.has[venues.astype(np.int64) - 1]
            wrong[:, self.starts] = 1
            logs[refused] += _OBJECTED * wrong * (rows[refused][:, 2 * self.slot_of] > 0)
            rejected[refused] = np.column_stack([venues, rejected[refused, :-1]])
            counts[refused, 2] += 1
        logs -= np.maximum.reduceat(logs, self.starts, axis=1)[:, self.slot_of]
        np.maximum(logs, _LEAST_LOG, out=logs)

    def posterior(self, logs: Floats, rejected: Floats) -> tuple[Floats, Floats, Integers, Floats]:
        """Each value's chance of being wanted and of being fine; the best venue, and its chance."""
        likelihoods = np.exp(logs)
        loose = self.indifferent * likelihoods[:, self.starts[self.slot_of]]
        either = loose + (1 - self.indifferent) * likelihoods
        loose /= either  # The chance of no wish, if the caller's venue has this value.
        barred = np.zeros((len(logs), len(self.has) + 1))
        np.put_along_axis(barred, rejected.astype(np.int64), -1e3, axis=1)
        scores = np.log(either) @ self.has.T + barred[:, 1:]
        sources = np.exp(scores - scores.max(axis=1, keepdims=True))
        sources /= sources.sum(axis=1, keepdims=True)

        shares = sources @ self.has
        wanted, no_wish = shares * (1 - loose), np.add.reduceat(shares * loose, self.starts, axis=1)
        fine = wanted + no_wish[:, self.slot_of]
        wanted[:, self.starts] = no_wish
        # Rounded, so that venues that tie are told apart alike in a batch and alone.
        best = (np.log(fine + 1e-300) @ self.has.T + barred[:, 1:]).round(7).argmax(axis=1)
        forgiven = np.exp((np.log(loose) * (1 - self.has[best])) @ self.has.T)
        return wanted, fine, best, (sources * forgiven).sum(axis=1)

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        self._update(rows, states := states.copy())
        logs, asked, _, counts, rejected = self._parts(states)
        wanted, fine, best, acceptance = self.posterior(logs, rejected)
        wanted, each = wanted.round(9), np.arange(len(rows))[:, None]
        tops = np.column_stack([p.argmax(1) for p in np.split(wanted, self.starts[1:], axis=1)])
        tops += self.starts
        top, no_wish = wanted[each, tops], wanted[:, self.starts]
        wanted[each, tops] = 0
        second = np.maximum.reduceat(wanted, self.starts, axis=1)
        fit = fine[each, self.table[best]].round(9)
        slots = np.stack([fit, top, second, no_wish, asked, self.slot_of[tops], tops], axis=2)
        slots = slots[each, fit.argsort(axis=1, kind="stable")].reshape(len(rows), -1)
        odds = np.log((acceptance + 0.01) / (1.01 - acceptance))
        return np.column_stack([acceptance, odds, counts, best, slots]), states

    def remember(self, states: Floats, actions: Floats) -> None:
        _, asked, last, counts, _ = self._parts(states)
        asking = (actions[:, [ACT]] == ASK) & (actions[:, [SLOT]] == np.arange(len(self.slots)) + 1)
        counts[:, 0] += 1
        counts[:, 1] += (asking & (asked > 0)).any(axis=1)
        asked += asking
        last[:] = actions
