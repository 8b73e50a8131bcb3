"""`rlapps games`. It parses and prints."""

from pathlib import Path

import click

from rlapps.api import print_table
from rlapps.api.commands import json_option, print_json


@click.group()
def command() -> None:
    """Play against a game's policy, or rate several in a tournament.

    A player is a policy or a baseline, with any options after commas: my-go,simulations=50
    """


_task = click.option("--task", metavar="TASK", help="The game, if only baselines are named.")


@command.command()
@click.argument("player", metavar="POLICY")
@click.option("--second", is_flag=True, help="Let the policy move first.")
@click.option("--position", metavar="TEXT|FILE", help="Start from here, or where a PGN ends.")
@click.option("--seed", type=click.IntRange(0), help="For the dice; by default, new ones.")
@_task
def play(
    player: str, second: bool, position: str | None, seed: int | None, task: str | None
) -> None:
    """Play a game against POLICY, with hints and undo.

    Set its strength as in my-go,simulations=50 or games-othello,lookahead=2
    """
    from rlapps.api.tables import open_text
    from rlapps_games.arena import entrants_of
    from rlapps_games.terminal import Sitting

    if position and position.lower().endswith((".pgn", ".pdn", ".fen", ".txt")):
        with open_text(Path(position), 2**24) as file:
            position = file.read()
    _, ((policy, options),) = entrants_of([player], task)
    policy.name = policy.name or player
    Sitting(policy, options, position, second, seed).run()


@command.command()
@click.argument("players", nargs=-1, required=True)
@click.option(
    "--games",
    type=click.IntRange(2, 1_000_000),
    default=100,
    show_default=True,
    help="For each pair.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="For the openings and the dice.")
@_task
@json_option
def arena(players: tuple[str, ...], games: int, seed: int, task: str | None, as_json: bool) -> None:
    """Rate PLAYERS, which are policies or baselines, in a round robin.

    For example: rlapps games arena games-othello games-othello,lookahead=2 bench heur random
    """
    from rlapps_games.arena import tournament

    result = tournament(players, task, games, seed)
    if as_json:
        print_json(result)
        return
    rows = [
        [
            p["id"],
            f"{p['elo']['mean']:+.0f}",
            "{low:+.0f} to {high:+.0f}".format(**p["elo"]),
            f"{p['score']:.1%}",
        ]
        for p in result["players"]
    ]
    print_table(["player", "Elo", "95% interval", "score"], rows)
    click.echo(f"\nUp to {games:,} games of {result['game']} for each pair. The ratings average 0.")
