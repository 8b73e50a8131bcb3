"""What a game's problem offers its agents, and how they assemble a policy for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rlapps.envs.game import Game
from rlapps.policy.assembly import assemble
from rlapps.policy.manifest import DiscreteHead, RequestOption, Sampling
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, Stage, stage
from rlapps.spaces import Discrete

GAME = "a two-player game"


@dataclass(frozen=True, eq=False)
class Contest:
    """What a problem offers as "a two-player game"."""

    game: Game
    rules: Stage  # The operation that builds the game.
    opponent: Callable[[], Policy]  # For learning against a fixed one.
    plies: int  # How many moves an opening has.


def game_policy(
    problem: PolicySpec,
    stages: Sequence[Stage],
    head: DiscreteHead,
    *,
    mixed: Sampling = False,
    options: Mapping[str, RequestOption] | None = None,
) -> Policy:
    """A policy for a game's problem. The last of the `stages` is a Player."""
    contest: Contest = problem.offers[GAME]
    slots = Discrete(n=contest.game.slots)
    stages = [contest.rules, *stages]
    return assemble(problem, stages, head, mixed=mixed, choices=slots, options=options)


def random_player(problem: PolicySpec) -> Policy:
    """A policy that takes any legal move with equal probability."""
    head = DiscreteHead(scores="probabilities")
    return game_policy(problem, [stage("game-choice")], head, mixed=True)
