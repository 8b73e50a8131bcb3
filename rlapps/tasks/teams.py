"""A problem for several members who act at the same time."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rlapps.envs.env import MakeEnv
from rlapps.envs.spec import return_of
from rlapps.policy.spec import Stage
from rlapps.spaces import Space, example_row
from rlapps.spaces.nested import ACTS, Team
from rlapps.tasks.problem import Problem


class Member(NamedTuple):
    """One member of a team: what it sees and what it can do."""

    observations: Space
    actions: Space
    masked: bool = False
    guards: tuple[Stage, ...] = ()  # As a Problem's, on this member's own columns.


def team_problem(
    members: Mapping[str, Member],
    make_env: MakeEnv,
    max_steps: int,
    *,
    own_rewards: bool = True,
    measures: Sequence[str] = (),
    hidden: int = 0,
    **fields: Any,
) -> Problem:
    """The simulator's rows hold the members in turn: observations, actions and masks alike.

    An observation goes on with a status for each member, 1 if it acts and 0 if it is out, and then
    with the `hidden` columns of `Team`. A step's reward is the team's, and makes the score. With
    `own_rewards`, the first measures are the members' rewards, and each learns from its own.
    The other `fields` are those of Problem. Its `guards` get the whole team's rows, and come after
    the members' own.
    """
    names = tuple(members)
    seen, done, masked, _ = zip(*members.values(), strict=True)
    observations = Team(of="observations", keys=names, parts=seen, hidden=hidden)
    example = observations.blank()
    example[observations.statuses] = ACTS
    for place, space in zip(observations.places, seen, strict=True):
        example[place] = example_row(space)
    fields.setdefault("example", tuple(example.tolist()))
    discount = fields.get("discount", 1.0)
    return Problem(
        observations,
        Team(of="actions", keys=names, parts=done),
        make_env,
        max_steps,
        masked=any(masked),
        measures=(*map(return_of, names if own_rewards else ()), *measures),
        members={
            name: Problem(make_env=None, max_steps=max_steps, discount=discount, **its._asdict())
            for name, its in members.items()
        },
        **fields,
    )


def spaces_of(problem: Problem) -> tuple[Team, Team]:
    """A team's observations and actions."""
    assert isinstance(problem.observations, Team) and isinstance(problem.actions, Team)
    return problem.observations, problem.actions
