"""A matrix game as a team of two, scored by its exact exploitability."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import (
    Booleans,
    Discrete,
    Dynamics,
    Floats,
    Policy,
    Problem,
    Settings,
    UserError,
    kernel,
    normal,
    stage,
)
from rlapps.api.kernels import Rng
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.api.scoring import Estimate, Measurement, Sample
from rlapps.api.teams import Member, assemble_team, team_problem
from rlapps_classic.matrix_game import PAYOFFS, ZERO_SUM
from rlapps_classic.matrix_game.games import (
    BUILT_IN,
    PLAYERS,
    MatrixGame,
    maximin,
    returns_and_regrets,
)
from rlapps_classic.matrix_game.payoff_file import Cells, read_game

_MOST_TOLD = 10


class Options(Settings):
    game: Literal[tuple(BUILT_IN)] | None = Field(  # type: ignore[valid-type]
        None, description="A built-in game; with no --data, uneven-rps"
    )
    cells: Cells = Field("auto", description="Whether a cell such as 3,5 is a number or a pair")
    noise: float = Field(0.0, ge=0, le=1e12, description="Deviation of the payoffs seen in play")


class Stakes(NamedTuple):
    payoffs: Floats
    noise: float


class Offer(NamedTuple):
    """What the problem offers to the agents that need a payoff table."""

    game: MatrixGame
    noise: float


@kernel
def _reset(stakes: Stakes, earned: Floats, rng: Rng, observation: Floats, mask: Booleans) -> None:
    observation[2] = observation[3] = 1.0  # Both act, and neither has anything to see.


@kernel
def _step(
    stakes: Stakes, earned: Floats, rng: Rng, action: Floats, observation: Floats, mask: Booleans
) -> tuple[float, bool]:
    for player in range(2):
        payoff = stakes.payoffs[player, int(action[0]), int(action[1])]
        earned[player] = payoff + stakes.noise * normal(rng)
    return (earned[0] + earned[1]) / 2, True


@kernel
def _measure(stakes: Stakes, earned: Floats, measures: Floats) -> None:
    measures[0], measures[1] = earned[0], earned[1]


def strategies_of(policy: Policy) -> list[Floats]:
    """Each player's chances, as the policy is served by default."""
    strategies = []
    for member in map(policy.member, PLAYERS):
        scores = member.scores(np.zeros((1, 1)), member.initial_states(1))[0]
        head = member.head
        assert hasattr(head, "distribution")
        strategies.append(head.distribution(scores, None, member.manifest.samples(None))[0])
    return strategies


def mixed_policy(problem: Problem, strategies: Sequence[Floats]) -> Policy:
    """Its likeliest action alone could be exploited, so it samples whatever a request says."""
    head, one = DiscreteHead(scores="probabilities"), np.ones(1, np.int64)
    tables = [stage("table", sizes=one, values=mix[None] / mix.sum()) for mix in strategies]
    players = zip(problem.members.items(), tables, strict=True)
    return assemble_team(
        problem,
        {name: assemble(its, [table], head, mixed="always") for (name, its), table in players},
    )


def uniform_policy(problem: Problem) -> Policy:
    game: MatrixGame = problem.offers[PAYOFFS].game
    return mixed_policy(problem, [np.ones(len(actions)) for actions in game.actions])


def solved(problem: Problem) -> Policy | None:
    game: MatrixGame = problem.offers[PAYOFFS].game
    if not game.is_zero_sum:
        return None
    return mixed_policy(problem, [maximin(game.own(player)) for player in range(2)])


def _judge(game: MatrixGame, policy: Policy, sample: Sample) -> Measurement:
    strategies = strategies_of(policy)
    returns, regrets = returns_and_regrets(game, strategies)
    metrics = {f"return/{name}": float(its) for name, its in zip(PLAYERS, returns, strict=True)}
    mixes = {
        player: dict(zip(actions, mix.tolist(), strict=True))
        for player, actions, mix in zip(PLAYERS, game.actions, strategies, strict=True)
    }
    score, total = float(regrets.mean()), {"nash_conv": float(regrets.sum())}
    return Measurement(Estimate(score, score, score), metrics | total, None, {"strategies": mixes})


def _explain(game: MatrixGame, policy: Policy) -> str:
    sentences = []
    for player, actions, mix in zip(PLAYERS, game.actions, strategies_of(policy), strict=True):
        order = [i for i in np.argsort(-mix, kind="stable") if mix[i] >= 0.0005]
        told = [f"{actions[i]} {mix[i]:.1%}" for i in order[:_MOST_TOLD]]
        more = " and others" * (len(order) > _MOST_TOLD)
        sentences.append(f"The {player} player plays {', '.join(told)}{more}.")
    return " ".join(sentences)


def _described(game: MatrixGame) -> str:
    rows, columns = map(len, game.actions)
    return f"The game is {rows} by {columns} and {'zero' if game.is_zero_sum else 'general'}-sum."


def read(options: Options, data: Sequence[Path]) -> list[str]:
    game = read_game(data[0], options.cells)
    return [
        _described(game),
        *(
            f"The {player} player chooses {Discrete(n=len(names), values=names).describe()}, "
            f"and gets from {payoffs.min() + 0:g} to {payoffs.max() + 0:g}."
            for player, names, payoffs in zip(PLAYERS, game.actions, game.payoffs, strict=True)
        ),
    ]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    if data and options.game:
        raise UserError("Give a payoff table with --data, or a built-in game, but not both.")
    game = read_game(data[0], options.cells) if data else BUILT_IN[options.game or "uneven-rps"]
    offer = Offer(game, options.noise)
    return team_problem(
        {
            player: Member(Discrete(n=1), Discrete(n=len(actions), values=actions))
            for player, actions in zip(PLAYERS, game.actions, strict=True)
        },
        Dynamics(_reset, _step, Stakes(game.payoffs, options.noise), 2, _measure),
        max_steps=1,
        offers=dict.fromkeys([PAYOFFS, ZERO_SUM][: 1 + game.is_zero_sum], offer),
        judge=partial(_judge, game),
        explain=partial(_explain, game),
        notes=(_described(game),),
    )
