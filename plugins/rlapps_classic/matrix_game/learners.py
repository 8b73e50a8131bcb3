"""Three ways to learn a matrix game by playing it against oneself."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlapps.api import Floats, Integers, Job, Policy, Progress, Settings, kernel, normal, uniform
from rlapps.api.agents import Learner, State
from rlapps.api.kernels import Rng, compiled
from rlapps_classic.matrix_game import PAYOFFS
from rlapps_classic.matrix_game.games import MatrixGame, maximin
from rlapps_classic.matrix_game.problem import mixed_policy

_GAMES_BETWEEN_SOLUTIONS = 1000


class RegretMatchingSettings(Settings):
    plus: bool = Field(False, description="Forget negative regrets (Tammelin, 2014)")


class WolfPhcSettings(Settings):
    learning_rate: float = Field(0.02, gt=0, le=1, description="First step size of the values")
    win_rate: float = Field(4e-5, gt=0, le=1, description="First step of a strategy that wins")
    lose_ratio: float = Field(2.0, ge=1, le=100, description="How much longer a losing one's is")
    half_life: float = Field(100_000, gt=0, description="Games in which a strategy's step halves")
    epsilon: float = Field(0.1, ge=0, le=1, description="First share that is spread evenly")
    strategy: Literal["last", "average"] = Field("average", description="Which one is served")


class MinimaxQSettings(Settings):
    epsilon: float = Field(0.5, gt=0, le=1, description="Chance of a random action")


class Play(NamedTuple):
    """Arrays are by player and then by its action. The player with fewer leaves the rest alone."""

    payoffs: Floats  # Lastly by the other's action.
    counts: Integers
    noise: float
    rng: Rng
    games: Integers
    strategies: Floats
    totals: Floats  # The sum of the strategies so far.
    values: Floats  # Of each action: its regret, or its expected payoff.


class Rates(NamedTuple):
    learning_rate: float
    win_rate: float
    lose_ratio: float
    half_life: float
    epsilon: float


@kernel
def _draw(play: Play, player: int) -> int:
    left, action = uniform(play.rng), 0
    for earlier in range(play.counts[player] - 1):
        left -= play.strategies[player, earlier]
        action += left >= 0
    return action


@kernel
def _payoff(play: Play, player: int, action: int, other: int) -> float:
    payoff: float = play.payoffs[player, action, other]
    return payoff + play.noise * normal(play.rng) if play.noise else payoff


@kernel
def match_regrets(play: Play, floor: float, player: int, other: int) -> None:
    """Hart and Mas-Colell (2000): each action's chance goes by its positive regret."""
    count, expected, total = play.counts[player], 0.0, 0.0
    regrets, mix = play.values[player], play.strategies[player]
    for action in range(count):
        payoff = _payoff(play, player, action, other)
        regrets[action] += payoff
        expected += mix[action] * payoff
        play.totals[player, action] += mix[action]
    for action in range(count):
        regrets[action] = max(regrets[action] - expected, floor)
        total += max(regrets[action], 0.0)
    for action in range(count):
        mix[action] = max(regrets[action], 0.0) / total if total else 1 / count


@kernel
def climb(play: Play, player: int, win_step: float, lose_step: float, epsilon: float) -> None:
    """WoLF-PHC (Bowling and Veloso, 2002). A player wins if it does better than its average would.

    It explores by a floor under each action. Random actions on top of the strategy would leave
    their mix at the equilibrium, and the strategy itself beside it.
    """
    count, values, mix = play.counts[player], play.values[player], play.strategies[player]
    best, lead = 0, 0.0
    for action in range(count):
        play.totals[player, action] += mix[action]
        lead += (mix[action] - play.totals[player, action] / play.games[0]) * values[action]
        best = action if values[action] > values[best] else best
    step = (win_step if lead > 0 else lose_step) / (count - 1)
    for action in range(count):
        if action != best:
            moved = min(mix[action] - epsilon / count, step)
            mix[action] -= moved
            mix[best] += moved


@kernel
def _play_regret_matching(play: Play, floor: float, games: int) -> None:
    for _ in range(games):
        row, column = _draw(play, 0), _draw(play, 1)
        match_regrets(play, floor, 0, column)
        match_regrets(play, floor, 1, row)
    play.games[0] += games


@kernel
def _play_wolf_phc(play: Play, rates: Rates, games: int) -> None:
    for _ in range(games):
        play.games[0] += 1
        # Values and exploration fade more slowly than the strategies' steps, and so keep up.
        fading = rates.half_life / (rates.half_life + play.games[0])
        slower, step = np.sqrt(fading), rates.win_rate * fading
        moves = _draw(play, 0), _draw(play, 1)
        for player in range(2):
            own = moves[player]
            error = _payoff(play, player, own, moves[1 - player]) - play.values[player, own]
            play.values[player, own] += rates.learning_rate * slower * error
            climb(play, player, step, step * rates.lose_ratio, rates.epsilon * slower)


class _SelfPlay(Learner):
    def __init__(self, job: Job) -> None:
        self.game: MatrixGame
        self.job, (self.game, noise) = job, job.problem.offers[PAYOFFS]
        counts = np.array(self.game.payoffs.shape[1:])
        payoffs = np.zeros((2, counts.max(), counts.max()))
        for player, count in enumerate(counts):
            payoffs[player, :count, : counts[1 - player]] = self.game.own(player)
        even = (np.arange(counts.max()) < counts[:, None]) / counts[:, None]
        tables = even, np.zeros(even.shape), np.zeros(even.shape)
        self.play = Play(payoffs, counts, noise, job.rng(), np.zeros(1, np.int64), *tables)

    def _policy_of(self, weights: Floats) -> Policy:
        mixes = [weights[player, :count] for player, count in enumerate(self.play.counts)]
        return mixed_policy(self.job.problem, mixes)

    def _average(self) -> Policy:
        return self._policy_of(self.play.totals + self.play.strategies)

    def state(self) -> State:
        kept = ("rng", "games", "strategies", "totals", "values")
        return {name: getattr(self.play, name) for name in kept}


class RegretMatching(_SelfPlay):
    """Each player knows its own payoffs, and sees the other's action. The average is served."""

    def __init__(self, job: Job, settings: RegretMatchingSettings) -> None:
        super().__init__(job)
        self.floor = 0.0 if settings.plus else -np.inf

    def advance(self, steps: int) -> Progress:
        compiled(_play_regret_matching)(self.play, self.floor, steps)
        return Progress(int(self.play.games[0]), {})

    def policy(self) -> Policy:
        return self._average()


class WolfPhc(_SelfPlay):
    """Each player sees only its own action and payoff."""

    def __init__(self, job: Job, settings: WolfPhcSettings) -> None:
        super().__init__(job)
        self.last = settings.strategy == "last"
        self.rates = Rates(*(float(getattr(settings, name)) for name in Rates._fields))
        for player in range(2):  # So that every action looks worth trying, whatever the scale.
            self.play.values[player] = self.game.own(player).max()

    def advance(self, steps: int) -> Progress:
        compiled(_play_wolf_phc)(self.play, self.rates, steps)
        return Progress(int(self.play.games[0]), {})

    def policy(self) -> Policy:
        return self._policy_of(self.play.strategies) if self.last else self._average()


class MinimaxQ(_SelfPlay):
    """Littman (1994). With one state and steps of 1/n, each value is a mean of payoffs."""

    def __init__(self, job: Job, settings: MinimaxQSettings) -> None:
        super().__init__(job)
        self.epsilon = settings.epsilon
        self.sums, self.visits = np.zeros(self.game.payoffs.shape), np.zeros(self.play.counts)

    def advance(self, steps: int) -> Progress:
        play, goal = self.play, self.play.games[0] + steps
        while play.games[0] < goal:
            games = min(_GAMES_BETWEEN_SOLUTIONS, self.job.steps)
            rng = np.random.default_rng([play.rng[0], play.games[0].astype(np.uint64)])
            rows, columns = (
                rng.choice(count, games, p=mix[:count] + self.epsilon * (1 / count - mix[:count]))
                for count, mix in zip(play.counts, play.strategies, strict=True)
            )
            seen = self.game.payoffs[:, rows, columns] + rng.normal(0, play.noise, (2, games))
            for sums, own in zip(self.sums, seen, strict=True):
                np.add.at(sums, (rows, columns), own)
            np.add.at(self.visits, (rows, columns), 1)
            play.games[0] += games
            means = self.sums / np.maximum(self.visits, 1)
            # A joint action that was never tried counts as the best so far, so that it is tried.
            best = means[:, self.visits > 0].max(axis=1)[:, None, None]
            learned = self.game._replace(payoffs=np.where(self.visits, means, best))
            for player, count in enumerate(play.counts):
                play.strategies[player, :count] = maximin(learned.own(player))
        return Progress(int(play.games[0]), {})

    def policy(self) -> Policy:
        return self._policy_of(self.play.strategies)

    def state(self) -> State:
        return super().state() | {"sums": self.sums, "visits": self.visits}
