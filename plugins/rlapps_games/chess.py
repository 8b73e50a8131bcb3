"""Chess on OpenSpiel's rules, which reads SAN, UCI, FEN and PGN. Side 1 is White."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import UserError
from rlapps.api.errors import shown
from rlapps.api.games import OVER, Board, Player, States, Weighed
from rlapps_games import grids, pgn
from rlapps_games.openspiel import OpenSpielGame

_WHITE = 1
_WORTH = np.array([0, 9, 5, 3, 3, 1])  # King, queen, rook, bishop, knight and pawn.
_RANK = "[KQRBNPkqrbnp1-8]{1,8}"
_FEN = rf"((?:{_RANK}/){{7}}{_RANK}) ([wb]) (-|K?Q?k?q?) (-|[a-h][36])( \d{{1,3}} \d{{1,4}})?"
_CASTLES = {"K": (60, 63, "KR"), "Q": (60, 56, "KR"), "k": (4, 7, "kr"), "q": (4, 0, "kr")}
_ORTHODOX = ("", "standard", "chess", "normal", "classical", "from position")
_FIGURINES = str.maketrans("♔♕♖♗♘♚♛♜♝♞", "KQRBN" * 2, "♙♟")
_SAN = re.compile(r"([KQRBNP]?)([a-h]?)([1-8]?)([a-h][1-8])([QRBNqrbn]?)")


def _meant(move: str) -> str:
    """A pattern for the piece's letter and the UCI form of what a move without marks may mean."""
    if castles := {"oo": "Ke.g.", "ooo": "Ke.c."}.get(move.replace("0", "o")):
        return castles
    if not (parts := _SAN.fullmatch(move)):
        return ""
    piece, file, rank, target, promotion = parts.groups()
    if not (piece or (file and rank)):
        piece, file = "P", file or target[0]
    return f"{piece or '.'}{file or '.'}{rank or '.'}{target}{promotion.lower()}"


def _squares(placement: str) -> list[str]:
    """The ranks from the eighth down, with a dot for each empty square."""
    return re.sub(r"\d", lambda run: "." * int(run[0]), placement).split("/")


def _attacked(squares: str, king: str) -> bool:
    """Whether that king is in check."""
    row, column = divmod(squares.index(king), 8)
    for cell, piece in enumerate(squares):
        down, right = row - cell // 8, column - cell % 8
        if piece != "." and piece.isupper() != king.isupper():
            far = max(abs(down), abs(right))
            straight, slant = not down * right, abs(down) == abs(right)
            step = (8 * down + right) // far
            clear = all(squares[cell + step * i] == "." for i in range(1, far))
            reaches = {"k": far == 1, "n": abs(down * right) == 2, "r": straight and clear}
            reaches |= {"b": slant and clear, "q": (straight or slant) and clear}
            reaches["p"] = abs(right) == 1 and down == (1 if piece == "p" else -1)
            if reaches[piece.lower()]:
                return True
    return False


def _fault_in(placement: str, side: str, castling: str, passant: str) -> str:
    """OpenSpiel trusts a position, and may crash on one that cannot occur."""
    ranks = _squares(placement)
    squares = "".join(ranks)
    if any(len(rank) != 8 for rank in ranks):
        return "a rank does not have 8 squares"
    if squares.count("K") != 1 or squares.count("k") != 1:
        return "each side must have one king"
    if max(sum(map(str.isupper, squares)), sum(map(str.islower, squares))) > 16:
        return "a side has more than 16 pieces"
    if max(squares.count("P"), squares.count("p")) > 8:
        return "a side has more than 8 pawns"
    if "p" in (ranks[0] + ranks[7]).lower():
        return "a pawn stands on the first or the last rank"
    if _attacked(squares, "k" if side == "w" else "K"):
        return "the side that is not to move is in check"
    for right, (king, rook, pieces) in _CASTLES.items():
        if right in castling and squares[king] + squares[rook] != pieces:
            return f"the king or the rook has moved, so there is no castling right {right}"
    if passant != "-":
        file = squares["abcdefgh".index(passant[0]) :: 8]
        if (passant[1], file[1:4] if side == "w" else file[4:7]) not in (
            ("6", "..p"),
            ("3", "P.."),
        ):
            return f"no pawn has just passed {passant}"
    return ""


class Chess(OpenSpielGame):
    sides, glyphs = ("Black", "White"), ("kqrbnp", "KQRBNP")
    position_form = "a FEN, or a game in PGN"

    def __init__(self) -> None:
        super().__init__("chess")
        self.move_form, self.example = "Nf3", ("e4", "e5")

    def _board(self) -> Board:
        return Board(8, 8, 12, pieces=12, extras=11)

    def encode(self, states: States) -> NDArray[Any]:
        """The mover's pieces, then the other's, from the mover's end.

        Then the castling rights, two signs of a draw, and the mover's lead in each kind of piece.
        """
        sides = self.status(states).sides
        tensors = self.tensors(states, sides).reshape(-1, 20, 8, 8)
        pieces = tensors[:, :12].astype(np.int8).reshape(-1, 6, 2, 8, 8).swapaxes(1, 2)
        rights, black = tensors[:, 16:, 0, 0].reshape(-1, 2, 2), sides != _WHITE
        pieces[black], rights[black] = pieces[black][:, ::-1, :, ::-1], rights[black][:, ::-1]
        repeated, stalled = tensors[:, 13, 0, 0] > 0, tensors[:, 15, 0, 0] > 0.5
        counts = pieces[:, :, 1:].sum(axis=(3, 4))
        extras = *rights.reshape(-1, 4).T, repeated, stalled, *(counts[:, 0] - counts[:, 1]).T
        return self.features(pieces.reshape(-1, 12, 64), *extras)

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        """SAN may name more of the square that a piece leaves than it has to, up to all of it."""
        import pyspiel

        board, squares = state.board(), "".join(_squares(str(state).split()[0])).upper()
        moves = {}
        for code in codes:
            lan = pyspiel.chess.action_to_move(code, board).to_lan()
            moves[code] = squares[8 * (8 - int(lan[1])) + "abcdefgh".index(lan[0])] + lan
        bare = re.sub(r"e\.?p\.?$|[^\w]|[xX]", "", text.translate(_FIGURINES))
        # As written first, because bxc3 is a pawn's move and Bxc3 a bishop's.
        for spelling in (bare, bare.lower(), bare.capitalize()):
            if fitting := [code for code in codes if re.fullmatch(_meant(spelling), moves[code])]:
                return fitting[0] if len(fitting) == 1 else None
        return None

    def read_transcript(self, text: str) -> tuple[str, list[str]]:
        if re.match(r"\w+/\w+/", text):
            return text, []
        record = pgn.read_record(text)
        variant = record.tags.get("variant", "")
        if variant.lower() not in _ORTHODOX:
            raise UserError(f"The game is of the variant {shown(variant)}, not standard chess.")
        return pgn.setup_of(record), record.moves

    def played_on(self, state: Any) -> Any:
        """OpenSpiel ends a game at a third repetition, and after 50 quiet moves."""
        if not state.is_terminal():
            return state
        *fields, quiet, number = str(state).split()
        return self.spiel.new_initial_state(" ".join([*fields, str(int(quiet) % 100), number]))

    def read_position(self, text: str) -> Any:
        parts = re.fullmatch(_FEN, " ".join(text.split()), re.ASCII)
        if fault := _fault_in(*parts.groups()[:4]) if parts else "it is not a FEN":
            raise UserError(f"{shown(text)} is not a legal position: {fault}.")
        assert parts
        return self.spiel.new_initial_state(parts[0] + " 0 1" * (not parts[5]))

    def position_text(self, state: Any) -> str:
        return str(state)

    def draw(self, state: Any, viewer: int) -> str:
        order = slice(None, None, 1 if viewer == _WHITE else -1)
        squares = "".join(_squares(str(state).split()[0])).replace(".", "·")
        return grids.drawn(squares[order], "abcdefgh"[order], "87654321"[order])


class Material(Player):
    """It looks one move ahead, and draws among the best."""

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        game, moves = self.game, self.game.legal(states)
        children = game.play(states[moves.owners], moves.codes)
        status, pieces = game.status(children), game.encode(children)[:, : 64 * 12]
        lead = pieces.reshape(-1, 64, 12).sum(axis=1).dot(np.append(-_WORTH, _WORTH))
        lead = np.where(status.phases == OVER, 1000 * abs(status.outcomes), lead)
        return Weighed(moves, (lead == lead[moves.best(lead)][moves.owners]).astype(float))
