"""Putting a policy together, for agents and baselines."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from rlapps.errors import DivergedError
from rlapps.policy.file import plugins_of
from rlapps.policy.heads import head_for
from rlapps.policy.manifest import (
    ContinuousHead,
    DiscreteHead,
    Head,
    Manifest,
    RequestOption,
    Sampling,
)
from rlapps.policy.reading import build_policy
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec, Stage, stage
from rlapps.policy.team import assemble_team
from rlapps.policy.trade_offs import TradeOff
from rlapps.spaces import Floats, Space, mask_columns
from rlapps.spaces.features import Candidates


def assemble(
    problem: PolicySpec,
    stages: Sequence[Stage],
    head: Head,
    *,
    mixed: Sampling = False,
    before: Sequence[Stage] = (),
    choices: Space | None = None,
    after: Sequence[Stage] = (),
    options: Mapping[str, RequestOption] | None = None,
    trade_off: TradeOff | None = None,
    reads: Sequence[tuple[int, int]] = (),
) -> Policy:
    """A policy for `problem`, with its spaces, mask and guards. A `mixed` one samples by default.

    The stages `before` derive features, `stages` score them, the head picks one of the `choices`,
    and the finishing stages `after` make an action of it. A request may set the `options`, and
    the `trade_off`, which every operation that is `Steerable` follows. `reads` is for a view: the
    manifest's `finishing_reads`, of the first stages `after`.
    """
    scoring, finishing = [*before, *stages], [*after, *problem.guards]
    stages = scoring + finishing
    tensors = {
        f"{i}.{k}": array for i, part in enumerate(stages) for k, array in part.arrays.items()
    }
    if not all(np.isfinite(array).all() for array in tensors.values()):
        raise DivergedError("the policy's weights are no longer finite")
    mask: Literal["none", "stored", "observed", "required"] = "none"
    if problem.masked:
        observed = problem.mask_observed and mask_columns(problem.observations)
        mask = "observed" if observed else "required"
    if (model := problem.exact_model) and model.pairs.sparse:
        mask = "stored"
        tensors |= {"mask.offsets": model.pairs.offsets, "mask.actions": model.pairs.actions}
    elif problem.stored_mask is not None:
        mask, tensors["mask"] = "stored", problem.stored_mask
    manifest = Manifest(
        **problem.manifest_fields,
        operations=tuple(part.call for part in scoring),
        feature_operations=len(before),
        choices=choices,
        finishing=tuple(part.call for part in finishing),
        finishing_reads=tuple(reads),
        opening=problem.opening,
        options=dict(options or {}),
        trade_off=trade_off,
        head=head,
        mask=mask,
        explores=mixed,
        plugins=plugins_of(part.call for part in stages),
    )
    return build_policy(manifest, tensors)


def unguarded(problem: PolicySpec, policy: Policy, exactly: bool = True) -> str:
    """A guard of the problem's, or of a member's, that the policy does not end with, if any.

    Unless `exactly`, a guard's limits may differ, as in a policy from an earlier version.
    """
    calls = policy.manifest.calls
    for place, guard in enumerate(problem.guards, len(calls) - len(problem.guards)):
        if place < len(policy.manifest.operations) or calls[place].id != guard.call.id:
            return guard.call.id
        arrays = policy.arrays_at(place)
        same = calls[place].model_dump_json() == guard.call.model_dump_json() and all(
            np.array_equal(arrays.get(name, ()), array) for name, array in guard.arrays.items()
        )
        if exactly and not same:
            return guard.call.id
    for name, member in problem.members.items():
        if member.guards and name not in policy.members:
            return member.guards[0].call.id
        if member.guards and (lost := unguarded(member, policy.members[name], exactly)):
            return lost
    return ""


def table_policy(
    problem: PolicySpec, scores: Floats, kind: Literal["values", "probabilities"] = "values"
) -> Policy:
    """A policy with a row of action values, or of probabilities, for each observation."""
    table = stage("table", sizes=problem.observations.columns.sizes, values=scores)
    return assemble(problem, [table], DiscreteHead(scores=kind), mixed=kind == "probabilities")


def model_policy(problem: PolicySpec, values: Floats) -> Policy:
    """A policy with a value for each legal pair of the problem's model."""
    assert problem.model is not None
    pairs = problem.model.pairs
    if not pairs.sparse:
        return table_policy(problem, pairs.table(values))
    layout = {"offsets": pairs.offsets, "actions": pairs.actions, "width": pairs.action_count}
    table = stage("sparse-table", values=values, **layout)
    return assemble(problem, [table], DiscreteHead(scores="values"))


def candidate_layout(observations: Space, actions: Candidates) -> dict[str, int]:
    return {"observed": len(observations.columns.sizes), "each": len(actions.features.names)}


def random_policy(problem: PolicySpec) -> Policy:
    """Uniform over the legal actions, or over each action's range."""
    if problem.members:
        return assemble_team(problem, {k: random_policy(v) for k, v in problem.members.items()})
    sizes = problem.actions.columns.sizes
    spread = ContinuousHead(noise=(3**-0.5,) * int((sizes == 0).sum()), distribution="uniform")
    head = head_for(problem.actions, DiscreteHead(scores="logits"), spread)
    zeros = stage("constant", values=np.zeros(np.maximum(sizes, 1).sum()))
    if isinstance(problem.actions, Candidates):
        zeros = stage("offered", **candidate_layout(problem.observations, problem.actions))
    return assemble(problem, [zeros], head, mixed=True)
