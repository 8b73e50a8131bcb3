"""The one interface of all policies, and its plain case: operations, then a head, in numpy."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError
from rlapps.files import write_atomically
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy import file
from rlapps.policy.decisions import Decision, Decisions, faulty, map_batch, require_finite
from rlapps.policy.exploring import Explorer
from rlapps.policy.heads import Chooser, Mixer, Scaler
from rlapps.policy.manifest import Manifest
from rlapps.policy.masks import Masking
from rlapps.policy.options import options_of
from rlapps.spaces import LARGEST, Booleans, Floats, Space, example_row, numbers
from rlapps.spaces.base import Offer
from rlapps.spaces.features import side_by_side
from rlapps.spaces.nested import is_wide
from rlapps.spaces.schemas import NULL, RequestField, array_schema

_HEADS: dict[str, Any] = {
    "discrete": Chooser,
    "continuous": Scaler,
    "mixed": Mixer,
    "bandit": Explorer,
}

# One checked observation, with its mask, its state and its candidates.
_Request = tuple[Floats, Booleans | None, Floats | None, Offer | None]


@runtime_checkable
class Remembering(Protocol):
    """An operation with memory. It takes batches, and a slice of the policy's state.

    With `few_states = True`, its policies are scored exactly on a known model. With a method
    `info(state)`, what that returns for its new state goes into each decision's `info`.
    """

    initial_state: Floats

    def check(self, state: Floats, observations: Space) -> None:
        """Raise UserError for a state that it cannot have made."""

    def step(self, rows: Floats, states: Floats) -> tuple[Floats, Floats]:
        """Its output and its new states."""

    def remember(self, states: Floats, actions: Floats) -> None:
        """Note in `states` the actions that were then chosen."""


class Policy:
    """A manifest and its arrays. It keeps no state of its own, so threads can share one."""

    name = ""  # "name:version" from the registry, or a file's stem.
    slow = False  # Whether a decision may take so long that a server should make it in a thread.
    batch_limit = 2**31  # How many episodes it can play side by side.
    informs = False  # Whether its decisions have an `info`.
    members: Mapping[str, "Policy"] = {}  # A team's.

    def __init__(self, manifest: Manifest, tensors: Mapping[str, NDArray[Any]]) -> None:
        self.manifest, self.tensors = manifest, tensors
        self.observations, self.actions = manifest.observations, manifest.actions
        self.options, count = options_of(manifest), len(manifest.operations)
        built = self.options.applied([*map(self._build, range(len(manifest.calls)))])
        self.operations, self.finishing = built[:count], built[count:]
        narrow = not (self.actions.columns.sizes.all() or is_wide(self.actions))
        self._rounds_down = narrow and bool(self.finishing)
        self._reads = manifest.reads
        self._stops = sorted({0, count, *(stop for pair in self._reads for stop in pair)})
        if len(self._reads) != len(self.finishing) or self._stops[-1] > count:
            raise ValueError("its finishing operations read what it does not have")
        head, choices = manifest.head, manifest.choices or self.actions
        self.head: Chooser | Scaler | Mixer = _HEADS[head.kind](head, choices)
        self.masking = Masking(manifest, tensors, self.head)
        self.stored_mask, self.mask_columns = self.masking.stored, self.masking.columns
        self.slots: dict[int, slice] = {}  # By operation, its part of the state.
        self.first_state = np.zeros(0)
        for index, operation in enumerate(self.operations):
            if isinstance(operation, Remembering):
                first = len(self.first_state)
                self.first_state = np.append(self.first_state, operation.initial_state)
                self.slots[index] = slice(first, len(self.first_state))
        self._informing = [index for index in self.slots if hasattr(self.operations[index], "info")]
        self.informs |= bool(self._informing)
        self._rng: np.random.Generator | None = None
        self._plain = not (self.slots or self.finishing or self.actions.offered)
        self._validate()

    def _validate(self) -> None:
        row = self.actions.example_inputs(example_row(self.observations))
        scores, _ = self.scores(row[None], self.initial_states(1))
        if scores.shape != (1, *self.head.shape):
            raise ValueError(f"its operations give {scores.shape[1:]} scores for {self.head.shape}")

    def dry_run(self, observation: Floats) -> None:
        """Two steps from this row, the first greedy and the second not. A fault raises."""
        manifest, columns = self.manifest, self.actions.columns
        if manifest.choices and not manifest.finishing:
            picked, (low, high) = manifest.choices.columns, columns.accepted
            outside = (picked.accepted[0] < low) | (picked.accepted[1] > high)
            if outside[np.isfinite(picked.high - picked.low)].any():
                raise ValueError("nothing turns its choices into actions")
        rows, states = self.actions.example_inputs(observation)[None], self.initial_states(1)
        for rng in (None, np.random.default_rng(0)):
            actions, _, states = self.decide(rows, None, states, rng)
            if actions.shape != (1, len(columns.sizes)):
                raise ValueError("its operations give actions that do not fit its space")
            if states is not None:
                self.check_state(states[0])

    def member(self, name: str) -> "Policy":
        """The policy of one member of a team, by itself."""
        raise UserError(f"{self.name or 'This policy'} is not a team, so it has no members.")

    def arrays_at(self, index: int) -> dict[str, NDArray[Any]]:
        prefix = f"{index}."
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def arrays_of(self, operation: str) -> dict[str, NDArray[Any]]:
        """The arrays of its first operation with this id; none if it has no such operation."""
        ids = [call.id for call in self.manifest.calls]
        return self.arrays_at(ids.index(operation)) if operation in ids else {}

    def _build(self, index: int) -> Any:
        call = self.manifest.calls[index]
        build = load(host().operations[call.key].build)
        return build(**call.config, **self.arrays_at(index))

    def to_bytes(self) -> bytes:
        return file.to_bytes(self.manifest, self.tensors)

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    def amended(self, **changes: Any) -> Self:
        """The same policy with other manifest fields."""
        return type(self)(self.manifest.model_copy(update=changes), self.tensors)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """The same policy, with a request's options as its defaults."""
        if not (changes := self.options.changes(options)):
            return self
        other = copy(self)
        other.manifest = self.manifest.model_copy(update=changes)
        other.options = options_of(other.manifest)
        other.operations = other.options.applied(self.operations)
        other.finishing = other.options.applied(self.finishing)
        return other

    def request_fields(self) -> dict[str, RequestField]:
        """What a request holds for it, beside the observation and any candidates."""
        array = array_schema({"type": "number"}, len(self.first_state))
        state = RequestField({"anyOf": [array, NULL]} if self.slots else NULL)
        return {"state": state, **self.masking.request_fields(), "options": self.options.field()}

    def initial_state(self) -> list[float] | None:
        """The state at the start of an episode; None for a policy with no memory."""
        return self.first_state.tolist() if self.slots else None

    def act(
        self,
        observation: Any = None,
        mask: Any = None,
        state: Any = None,
        *,
        candidates: Any = None,
        options: Mapping[str, Any] | None = None,
        explore: bool | None = None,
        start: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Decision:
        """Check one observation and decide. `explore=None` means the policy's own default."""
        policy = self if options is None else self.with_options(options)
        explore = self.manifest.samples(explore)
        if explore or not self._plain or state is not None or candidates is not None:
            request = policy._checked(start, observation, mask, state, candidates)
            return policy._answer([request], explore, rng)[0]
        row = self._row(observation, start)
        legal = self.masking.checked(row, mask)
        try:
            for operation in policy.operations:
                row = operation(row)
            action = self.head.greedy(row, legal)
            if not math.isfinite(sum(action.tolist())):  # For a few, this is quicker than numpy.
                require_finite(action)
            return Decision(self.actions.decode(action), 1.0, None)
        except UserError:
            raise
        except Exception as error:
            raise faulty(self.name, error) from error

    def act_batch(
        self,
        observations: Sequence[Any],
        masks: Sequence[Any] | None = None,
        states: Sequence[Any] | None = None,
        *,
        candidates: Sequence[Any] | None = None,
        options: Mapping[str, Any] | None = None,
        explore: bool | None = None,
        start: bool = False,
        rng: np.random.Generator | None = None,
    ) -> list[Decision]:
        """`act` for many observations, with a mask, a state and candidates for each."""
        policy = self if options is None else self.with_options(options)
        beside = {"masks": masks, "states": states, "candidate lists": candidates}
        requests = map_batch(partial(policy._checked, start), observations, beside)
        return policy._answer(requests, self.manifest.samples(explore), rng) if requests else []

    def _row(self, observation: Any, start: bool) -> Floats:
        if observation is None and start and self.manifest.opening is not None:
            return np.array(self.manifest.opening)
        return self.observations.encode(observation)

    def _checked(
        self, start: bool, observation: Any, mask: Any, state: Any, candidates: Any
    ) -> _Request:
        row = self._row(observation, start)
        legal, memory = self.masking.checked(row, mask), self._checked_state(state, start)
        return row, legal, memory, self.actions.offer(candidates)

    def _checked_state(self, state: Any, start: bool) -> Floats | None:
        if not self.slots:
            if state is not None:
                raise UserError("state does not apply: this policy has no memory.")
            return None
        if start != (state is None):
            raise UserError(
                "state and start exclude each other."
                if start
                else "state is missing: this policy has memory. Send back the state from its "
                "last decision, or set start to true at the start of an episode."
            )
        if start:
            return self.first_state
        memory = numbers(state, self.first_state.shape, "state")
        if not (abs(memory) <= LARGEST).all():
            raise UserError("state holds a number that is not finite.")
        self.check_state(memory)
        return memory

    def check_state(self, state: Floats) -> None:
        """Raise UserError for one that its operations cannot have made."""
        for index, slot in self.slots.items():
            self.operations[index].check(state[slot], self.observations)

    def _answer(
        self, requests: list[_Request], explore: bool, rng: np.random.Generator | None
    ) -> list[Decision]:
        rows, masks, states, offers = zip(*requests, strict=True)
        if explore and rng is None:
            rng = self._rng = self._rng or np.random.default_rng()
        legal = None
        if any(mask is not None for mask in masks):
            legal = np.array([np.ones(self.head.width, bool) if m is None else m for m in masks])
        memories = np.array(states) if self.slots else None
        inputs = np.array(rows)
        if offers[0]:
            inputs = np.hstack([inputs, side_by_side([offer.rows for offer in offers if offer])])
        try:
            batch = self.decide(inputs, legal, memories, rng if explore else None)
            require_finite(*batch)
            actions, decisions = batch.actions, []
            if self._rounds_down:
                actions = self.actions.columns.as_float32(actions, towards_zero=True)
            for i, (row, offer) in enumerate(zip(actions, offers, strict=True)):
                action = offer.ids[int(row[0])] if offer else self.actions.decode(row)
                prob = None if batch.probabilities is None else float(batch.probabilities[i])
                state = None if batch.states is None else batch.states[i].tolist()
                decisions.append(Decision(action, prob, state))
            return [*map(self._with_info, decisions)] if self._informing else decisions
        except UserError:
            raise
        except Exception as error:
            raise faulty(self.name, error) from error

    def _with_info(self, decision: Decision) -> Decision:
        state = np.array(decision.state)
        parts = (self.operations[index].info(state[self.slots[index]]) for index in self._informing)
        return decision.with_info({key: value for part in parts for key, value in part.items()})

    # What follows takes batches in flat form, and checks nothing.

    def initial_states(self, count: int) -> Floats | None:
        return np.tile(self.first_state, (count, 1)) if self.slots else None

    def _through(self, part: slice, rows: Floats, states: Floats | None) -> Floats:
        rows = rows.copy()  # An operation may work in place, and a guard must not see that.
        for index in range(len(self.operations))[part]:
            if states is not None and index in self.slots:
                slot = self.slots[index]
                rows, states[:, slot] = self.operations[index].step(rows, states[:, slot])
            else:
                rows = self.operations[index](rows)
        return rows

    def features(self, rows: Floats, states: Floats | None) -> tuple[Floats, Floats | None]:
        """What it derives from the observations, and the new states."""
        states = None if states is None else states.copy()
        return self._through(slice(self.manifest.feature_operations), rows, states), states

    def scores(self, rows: Floats, states: Floats | None = None) -> tuple[Floats, Floats | None]:
        """The last operation's output, and the new states."""
        states = None if states is None else states.copy()
        return self._through(slice(None), rows, states), states

    def commit(
        self, choices: Floats, rows: Floats, features: Floats, states: Floats | None
    ) -> Floats:
        """The actions that the head's choices come to. They are noted in `states`."""
        return self._commit(choices, {0: rows, self.manifest.feature_operations: features}, states)

    def _commit(self, choices: Floats, after: dict[int, Floats], states: Floats | None) -> Floats:
        """`after` holds the rows as they were after so many operations."""
        actions, columns = choices, self.actions.columns
        for operation, (seen, derived) in zip(self.finishing, self._reads, strict=True):
            read = after[seen].copy(), after[derived].copy()
            actions = operation(actions.astype(np.float64), *read)
        if self.finishing:
            actions = np.minimum(np.maximum(actions, columns.low), columns.high)
            if actions.shape != (shape := (len(choices), len(columns.sizes))):
                cause = f"{self.manifest.finishing[-1].id} gives shape {actions.shape}, not {shape}"
                raise faulty(self.name, ValueError(cause))
        self.remember(states, actions)
        return actions

    def remember(self, states: Floats | None, actions: Floats) -> None:
        if states is not None:
            for index, slot in self.slots.items():
                self.operations[index].remember(states[:, slot], actions)

    def decide(
        self,
        rows: Floats,
        masks: Booleans | None,
        states: Floats | None,
        rng: np.random.Generator | None,
    ) -> Decisions:
        """Sample with `rng`, or act greedily without one."""
        states, scores, after = None if states is None else states.copy(), rows, {0: rows}
        for first, last in pairwise(self._stops):
            scores = after[last] = self._through(slice(first, last), scores, states)
        probabilities: Floats | None = np.ones(len(rows))
        if rng is None:
            choices = self.head.greedy(scores, masks)
        else:
            choices, probabilities = self.head.sample(scores, masks, rng)
            if self.finishing:  # Several choices may come to the same action.
                probabilities = None
        return Decisions(self._commit(choices, after, states), probabilities, states)

    def legal(self, rows: Floats, masks: Booleans | None) -> Booleans | None:
        """A problem's masks, narrowed by the policy's own."""
        return self.masking.legal(rows, masks)

    def __repr__(self) -> str:
        return f"<Policy {self.name}>" if self.name else "<Policy>"
