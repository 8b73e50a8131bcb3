"""A game's policy: the operation that is its rules, any that judge positions, then a player."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rlapps.envs.game import CHANCE, OVER, Game, Moves, States
from rlapps.errors import UserError
from rlapps.policy.decisions import Decision, map_batch
from rlapps.policy.manifest import DiscreteHead, Manifest
from rlapps.policy.options import IntegerOptions
from rlapps.policy.runtime import Policy
from rlapps.spaces import Floats, Integers, Notation
from rlapps.spaces.schemas import NULL, RequestField

MAX_POSITIONS = 1000
_CAPS_IN_A_BATCH, _LISTED = 100, 5


class Weighed(NamedTuple):
    """Each array has an entry for each move."""

    moves: Moves
    scores: Floats  # Of the kind that the policy's head names.
    # For replies, such as "value": the points that the mover expects. NaN is left out.
    details: Mapping[str, Floats] = {}


class Player(ABC):
    """The last operation of a game's policy. It keeps nothing between calls."""

    game: Game
    draws = False  # Whether `weigh` uses its generator, chance in the game apart.

    def bind(self, operations: Sequence[Any], manifest: Manifest) -> None:
        """Take the operations before it. It runs them itself, as often as it needs."""
        self.game, *self.operations = operations
        if not (isinstance(self.game, Game) and isinstance(manifest.head, DiscreteHead)):
            raise ValueError("a player needs a game as its first operation, and a discrete head")
        self.manifest, self.head = manifest, manifest.head

    @abstractmethod
    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        """Score the moves in positions where a player is to move."""

    def outputs(self, features: Any) -> Floats:
        """What the operations between the game and the player make of rows of features."""
        rows: Floats = features * self.game.board.scale
        for operation in self.operations:
            rows = operation(rows)
        return rows

    def _picked(self, weighed: Weighed, rng: np.random.Generator | None) -> tuple[Integers, Floats]:
        moves, scores = weighed.moves, weighed.scores
        if rng is None:
            return moves.best(scores), np.ones(len(moves.starts) - 1)
        if self.head.scores == "values":
            probs = self.head.epsilon * moves.shares(moves.odds)
            probs[moves.best(scores)] += 1 - self.head.epsilon
        else:
            probs = (moves.softmax if self.head.scores == "logits" else moves.shares)(scores)
        places = moves.drawn(probs, rng)
        return places, probs[places]

    def checked(self, options: Mapping[str, int] | None) -> dict[str, int]:
        return IntegerOptions(self.manifest.options).checked(options)

    def moves(
        self, states: States, rng: np.random.Generator, options: Mapping[str, int] | None = None
    ) -> Integers:
        """The code of its move in each position, as a request would get it by default."""
        weighed = self.weigh(states, self.checked(options), rng)
        places, _ = self._picked(weighed, rng if self.manifest.explores else None)
        return weighed.moves.codes[places]

    def read(self, observation: Any) -> Any:
        state = self.game.read(observation)
        phase = self.game.status(np.array([state])).phases[0]
        if phase == OVER:
            raise UserError("The game is over in this position, so there is no move to make.")
        if phase == CHANCE:
            like = self.game.move_text(state, int(self.game.legal(np.array([state])).codes[-1]))
            raise UserError(
                f"Chance is to move here. Add its outcome, such as {like!r}, as a move."
            )
        return state

    def answer(
        self, positions: Sequence[Any], options: Mapping[str, int], rng: np.random.Generator | None
    ) -> list[Decision]:
        if len(positions) > MAX_POSITIONS:
            raise UserError(f"A batch holds at most {MAX_POSITIONS:,} positions. Split this one.")
        for name, value in options.items():
            if len(positions) * value > (
                most := _CAPS_IN_A_BATCH * self.manifest.options[name].high
            ):
                raise UserError(f"A batch has at most {most:,} of {name} in all. Split this one.")
        if len(positions) > 1 and (self.draws or self.game.has_chance):
            # With a generator each, an answer does not depend on the rest of its batch.
            return [self.answer([position], options, rng)[0] for position in positions]
        states = np.array(positions)
        weighed = self.weigh(states, options, rng or np.random.default_rng(0))
        places, probs = self._picked(weighed, rng)
        answers = []
        for i, (state, place) in enumerate(zip(states, places.tolist(), strict=True)):
            first, end = weighed.moves.starts[i : i + 2]
            ranked = first + np.argsort(-weighed.scores[first:end], kind="stable")[:_LISTED]
            if self.head.scores == "probabilities":  # Leave out what it never considered.
                ranked = ranked[weighed.scores[ranked] > 0]
            info = self._described(state, weighed, place)
            move, code = info.pop("move"), int(weighed.moves.codes[place])
            info["position"] = self.game.position_text(self.game.after(state, code))
            info["moves"] = [self._described(state, weighed, other) for other in ranked]
            answers.append(Decision(move, float(probs[i]), None).with_info(info))
        return answers

    def _described(self, state: Any, weighed: Weighed, place: int) -> dict[str, Any]:
        known = {name: values[place].item() for name, values in weighed.details.items()}
        move = self.game.move_text(state, int(weighed.moves.codes[place]))
        return {"move": move, "value": None} | {
            name: round(value, 4) + 0 for name, value in known.items() if np.isfinite(value)
        }


class Chooses(Player):
    """The operations before it score each slot. With none, all moves are alike."""

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        moves = self.game.legal(states)
        if not self.operations:
            return Weighed(moves, moves.odds)
        slots = moves.codes % self.game.slots
        scores = self.outputs(self.game.encode(states))[moves.owners, slots]
        return Weighed(moves, scores, {"value": scores} if self.head.scores == "values" else {})


class GamePolicy(Policy):
    """Observations and actions are text in the game's notation, which its Player reads."""

    slow = informs = True

    @property
    def player(self) -> Player:
        player: Player = self.operations[-1]
        return player

    def _validate(self) -> None:
        if not isinstance(self.actions, Notation):
            raise ValueError("only one of its spaces is in a notation")
        self.player.bind(self.operations[:-1], self.manifest)
        # This also compiles its search, before any request waits for it.
        least = {name: option.low for name, option in self.manifest.options.items()}
        self.act(self.observations.decode(()), options=least, explore=False)

    def dry_run(self, observation: Floats) -> None:
        """A position has no row, and it has made a move already."""

    def with_options(self, options: Mapping[str, Any]) -> Self:
        other = self.amended(**self.options.changes(options))  # Its player holds the manifest.
        other.name = self.name
        return other

    def request_fields(self) -> dict[str, RequestField]:
        return {"state": RequestField(NULL), "options": self.options.field()}

    def act(
        self, observation: Any = None, mask: Any = None, state: Any = None, **shared: Any
    ) -> Decision:
        _refuse(mask=mask, state=state)
        return self.act_batch([observation], **shared)[0]

    def act_batch(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any] | None = None,
        states: Sequence[Any] | None = None,
        *,
        candidates: Sequence[Any] | None = None,
        options: Mapping[str, Any] | None = None,
        explore: bool | None = None,
        start: bool = False,
        rng: np.random.Generator | None = None,
    ) -> list[Decision]:
        _refuse(masks=masks, states=states, candidates=candidates)
        chosen, read = self.player.checked(options), self.player.read
        alone = len(observations) == 1
        positions = [read(observations[0])] if alone else map_batch(read, observations, {})
        rng = (rng or np.random.default_rng()) if self.manifest.samples(explore) else None
        return self.player.answer(positions, chosen, rng) if positions else []


def _refuse(**fields: Any) -> None:
    for name, value in fields.items():
        if value is not None:
            raise UserError(f"{name} does not apply: this policy knows the rules of its game.")


def player_of(policy: Policy) -> Player:
    """The part of a game's policy that weighs moves."""
    if not isinstance(policy, GamePolicy):
        raise UserError(f"{policy.name or 'This policy'} does not play a two-player game.")
    return policy.player
