"""The board games' options and problems."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from rlapps.api import Policy, Problem, Settings, stage
from rlapps.api.errors import require_extra
from rlapps.api.games import game_problem, random_player, uct_player
from rlapps.api.policies import Stage
from rlapps_games import referees

Data = Sequence[Path]

_PLAYERS: dict[str, Callable[[Problem], Policy]] = {
    "random": random_player,
    "uct": uct_player,
    "perfect": referees.perfect,
    "bench": referees.bench,
    "heur": referees.heur,
    "pubeval": referees.pubeval,
    "gnubg": referees.required_gnubg,
    "openspiel-mcts": referees.openspiel_mcts,
    "material": referees.material,
}
_REFEREE = Field(description="Whom the score is against")
_OPPONENT = Field(description="Whom ppo, dqn and opponent=fixed train against; none is the referee")


class TicTacToeOptions(Settings):
    referee: Annotated[Literal["perfect", "random"], _REFEREE] = "perfect"
    opponent: Annotated[Literal["perfect", "random"] | None, _OPPONENT] = None


class ConnectFourOptions(Settings):
    referee: Annotated[Literal["uct", "random"], _REFEREE] = "uct"
    opponent: Annotated[Literal["uct", "random"] | None, _OPPONENT] = "random"


class OthelloOptions(Settings):
    referee: Annotated[Literal["bench", "heur", "uct", "random"], _REFEREE] = "bench"
    opponent: Annotated[Literal["bench", "heur", "uct", "random"] | None, _OPPONENT] = None


class BackgammonOptions(Settings):
    referee: Annotated[Literal["pubeval", "gnubg", "random"], _REFEREE] = "pubeval"
    opponent: Annotated[Literal["pubeval", "gnubg", "random"] | None, _OPPONENT] = None


_Spiel = Literal["openspiel-mcts", "random"]
_Chess = Literal["material", "openspiel-mcts", "random"]


class SpielOptions(Settings):
    referee: Annotated[_Spiel, _REFEREE] = "openspiel-mcts"
    opponent: Annotated[_Spiel | None, _OPPONENT] = "random"


class GoOptions(SpielOptions):
    size: int = Field(7, ge=3, le=19, description="Lines on the board")
    komi: float = Field(
        7.5, ge=-100, le=100, multiple_of=0.5, description="Points that White is given"
    )


class AnySpielOptions(SpielOptions):
    game: str = Field("hex(board_size=5)", description="Its name in OpenSpiel, with any parameters")


class ChessOptions(Settings):
    referee: Annotated[_Chess, _REFEREE] = "material"
    opponent: Annotated[_Chess | None, _OPPONENT] = None


def _problem(rules: Stage, options: Any, plies: int) -> Problem:
    deepen = options.referee in ("bench", "heur")
    return game_problem(rules, _PLAYERS, options.referee, options.opponent, plies, deepen)


def _on_openspiel(rules: Stage, options: Any, plies: int) -> Problem:
    require_extra("games", "pyspiel")
    return _problem(rules, options, plies)


def tic_tac_toe(options: TicTacToeOptions, data: Data) -> Problem:
    return _problem(stage("tic-tac-toe-rules"), options, 1)  # Every first move leads to a draw.


def connect_four(options: ConnectFourOptions, data: Data) -> Problem:
    return _problem(stage("connect-four-rules"), options, 2)


def othello(options: OthelloOptions, data: Data) -> Problem:
    return _problem(stage("othello-rules"), options, 4)


def backgammon(options: BackgammonOptions, data: Data) -> Problem:
    return _problem(stage("backgammon-rules"), options, 0)  # The dice vary the games.


def checkers(options: SpielOptions, data: Data) -> Problem:
    return _on_openspiel(stage("checkers-rules"), options, 3)


def go(options: GoOptions, data: Data) -> Problem:
    return _on_openspiel(stage("go-rules", size=options.size, komi=options.komi), options, 2)


def chess(options: ChessOptions, data: Data) -> Problem:
    return _on_openspiel(stage("chess-rules"), options, 2)


def openspiel(options: AnySpielOptions, data: Data) -> Problem:
    return _on_openspiel(stage("openspiel-rules", game=options.game), options, 2)
