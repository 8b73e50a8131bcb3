"""A game as a problem, whose score is the share of the points in a match against a referee."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from rlapps.envs.game import OVER, Game, States
from rlapps.envs.game_env import OpponentEnv
from rlapps.errors import UserError
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.plugin.settings import checked
from rlapps.policy.contests import GAME, Contest
from rlapps.policy.players import player_of
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Box, Discrete, Floats
from rlapps.spaces.notation import Notation
from rlapps.stats.intervals import Estimate, exactly, mean_of, ratio_samples
from rlapps.tasks.problem import Problem
from rlapps.tasks.scoring import VALIDATION, Measurement, Sample
from rlapps.tasks.views import View

Makers = dict[str, Callable[[], Policy | None]]

VALIDATION_SIMULATIONS = 16
_AT_ONCE, _DEEPEST = 512, 12
_SEARCHES = ("simulations", "referee_simulations")  # Metrics: a score means little without them.


class Entrant(NamedTuple):
    """A side in a match: a policy, and its request options such as `simulations`."""

    policy: Policy
    options: Mapping[str, int] = {}


def openings(game: Game, plies: int, count: int, rng: np.random.Generator, deepen: bool) -> States:
    """`count` of the different positions after so many moves.

    If there are too few, they are repeated. With `deepen` they come from later in the game instead,
    though within its first third, so there may be fewer than `count`.
    """
    states = game.start(count if game.has_chance else 1)
    for ply in range(max(plies, min(_DEEPEST, game.longest // 3) * deepen)):
        if ply >= plies and len(states) >= count:
            break
        states = game.settle(states, rng)
        states = states[game.status(states).phases != OVER]
        moves = game.legal(states)
        some = rng.permutation(len(moves.codes))[: max(8 * count, 2000)]
        following = game.play(states[moves.owners[some]], moves.codes[some])
        following = following[game.status(following).phases != OVER]
        if not len(following):
            break
        firsts = {row.tobytes(): i for i, row in enumerate(game.encode(following))}
        states = following[list(firsts.values())]
    order = rng.permutation(len(states))
    return states[order[:count] if deepen else np.resize(order, count)]


def play_match(
    first: Entrant, second: Entrant, starts: States, games: int, *entropy: int
) -> tuple[Floats, Floats]:
    """The first entrant's points in each game, and its length. Each start serves both colours.

    It plays fewer `games` if the starts run out.
    """
    games = min(games, 2 * len(starts))
    game, points, lengths = player_of(first.policy).game, np.zeros(games), np.zeros(games)
    for begin in range(0, games, _AT_ONCE):
        # Chance has a generator of its own, so that every policy meets the same dice.
        chance_rng, *rngs = np.random.default_rng([*entropy, begin]).spawn(3)
        numbers = np.arange(begin, min(begin + _AT_ONCE, games))
        states, colours = game.settle(starts[numbers // 2], chance_rng), numbers % 2
        while (going := (status := game.status(states)).phases != OVER).any():
            for seat, (entrant, rng) in enumerate(zip((first, second), rngs, strict=True)):
                if (turn := going & (status.sides == colours ^ seat)).any():
                    codes = player_of(entrant.policy).moves(states[turn], rng, entrant.options)
                    states[turn] = game.play(states[turn], codes)
            lengths[numbers] += going
            states = game.settle(states, chance_rng)
        points[numbers] = status.outcomes * (1 - 2 * colours)
    return points, lengths


def share_of_points(points: Floats) -> tuple[Estimate, Floats]:
    """And its samples. A draw gives each side half a point; a gammon gives its winner two."""
    stakes = np.maximum(abs(points), 1)
    samples = ratio_samples((stakes + points) / 2, stakes).round(12)
    return Estimate(*np.clip(mean_of(samples), 0, 1).tolist()), samples


def game_problem(
    rules: Stage,
    players: Mapping[str, Callable[[Problem], Policy]],
    referee: str,
    opponent: str | None = None,
    plies: int = 0,
    deepen: bool = False,
) -> Problem:
    """`rules` calls the operation that builds a Game. Scores are against `players[referee]`.

    Matches start after `plies` random moves. Set `deepen` for a referee that always plays alike, so
    that no game is counted twice. Agents that need a fixed opponent get `players[opponent]`.
    """
    build = load(host().operations[rules.call.key].build)
    game: Game = build(**rules.call.config, **rules.arrays)
    policy_of = cache(lambda name: players[name](problem))
    contest = Contest(game, rules, lambda: policy_of(opponent or referee), plies)

    def judge(policy: Policy, sample: Sample) -> Measurement:
        entrants = [Entrant(policy), Entrant(policy_of(referee))]
        if validating := sample.stream == VALIDATION:  # At full strength it would dwarf training.
            entrants = [Entrant(each, _validation_options(each)) for each, _ in entrants]
        rng = np.random.default_rng([sample.stream, sample.seed])
        deeper = plies + (deepen and validating)
        starts = openings(game, deeper, -(-sample.episodes // 2), rng, deepen)
        ours, theirs = entrants
        points, lengths = play_match(ours, theirs, starts, sample.episodes, *sample[:2])
        metrics = {"games_won": points > 0, "games_drawn": points == 0, "games_lost": points < 0}
        means = {name: float(values.mean()) for name, values in metrics.items()}
        if game.stakes > 1:
            means["points_per_game"] = float(points.mean())
        for name, (player, options) in zip(_SEARCHES, entrants, strict=True):
            if budget := player.manifest.options.get("simulations"):
                means[name] = float(options.get("simulations", budget.default))
        score, samples = share_of_points(points)
        return Measurement(score, means | {"moves": float(lengths.mean())}, samples)

    def make_env(inner: Problem, n_envs: int, steps: int) -> OpponentEnv:
        return OpponentEnv(game, player_of(contest.opponent()).moves, plies, inner, n_envs)

    view = View(
        features=Box(shape=(game.board.size,)),
        choices=Discrete(n=game.slots),
        make_env=make_env,
        first=(rules,),
        last=(stage("game-choice"),),
        masked=True,
        no_memory="A game's position says it all: leave frame_stack and lstm out.",
    )
    forms = " or ".join(filter(None, ["a list of moves", game.position_form]))
    problem = Problem(
        Notation(game=game.name, of="positions", summary=forms, example=game.example),
        Notation(game=game.name, of="moves", summary=f"a move, such as {game.move_form}"),
        None,
        game.longest,
        views=(view,),
        offers={GAME: contest},
        notes=(f"The score is against {referee}, with both colours.",),
        judge=judge,
        # With both colours from each opening, the referee would expect half against itself.
        hindsight=lambda sample: {referee: Measurement(exactly(0.5), {}, None)},
    )
    return problem


def _validation_options(policy: Policy) -> dict[str, int]:
    budget = policy.manifest.options.get("simulations")
    return {"simulations": min(budget.default, VALIDATION_SIMULATIONS)} if budget else {}


def game_task(id: str, options: Mapping[str, Any] | None = None) -> tuple[Problem, Makers]:
    """A game's problem, and the makers of its task's baselines."""
    task = host().task(id)
    if not (task.runs_user_code or task.data.at_least):
        chosen = checked(load(task.options), options or {}, "option", task.id)
        if GAME in (problem := load(task.problem)(chosen, ())).offers:
            able = [baseline for baseline in task.baselines if baseline.policy]
            return problem, {b.id: partial(load(b.policy or ""), problem) for b in able}
    raise UserError(f"{task.id} is not a two-player game.")


def home_of(policy: Policy) -> tuple[Problem, Makers]:
    """`game_task` for the task and options that a policy was trained with."""
    player_of(policy)
    if (trained := policy.manifest.provenance) is None:
        raise UserError(f"{policy.name} does not say what it was trained on. Give --task.")
    return game_task(trained.task, trained.options)
