"""Board games: rules, players and matches. See docs/games.md."""

from typing import TYPE_CHECKING

from rlapps.lazy import lazy_imports

if TYPE_CHECKING:
    from rlapps.agents.self_play.uct import uct_player
    from rlapps.envs.game import CHANCE, MOVE, OVER, PASS, Game, Moves, States, Status
    from rlapps.envs.game_board import Board, Symmetry, lines, rectangles, square_symmetries
    from rlapps.envs.game_kernels import CompiledGame, Rules
    from rlapps.evaluation.matches import (
        Entrant,
        game_problem,
        game_task,
        home_of,
        openings,
        play_match,
    )
    from rlapps.policy.contests import GAME, game_policy, random_player
    from rlapps.policy.players import Player, Weighed, player_of
else:
    __getattr__, __dir__, __all__ = lazy_imports(__name__)
