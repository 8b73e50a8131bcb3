"""A team in one file. Each member is a whole policy, which sees only its own observation."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError, unknown
from rlapps.policy.decisions import Decision, Decisions, faulty, located, map_batch, require_finite
from rlapps.policy.file import plugins_of
from rlapps.policy.manifest import Manifest, OperationCall, Role, TeamHead
from rlapps.policy.options import options_of
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import PolicySpec
from rlapps.spaces import Booleans, Floats, Integers, mask_columns
from rlapps.spaces.nested import ACTS, Team, columns_at, layout_of, slices_of
from rlapps.spaces.schemas import NULL, RequestField, object_schema


def assemble_team(problem: PolicySpec, policies: Mapping[str, Policy]) -> "TeamPolicy":
    """One policy from one for each of `problem.members`. What they share is stored once."""
    calls: list[OperationCall] = []
    tensors: dict[str, NDArray[Any]] = {}
    places: dict[bytes, int] = {}

    def place_of(call: OperationCall, arrays: Mapping[str, NDArray[Any]]) -> int:
        digest = sha256(call.model_dump_json().encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        if (place := places.setdefault(digest.digest(), len(calls))) == len(calls):
            calls.append(call)
            tensors.update({f"{place}.{name}": array for name, array in arrays.items()})
        return place

    members, roles = [policies[name] for name in problem.members], []
    for member in members:
        its = member.manifest
        own = [place_of(call, member.arrays_at(i)) for i, call in enumerate(its.calls)]
        kept = {k: getattr(its, k) for k in Role.model_fields}
        count, kept["mask"] = len(its.operations), "none" if its.mask == "none" else "required"
        roles.append(Role(**kept | {"operations": own[:count], "finishing": own[count:]}))
    for place, guard in enumerate(problem.guards, len(calls)):
        tensors.update({f"{place}.{name}": array for name, array in guard.arrays.items()})
    finishing = tuple(guard.call for guard in problem.guards)
    sampling = {member.manifest.explores for member in members}
    masked = (m.manifest.mask == "required" and not mask_columns(m.observations) for m in members)
    manifest = Manifest(
        **problem.manifest_fields,
        operations=tuple(calls),
        finishing=finishing,
        head=TeamHead(roles=tuple(roles)),
        mask="required" if any(masked) else "none",
        explores="always" if sampling == {"always"} else any(sampling),
        plugins=plugins_of([*calls, *finishing]),
    )
    return TeamPolicy(manifest, tensors)


def members_of(policy: Policy) -> Mapping[str, Policy]:
    """To build another team from, which gets the team's guards anew."""
    if not policy.members:
        raise UserError(f"{policy.name or 'This policy'} is not a team, so it has no members.")
    for name, member in policy.members.items():
        member.name = f"{policy.name} {name}".strip()
    return policy.members


class _Group(NamedTuple):
    """Members with the same policy, who decide in one batch. The rest are their columns."""

    policy: Policy
    statuses: Integers
    observations: Integers
    actions: Integers
    masks: Integers
    states: Integers


class TeamPolicy(Policy):
    """Observations, masks, states and actions are objects by member, of any of the members.

    A decision's probability is that of all its actions together. `info` has each member's.
    """

    observations: Team
    actions: Team
    informs = True

    def __init__(self, manifest: Manifest, tensors: Mapping[str, NDArray[Any]]) -> None:
        seen, done, head = manifest.observations, manifest.actions, manifest.head
        if not (isinstance(seen, Team) and isinstance(done, Team) and isinstance(head, TeamHead)):
            raise ValueError("a team needs a team's spaces")
        if (seen.of, done.of, seen.keys) != ("observations", "actions", done.keys):
            raise ValueError("its observations and actions are not of the same members")
        self.manifest, self.tensors, self.options = manifest, tensors, options_of(manifest)
        self.observations, self.actions = seen, done
        self.operations, self.stored_mask, self.mask_columns = [], None, None  # Members have those.
        # A greedy member stays so beside one that samples by default.
        mixed = any(role.explores for role in head.roles)
        self.members = {
            name: self._build_member(seen.positions[name], role, role.explores if mixed else True)
            for name, role in zip(seen.keys, head.roles, strict=True)
        }
        starts = [member.first_state for member in self.members.values()]
        self.first_state, slots = np.concatenate(starts), slices_of([*map(len, starts)])
        self.slots = {i: slot for i, slot in enumerate(slots) if len(starts[i])}
        alike = defaultdict(list)
        for i, role in enumerate(head.roles):
            key = role.model_dump_json(), layout_of(seen.parts[i]), layout_of(done.parts[i])
            alike[key].append(i)
        places = seen.places, done.places, done.mask_places, slots
        self._groups = [
            _Group(
                self.members[seen.keys[them[0]]],
                seen.statuses.start + np.array(them),
                *(columns_at(own, them) for own in places),
            )
            for them in alike.values()
        ]
        self._blank, self._reads = done.blank(), manifest.reads
        self.finishing = [*map(self._build, range(len(manifest.operations), len(manifest.calls)))]

    def guarded(self, actions: Floats, rows: Floats) -> Floats:
        """The members' actions, after the guards of the whole team."""
        return self.commit(actions, rows, rows, None)

    def _build_member(self, position: int, role: Role, explores: object) -> Policy:
        team = self.manifest
        changes = dict(role) | {
            "observations": self.observations.parts[position],
            "actions": self.actions.parts[position],
            "operations": tuple(team.operations[place] for place in role.operations),
            "finishing": tuple(team.operations[place] for place in role.finishing),
            "explores": team.explores and explores,
            "example": team.example and team.example[self.observations.places[position]],
        }
        if role.mask == "required" and mask_columns(self.observations.parts[position]):
            changes["mask"] = "observed"
        tensors = {
            f"{i}.{name}": array
            for i, place in enumerate(role.operations + role.finishing)
            for name, array in self.arrays_at(place).items()
        }
        return Policy(team.model_copy(update=changes), tensors)

    def member(self, name: str) -> Policy:
        if str(name) not in self.members:
            raise unknown("member", str(name), self.members)
        if self.finishing:
            raise UserError(
                f"A member by itself would lose the team's guard {self.manifest.finishing[0].id}. "
                "Export the whole team as .safetensors, or serve it."
            )
        return members_of(self)[str(name)]

    def request_fields(self) -> dict[str, RequestField]:
        theirs = {name: member.request_fields() for name, member in self.members.items()}
        states = object_schema({name: own["state"].schema for name, own in theirs.items()}, [])
        masks = {name: own.get("mask", RequestField(NULL)) for name, own in theirs.items()}
        schema = object_schema({name: mask.schema for name, mask in masks.items()}, [])
        needed = {name: mask.example for name, mask in masks.items() if mask.required}
        return {
            "state": RequestField({"anyOf": [states, NULL]}),
            "mask": RequestField(schema, bool(needed), needed or None),
            "options": self.options.field(),
        }

    def check_state(self, state: Floats) -> None:
        for i, slot in self.slots.items():
            self.members[self.observations.keys[i]].check_state(state[slot])

    def initial_state(self) -> Any:
        return {name: p.initial_state() for name, p in self.members.items() if p.slots} or None

    def act(
        self, observation: Any = None, mask: Any = None, state: Any = None, **shared: Any
    ) -> Decision:
        """With `start`, the members that have no `state` begin, so that one can join late."""
        if (options := shared.pop("options", None)) is not None:
            self.options.changes(options)  # It takes none, and says so.
        self.actions.offer(shared.pop("candidates", None))
        start = shared.pop("start", False)
        asked = self.observations.by_name(observation, "observation")
        if not asked:
            raise UserError(f"observation is empty, but must be {self.observations.describe()}.")
        masks = {} if mask is None else self.observations.by_name(mask, "mask")
        states = {} if state is None else self.observations.by_name(state, "state")
        made = {}
        for key, own in observation.items():
            member = self.members[name := str(key)]
            legal, memory = masks.get(name), states.get(name)
            try:
                made[key] = member.act(own, legal, memory, start=start and memory is None, **shared)
            except UserError as error:
                raise located(f"For {key}", error) from error.__cause__
        probs: dict[Any, Any] = {key: its.probability for key, its in made.items()}
        memories: Any = {key: its.state for key, its in made.items() if its.state is not None}
        actions = {key: its.action for key, its in made.items()}
        if self.finishing:
            rows = self.actions.encode(actions)[None], self.observations.encode(observation)[None]
            try:
                require_finite(row := self.guarded(*rows)[0])
                allowed = self.actions.decode(row)
            except UserError:
                raise
            except Exception as error:
                raise faulty(self.name, error) from error
            actions = {key: allowed[str(key)] for key in actions}
            if self.manifest.samples(shared.get("explore")):
                probs = dict.fromkeys(probs)  # Several choices may come to the same actions.
        joint = None if None in probs.values() else math.prod(probs.values())
        decision = Decision(actions, joint, memories if self.slots else None)
        return decision.with_info({"probabilities": probs})

    def act_batch(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any] | None = None,
        states: Sequence[Any] | None = None,
        *,
        candidates: Sequence[Any] | None = None,
        **shared: Any,
    ) -> list[Decision]:
        self.actions.offer(candidates)
        beside = {"masks": masks, "states": states}
        return map_batch(partial(self.act, **shared), observations, beside)

    def legal(self, rows: Floats, masks: Booleans | None) -> Booleans | None:
        return masks

    def scores(self, rows: Floats, states: Floats | None = None) -> tuple[Floats, Floats | None]:
        """Every member's in turn, whether it acts or not."""
        scores, following = [], None if states is None else states.copy()
        for i, member in enumerate(self.members.values()):
            slot = self.slots.get(i, slice(0))
            memory = None if following is None else following[:, slot]
            own, memory = member.scores(rows[:, self.observations.places[i]], memory)
            scores.append(own)
            if following is not None:
                following[:, slot] = memory
        return np.hstack(scores), following

    def decide(
        self,
        rows: Floats,
        masks: Booleans | None,
        states: Floats | None,
        rng: np.random.Generator | None,
    ) -> Decisions:
        """A member that is out takes a blank action, and forgets."""
        actions = np.tile(self._blank, (len(rows), 1))
        joint, known, following = np.ones(len(rows)), True, self.initial_states(len(rows))
        for group in self._groups:
            env_ids, which = np.nonzero(rows[:, group.statuses] == ACTS)
            if not len(env_ids):
                continue
            policy, at = group.policy, env_ids[:, None]
            made = policy.decide(
                rows[at, group.observations[which]],
                masks[at, group.masks[which]] if masks is not None and group.masks.size else None,
                states[at, group.states[which]] if states is not None and policy.slots else None,
                rng if policy.manifest.explores else None,
            )
            actions[at, group.actions[which]] = made.actions
            if following is not None and policy.slots:
                following[at, group.states[which]] = made.states
            if made.probabilities is None:
                known = False
            else:
                np.multiply.at(joint, env_ids, made.probabilities)
        known &= rng is None or not self.finishing
        return Decisions(self.guarded(actions, rows), joint if known else None, following)
