"""A game's policy: the operation that is its rules, any that judge positions, then a player."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlapps.envs.game import CHANCE, OVER, Game, Moves, States
from rlapps.errors import UserError
from rlapps.policy.assembly import assemble
from rlapps.policy.deliberation import Answer, checked_options
from rlapps.policy.manifest import DiscreteHead, Manifest, RequestOption, Sampling
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, Stage, stage
from rlapps.spaces import Discrete, Floats, Integers

GAME = "a two-player game"
MAX_POSITIONS = 1000
_CAPS_IN_A_BATCH, _LISTED = 100, 5


@dataclass(frozen=True, eq=False)
class Contest:
    """What a problem offers as "a two-player game"."""

    game: Game
    rules: Stage  # The operation that builds the game.
    opponent: Callable[[], Policy]  # For learning against a fixed one.
    plies: int  # How many moves an opening has.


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
        return checked_options(self.manifest, options)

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
        self, questions: Sequence[Any], options: Mapping[str, int], rng: np.random.Generator | None
    ) -> list[Answer]:
        if len(questions) > MAX_POSITIONS:
            raise UserError(f"A batch holds at most {MAX_POSITIONS:,} positions. Split this one.")
        for name, value in options.items():
            if len(questions) * value > (
                most := _CAPS_IN_A_BATCH * self.manifest.options[name].high
            ):
                raise UserError(f"A batch has at most {most:,} of {name} in all. Split this one.")
        if len(questions) > 1 and (self.draws or self.game.has_chance):
            # With a generator each, an answer does not depend on the rest of its batch.
            return [self.answer([question], options, rng)[0] for question in questions]
        states = np.array(questions)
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
            answers.append(Answer(move, float(probs[i]), info))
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


def game_policy(
    problem: PolicySpec,
    stages: Sequence[Stage],
    head: DiscreteHead,
    *,
    mixed: Sampling = False,
    options: Mapping[str, RequestOption] | None = None,
) -> Policy:
    """A policy for a game's problem. The last of the `stages` is a Player."""
    contest: Contest = problem.offers[GAME]
    slots = Discrete(n=contest.game.slots)
    stages = [contest.rules, *stages]
    return assemble(problem, stages, head, mixed=mixed, choices=slots, options=options)


def random_player(problem: PolicySpec) -> Policy:
    """A policy that takes any legal move with equal probability."""
    head = DiscreteHead(scores="probabilities")
    return game_policy(problem, [stage("game-choice")], head, mixed=True)


def player_of(policy: Policy) -> Player:
    """The part of a game's policy that weighs moves."""
    if not isinstance(policy.deliberator, Player):
        raise UserError(f"{policy.name or 'This policy'} does not play a two-player game.")
    return policy.deliberator
