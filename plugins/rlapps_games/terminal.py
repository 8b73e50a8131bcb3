"""A game between a person and a policy, in a terminal."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import click
import numpy as np

from rlapps.api import Policy, UserError
from rlapps.api.commands import printable
from rlapps.api.games import CHANCE, OVER, player_of

_HELP = "Type a move, such as {}. Or: hint, moves, undo, position, help, quit."
_COLOURS = ("bright_red", "bright_cyan")
_SHORT = {"h": "hint", "m": "moves", "u": "undo", "q": "quit", "exit": "quit", "?": "help"}


class Turn(NamedTuple):
    """A position in which the person was to move, and all that `undo` must put back."""

    state: Any
    moves: int
    dice: Mapping[str, Any]


class Sitting:
    def __init__(
        self,
        policy: Policy,
        options: Mapping[str, int],
        position: str | None,
        second: bool,
        seed: int | None,
    ) -> None:
        self.policy, self.player = policy, player_of(policy)
        self.game, self.options = self.player.game, self.player.checked(options)
        self.dice, self.rng = np.random.default_rng(seed).spawn(2)
        self.state = self.game.read(position or [])
        self.moves: list[str] = []
        self.turns: list[Turn] = []
        self.news: list[str] = []
        self.drawing = ""
        self._let_chance_move()
        self.side = self._status()[1] ^ second

    def _status(self) -> tuple[int, int, float]:
        (phase,), (side,), (outcome,) = self.game.status(np.array([self.state]))
        return int(phase), int(side), float(outcome)

    def _make(self, code: int) -> str:
        self.moves.append(self.game.move_text(self.state, code))
        self.state = self.game.after(self.state, code)
        return self.moves[-1]

    def _let_chance_move(self) -> None:
        self.rolled = ""
        while self._status()[0] == CHANCE:
            outcomes = self.game.legal(np.array([self.state]))
            self.rolled += f" {self._make(int(self.dice.choice(outcomes.codes, p=outcomes.odds)))}"

    def _ask_policy(self) -> Any:
        rng = self.rng if self.policy.manifest.explores else None
        return self.player.answer([self.state], self.options, rng)[0]

    def _policy_moves(self) -> None:
        self.drawing = self.game.draw(self.state, self.side)
        answer, rolled = self._ask_policy(), f"rolls{self.rolled} and " * bool(self.rolled)
        self._make(self.game.read_move(self.state, answer.action))
        value = answer.info["value"]
        outlook = "" if value is None else f" It expects {value:+.2f}."
        self.news.append(f"{self.policy.name} {rolled}plays {answer.action}.{outlook}")

    def _painted(self, drawing: str) -> str:
        """In each side's colour, with what the policy's move changed underlined."""
        lines = []
        for line, before in zip_longest(
            drawing.splitlines(), self.drawing.splitlines(), fillvalue=""
        ):
            # OpenSpiel's own drawings have no frame, and may have words around the board.
            marks, inside = [], "│" not in drawing and not re.search("(?i)[a-np-wyz]{2}", line)
            for mark, old in zip_longest(printable(line), before[: len(line)]):
                inside = inside or mark == "│"
                sides = [side for side in (0, 1) if inside and mark in self.game.glyphs[side]]
                changed = old not in (None, mark)
                marks.append(
                    click.style(mark, _COLOURS[sides[0]], bold=True, underline=changed or None)
                    if sides
                    else mark
                )
                inside = inside and not (mark == "│" and line.count("│", len(marks)) == 0)
            lines.append("".join(marks))
        return "\n".join(lines)

    def _show(self) -> None:
        board = f"\n{self._painted(self.game.draw(self.state, self.side))}\n"
        # The command line takes colours out of text, and lets bytes through.
        click.echo(board.encode() if os.isatty(1) else board)
        for line in self.news:
            click.echo(printable(line))
        self.news, self.drawing = [], ""

    def _hint(self) -> None:
        for move in self._ask_policy().info["moves"]:
            value = "" if move["value"] is None else f"{move['value']:+.2f}"
            wins = f"  wins {move['win']:.0%}" if "win" in move else ""
            visits = f"  {move['visits']:,} visits" if "visits" in move else ""
            click.echo(
                printable(
                    f"  {move['move']:<{4 + 20 * self.game.has_chance}} {value:>5}{wins}{visits}"
                )
            )

    def _undo(self) -> None:
        """The dice go back too, so an undo cannot buy a better roll."""
        self.turns.pop()
        self.state, count, self.dice.bit_generator.state = self.turns.pop()
        self.news.append(f"Took back: {', '.join(self.moves[count:])}.")
        del self.moves[count:]

    def _person_moves(self) -> bool:
        """False if they leave. Once the game is over, they may still undo."""
        self.turns.append(Turn(self.state, len(self.moves), self.dice.bit_generator.state))
        self._show()
        codes = self.game.legal(np.array([self.state])).codes.tolist()
        names = [self.game.move_text(self.state, code) for code in codes]
        prompt = "Your move" if len(names) != 1 else f"Your move (Enter for {names[0]})"
        while True:
            try:
                text = input(
                    f"{printable(prompt) if names else 'undo, or Enter to leave'}> "
                ).strip()
            except EOFError:
                click.echo()
                return False
            word = _SHORT.get(text.lower(), text.lower())
            if word == "quit" or not (text or names):
                return False
            if word == "undo" and len(self.turns) > 1:
                self._undo()
                return True
            if word == "undo":
                click.echo("There is nothing to take back.")
            elif word == "hint" and names:
                self._hint()
            elif word == "moves":
                click.echo(printable(", ".join(names)))
            elif word == "position":
                click.echo(printable(self.game.position_text(self.state) or ", ".join(self.moves)))
            elif word == "help" or (not text and len(names) > 1):
                click.echo(printable(_HELP.format(names[0] if names else self.game.move_form)))
            else:
                try:
                    self._make(self.game.read_move(self.state, text or names[0]))
                except UserError as error:
                    click.echo(printable(str(error)))
                else:
                    return True

    def _verdict(self, outcome: float) -> str:
        points = outcome * (1 - 2 * self.side)
        by = f" {abs(points):g} points" * (abs(points) > 1)
        return (
            f"{'You win' if points > 0 else f'{self.policy.name} wins'}{by}."
            if points
            else "A draw."
        )

    def run(self) -> None:
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 (It gives `input` a history and line editing.)
        who = f"You are {self.game.sides[self.side]}, against {self.policy.name}."
        click.echo(printable(f"{who}\n{_HELP.format(self.game.move_form)}"))
        while True:
            phase, side, outcome = self._status()
            if phase == OVER:
                self.news.append(self._verdict(outcome))
            if phase != OVER and side != self.side:
                self._policy_moves()
            elif not self._person_moves():
                break
            self._let_chance_move()
        if self.moves:
            click.echo(printable(f"Moves: {', '.join(self.moves)}"))
