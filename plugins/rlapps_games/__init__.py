"""Board games, learned by self-play and rated by referees; and video games, learned from pixels."""

from collections.abc import Mapping

from rlapps.api import Baseline, Command, Operation, Recipe, Score, Task, Tuning, hookimpl

RLAPPS_API = 2

_RANDOM = Baseline("random", "Any legal move", "rlapps.api.games:random_player")
_SPIEL_MCTS = Baseline(
    "openspiel-mcts", "OpenSpiel's MCTS, at 100 simulations", "rlapps_games.referees:openspiel_mcts"
)
_UCT = Baseline("uct", "Search with 1,000 random playouts a move", "rlapps.api.games:uct_player")

# Features are already near 1, and a game is won at its end, however late.
_AGAINST_AN_OPPONENT = {
    "deep": Recipe(
        settings={"net_arch": (128, 128), "activation": "relu", "normalize_observations": False}
        | {"n_envs": 128, "gamma": 1.0}
    ),
    "ppo": Recipe(500_000, {"n_steps": 32, "n_epochs": 4, "batch_size": 512, "ent_coef": 0.01}),
    "dqn": Recipe(300_000, {"gradient_steps": 8, "target_update_interval": 2048}),
    "rainbow": Recipe(300_000, {"gradient_steps": 8, "target_update_interval": 2048}),
}
# A default player searches no more than its referee, so that the score compares like with like.
_AS_SPIEL_MCTS = {"simulations": 100}
_AS_MATERIAL = {"simulations": 30}  # It looks at a position for each legal move: about 30.
_LONG_GAMES = _AS_SPIEL_MCTS | {"training_simulations": 16, "td_lambda": 0.95, "n_games": 128}
_SPIEL_SEARCH = {"mcts": Recipe(settings=_AS_SPIEL_MCTS)}


def _board_game(
    name: str,
    summary: str,
    options: str,
    baselines: tuple[Baseline, ...],
    episodes: int,
    recipes: Mapping[str, Recipe],
) -> Task:
    """The first of the recipes is the default agent's."""
    return Task(
        id=f"games/{name}",
        summary=summary,
        problem=f"rlapps_games.tasks:{name.replace('-', '_')}",
        options=f"rlapps_games.tasks:{options}Options",
        tuning=Tuning(next(iter(recipes)), {**_AGAINST_AN_OPPONENT, **recipes}),
        baselines=(*baselines, _RANDOM),
        score=Score("share of points", sample="game", margin=0.02),
        length_metric="moves",
        episodes=episodes,
    )


def _referee(id: str, summary: str) -> Baseline:
    return Baseline(id, summary, f"rlapps_games.referees:{id}")


def _board_games() -> list[Task]:
    return [
        _board_game(
            "tic-tac-toe",
            "Three in a row, against perfect play",
            "TicTacToe",
            (_referee("perfect", "A random one of the best moves"),),
            500,
            {
                "alphazero": Recipe(30_000, {"net_arch": (64, 64), "n_games": 128}),
                "td-self-play": Recipe(20_000, {"network": "n-tuples", "learning_rate": 0.1}),
            },
        ),
        _board_game(
            "connect-four",
            "Four in a row, on seven columns",
            "ConnectFour",
            (_UCT,),
            98,
            {
                "alphazero": Recipe(1_000_000, {"simulations": 600, "random_plies": 14}),
                "td-self-play": Recipe(200_000, {"network": "n-tuples", "max_lookahead": 5}),
            },
        ),
        _board_game(
            "othello",
            "Othello, or Reversi, against the published square-weight players",
            "Othello",
            (
                _referee("bench", "BENCH, the evolved square weights of Yoshioka et al."),
                _referee("heur", "HEUR, the standard hand-made square weights"),
            ),
            472,
            {
                "td-self-play": Recipe(
                    120_000,
                    {"network": "n-tuples", "max_lookahead": 4, "learning_rate": 0.03}
                    | {"epsilon": 0.03, "style_noise": 0.08, "random_plies": 8, "margins": True},
                ),
                "alphazero": Recipe(500_000),
            },
        ),
        _board_game(
            "backgammon",
            "Backgammon with gammons and no cube, as TD-Gammon played it",
            "Backgammon",
            (
                _referee("pubeval", "Tesauro's public linear player"),
                _referee("gnubg", "GNU Backgammon at 0-ply, if gnubg-nn is installed"),
            ),
            2000,
            {
                "td-self-play": Recipe(
                    300_000,
                    {
                        "epsilon": 0.0,
                        "hidden": 96,
                        "learning_rate": 0.05,
                        "learning_rate_final": 0.001,
                    },
                ),
                "alphazero": Recipe(200_000, {"random_plies": 0, "simulations": 50}),
                "mcts": Recipe(settings={"simulations": 100}),
            },
        ),
        _board_game(
            "checkers",
            "English draughts, on OpenSpiel's rules",
            "Spiel",
            (_SPIEL_MCTS,),
            60,
            {"alphazero": Recipe(450_000, _LONG_GAMES | {"random_plies": 50}), **_SPIEL_SEARCH},
        ),
        _board_game(
            "go",
            "Go on a small board, on OpenSpiel's rules",
            "Go",
            (_SPIEL_MCTS,),
            100,
            {
                "alphazero": Recipe(300_000, _LONG_GAMES | {"random_plies": 20, "considered": 8}),
                **_SPIEL_SEARCH,
            },
        ),
        _board_game(
            "chess",
            "Chess, on OpenSpiel's rules; a CPU teaches it only the first steps",
            "Chess",
            (_referee("material", "Mates if it can, or else takes the most that it can"),),
            40,
            {
                "alphazero": Recipe(
                    60_000,
                    _LONG_GAMES
                    | _AS_MATERIAL
                    | {"net_arch": (128, 64), "random_plies": 60, "considered": 8}
                    | {"n_games": 64, "replays": 4, "buffer_size": 50_000},
                )
            },
        ),
        _board_game(
            "openspiel",
            "Any OpenSpiel game for two players with perfect information",
            "AnySpiel",
            (_SPIEL_MCTS,),
            40,
            {"alphazero": Recipe(100_000, _LONG_GAMES), **_SPIEL_SEARCH},
        ),
    ]


def _video_games() -> list[Task]:
    random = (Baseline("random", "Any action", "rlapps.api:random_policy"),)
    small = {"network": "mlp", "activation": "relu", "normalize_observations": False}
    screens = {"frame_stack": 4, "activation": "relu", "net_arch": (512,), "n_envs": 8}
    replaying = {"learning_rate": 1e-4, "batch_size": 32, "gradient_steps": 2}
    replaying |= {"learning_starts": 5000, "target_update_interval": 2000, "buffer_size": 100_000}
    return [
        Task(
            id="games/minatar",
            summary="Five Atari games in miniature, on 10 by 10 pixels",
            problem="rlapps_games.pixels:minatar",
            options="rlapps_games.pixels:MinAtarOptions",
            tuning=Tuning(
                "ppo",
                {
                    "deep": Recipe(1_000_000, small | {"n_envs": 64}),
                    "ppo": Recipe(
                        2_000_000,
                        {"n_steps": 64, "n_epochs": 3, "batch_size": 512}
                        | {"learning_rate": 4e-3, "ent_coef": 0.01},
                    ),
                    "dqn": Recipe(1_000_000, {"gradient_steps": 4, "learning_rate": 1e-3}),
                },
            ),
            baselines=random,
            score=Score("points"),
        ),
        Task(
            id="games/atari",
            summary="Atari 2600 games from the screen; good scores take a GPU and hours",
            problem="rlapps_games.pixels:atari",
            options="rlapps_games.pixels:AtariOptions",
            tuning=Tuning(
                "ppo",
                {
                    "deep": Recipe(100_000, screens),
                    "ppo": Recipe(
                        100_000,
                        {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "clip_range": 0.1}
                        | {"learning_rate": 2.5e-4, "ent_coef": 0.01, "normalize_rewards": False},
                    ),
                    "dqn": Recipe(settings=replaying),
                    "rainbow": Recipe(settings=replaying),
                },
            ),
            baselines=random,
            score=Score("points", measure="points"),
            episodes=10,
            explores=True,  # A greedy policy can wait for ever for a ball that it never serves.
        ),
    ]


@hookimpl
def rlapps_tasks() -> list[Task]:
    return _board_games() + _video_games()


@hookimpl
def rlapps_operations() -> list[Operation]:
    builds = {
        "tic-tac-toe-rules": "tic_tac_toe:TicTacToe",
        "connect-four-rules": "connect_four:ConnectFour",
        "othello-rules": "othello:Othello",
        "backgammon-rules": "backgammon:Backgammon",
        "openspiel-rules": "openspiel:OpenSpielGame",
        "checkers-rules": "checkers:Checkers",
        "go-rules": "go:Go",
        "chess-rules": "chess:Chess",
        "tic-tac-toe-perfect": "tic_tac_toe:Perfect",
        "othello-square-weights": "othello:SquareWeights",
        "backgammon-pubeval": "backgammon_players:Pubeval",
        "backgammon-gnubg": "backgammon_players:GnuBackgammon",
        "openspiel-mcts": "openspiel:SpielMcts",
        "chess-material": "chess:Material",
    }
    return [Operation(name, 1, f"rlapps_games.{build}") for name, build in builds.items()]


@hookimpl
def rlapps_commands() -> list[Command]:
    summary = "Play against a game's policy, or rate several in a tournament"
    return [Command("games", summary, "rlapps_games.commands:command")]
