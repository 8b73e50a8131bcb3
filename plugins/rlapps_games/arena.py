"""A round-robin tournament among policies and baselines."""

import logging
import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from rlapps.api import Policy, Problem, UserError, load_policy
from rlapps.api.games import GAME, Entrant, game_task, home_of, openings, play_match, player_of
from rlapps_games import rlapps_tasks
from rlapps_games.elo import ratings

log = logging.getLogger("rlapps.games")


def with_options(text: str) -> tuple[str, dict[str, int]]:
    """NAME,simulations=50 as the name and its options."""
    name, options = text, {}
    while parts := re.fullmatch(r"(.+),(\w+)=(-?\d{1,18})", name):
        name, options[parts[2]] = parts[1], int(parts[3])
    return name, options


def entrants_of(texts: Sequence[str], task: str | None) -> tuple[Problem, list[Entrant]]:
    """A baseline's id means the baseline. The game is the first policy's, or else the task's."""
    named = [with_options(text) for text in texts]
    problem, baselines = game_task(task) if task else (None, {})
    bundled = {baseline.id for each in rlapps_tasks() for baseline in each.baselines}
    policies: dict[str, Policy] = {}
    for name, _ in named:
        if name not in {*bundled, *baselines, *policies}:
            policies[name] = load_policy(name)
            if problem is None:
                problem, baselines = home_of(policies[name])
    if problem is None:
        raise UserError("These are all baselines. Name their game, such as --task games/othello.")
    entrants = []
    for name, options in named:
        policy = policies.get(name) or (baselines[name]() if name in baselines else None)
        if policy is None:
            known = ", ".join(id for id, make in baselines.items() if make())
            raise UserError(f"The baseline {name} cannot play here. These can: {known}.")
        game, wanted = player_of(policy).game.name, problem.offers[GAME].game.name
        if game != wanted:
            raise UserError(f"{name} plays {game}, but this tournament is of {wanted}.")
        player_of(policy).checked(options)
        entrants.append(Entrant(policy, options))
    return problem, entrants


def tournament(texts: Sequence[str], task: str | None, games: int, seed: int) -> dict[str, Any]:
    """Two players that always play alike never get the same opening twice with the same colours."""
    if len(set(texts)) < max(len(texts), 2):
        raise UserError("Name two or more players, each once.")
    if games % 2:
        raise UserError("--games must be even, as each opening is played with both colours.")
    problem, entrants = entrants_of(texts, task)
    contest = problem.offers[GAME]
    game, results, matches = contest.game, {}, []
    for first, second in combinations(range(len(texts)), 2):
        pair = entrants[first], entrants[second]
        varies = any(each.manifest.explores or player_of(each).draws for each, _ in pair)
        rng, deepen = np.random.default_rng(seed), not (varies or game.has_chance)
        starts = openings(game, contest.plies, games // 2, rng, deepen)
        points, _ = play_match(*pair, starts, games, seed)
        results[first, second] = (1 + np.sign(points)) / 2
        won, drawn, lost = (int((np.sign(points) == sign).sum()) for sign in (1, 0, -1))
        log.info("%s against %s: +%d =%d -%d", texts[first], texts[second], won, drawn, lost)
        matches.append(
            {"first": texts[first], "second": texts[second], "won": won, "drawn": drawn}
            | {"lost": lost, "points_per_game": float(points.mean())}
        )
    players: list[dict[str, Any]] = []
    for i, rating in enumerate(ratings(len(texts), results)):
        shares = [
            r.mean() if pair[0] == i else 1 - r.mean() for pair, r in results.items() if i in pair
        ]
        players.append({"id": texts[i], "elo": rating._asdict(), "score": float(np.mean(shares))})
    players.sort(key=lambda player: -player["elo"]["mean"])
    return {"game": contest.game.name, "games": games, "players": players, "matches": matches}
