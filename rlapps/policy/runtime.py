"""Running a policy with numpy alone."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.pairs import Pairs
from rlapps.errors import MissingExtraError, UserError
from rlapps.files import write_atomically
from rlapps.plugin.descriptors import load
from rlapps.plugin.host import host
from rlapps.policy import file
from rlapps.policy.checks import checked_mask, checked_offer, checked_state
from rlapps.policy.decisions import Decision as Decision
from rlapps.policy.decisions import Decisions as Decisions
from rlapps.policy.decisions import Informed
from rlapps.policy.deliberation import Deliberator, checked_options, deliberate
from rlapps.policy.exploring import Explorer
from rlapps.policy.heads import Chooser, Scaler
from rlapps.policy.manifest import Manifest
from rlapps.policy.rehearsal import faulty, rehearse, require_finite
from rlapps.policy.trade_offs import steered
from rlapps.spaces import Booleans, Discrete, Floats, Space, example_row, mask_columns
from rlapps.spaces.features import Candidates, Offer, side_by_side
from rlapps.spaces.notation import Notation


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

    def __init__(self, manifest: Manifest, tensors: Mapping[str, NDArray[Any]]) -> None:
        self.manifest, self.tensors = manifest, tensors
        self.name = ""  # "name:version" from the registry, or a file's stem.
        self.observations, self.actions = manifest.observations, manifest.actions
        built, count = [*map(self._build, range(len(manifest.calls)))], len(manifest.operations)
        if manifest.trade_off:
            built = steered(built, manifest.trade_off)
        self.operations, self.finishing = built[:count], built[count:]
        self._reads = manifest.reads
        self._stops = sorted({0, count, *(stop for pair in self._reads for stop in pair)})
        if len(self._reads) != len(self.finishing) or self._stops[-1] > count:
            raise ValueError("its finishing operations read what it does not have")
        kind: Any = {"discrete": Chooser, "continuous": Scaler, "bandit": Explorer}
        head, choices = manifest.head, manifest.choices or self.actions
        self.head: Chooser | Scaler = kind[head.kind](head, choices)
        self.stored_mask: Booleans | Pairs | None = self._stored_mask()
        self.mask_columns = mask_columns(self.observations) if manifest.mask == "observed" else None
        self.slots: dict[int, slice] = {}
        self.first_state = np.zeros(0)
        for index, operation in enumerate(self.operations):
            if isinstance(operation, Remembering):
                first, self.first_state = (
                    len(self.first_state),
                    np.append(self.first_state, operation.initial_state),
                )
                self.slots[index] = slice(first, len(self.first_state))
        self._telling = [index for index in self.slots if hasattr(self.operations[index], "info")]
        self._rng: np.random.Generator | None = None
        self._plain = not (self.slots or self.finishing or isinstance(self.actions, Candidates))
        self.deliberator: Deliberator | None = None
        if isinstance(self.observations, Notation):
            self.deliberator = self.operations[-1]
            self.operations[-1].bind(self.operations[:-1], manifest)
        self._try_out()

    @property
    def slow(self) -> bool:
        """Whether a decision may take so long that a server should make it in a thread."""
        return self.deliberator is not None

    @property
    def informs(self) -> bool:
        """Whether its decisions have an `info`."""
        return self.deliberator is not None or bool(self._telling)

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
        build = load(host().operations[f"{call.id}@{call.version}"].build)
        return build(**call.config, **self.arrays_at(index))

    def _stored_mask(self) -> Booleans | Pairs | None:
        if self.manifest.mask != "stored":
            return None
        tensors, width = self.tensors, self.head.width
        mask: Booleans | Pairs
        if "mask" in tensors:
            mask = tensors["mask"]
            sound = mask.dtype == np.bool_ and bool(mask.any(axis=1).all())
        else:
            mask, sound = (
                Pairs(tensors["mask.offsets"], tensors["mask.actions"], width).checked(),
                True,
            )
        space = self.observations
        if not (sound and isinstance(space, Discrete) and mask.shape == (space.n, width)):
            raise ValueError("its stored mask does not fit its spaces")
        return mask

    def _try_out(self) -> None:
        row = example_row(self.observations)
        if self.deliberator:  # This also compiles its search, before any request waits for it.
            least = {name: option.low for name, option in self.manifest.options.items()}
            self.act(self.observations.decode(row), options=least, explore=False)
            return
        if isinstance(self.actions, Candidates):
            row = np.append(row, np.tile(self.actions.features.example, self.actions.slots))
        scores, _ = self.scores(row[None], self.initial_states(1))
        if scores.shape != (1, self.head.width, *[2] * isinstance(self.head, Explorer)):
            raise ValueError(f"its operations give {scores.shape[1:]} scores for {self.head.width}")
        observed = row[self.mask_columns or slice(0)]
        if self.manifest.mask == "observed" and len(observed) != self.head.width:
            raise ValueError("its observations hold no mask that fits its actions")

    @staticmethod
    def read(path: Path) -> "Policy":
        manifest, tensors = file.read(path)
        kind = load("rlapps.policy.team:TeamPolicy") if manifest.head.kind == "team" else Policy
        try:
            policy: Policy = kind(manifest, tensors)
            rehearse(policy)
        except MissingExtraError:
            raise
        except UserError as error:
            raise UserError(f"{path} cannot be used: {error}") from error
        except Exception as error:  # Its operations may fail in any way on arrays that do not fit.
            raise file.damaged(path, f"{type(error).__name__}: {str(error)[:300]}") from error
        policy.name = path.stem
        return policy

    def to_bytes(self) -> bytes:
        return file.to_bytes(self.manifest, self.tensors)

    def save(self, path: str | Path) -> None:
        write_atomically(Path(path), self.to_bytes())

    def amended(self, **changes: Any) -> Self:
        """The same policy with other manifest fields."""
        return type(self)(self.manifest.model_copy(update=changes), self.tensors)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """The same policy, with a request's options as its defaults."""
        if trade_off := self.manifest.trade_off:
            return self.aimed(trade_off.aim_for(options))
        declared = {
            name: self.manifest.options[name].model_copy(update={"default": value})
            for name, value in checked_options(self.manifest, options).items()
        }
        other = self.amended(options=declared)
        other.name = self.name
        return other

    def aimed(self, aim: Sequence[float]) -> Self:
        """At another trade-off. It shares the operations that do not depend on that."""
        assert self.manifest.trade_off is not None
        other, trade_off = copy(self), self.manifest.trade_off.aimed(aim)
        other.manifest = self.manifest.model_copy(update={"trade_off": trade_off})
        other.operations = steered(self.operations, trade_off)
        other.finishing = steered(self.finishing, trade_off)
        return other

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
        if self.deliberator is not None:
            others = {"mask": mask, "state": state, "candidates": candidates}
            return deliberate(
                self.deliberator, self.manifest, [observation], options, explore, rng, others
            )[0]
        if options is not None and self.manifest.trade_off:
            return self.with_options(options).act(
                observation,
                mask,
                state,
                candidates=candidates,
                explore=explore,
                start=start,
                rng=rng,
            )
        if options is not None:
            checked_options(self.manifest, options)
        row = self._row(observation, start)
        legal = checked_mask(self, row, mask)
        explore = self.manifest.samples(explore)
        if explore or not self._plain or state is not None or candidates is not None:
            memory, offer = checked_state(self, state, start), checked_offer(self, candidates)
            return self._finish([row], [legal], [memory], [offer], explore, rng)[0]
        try:
            for operation in self.operations:
                row = operation(row)
            action = self.head.greedy(row, legal)
            if not math.isfinite(sum(action.tolist())):  # For a few, this is quicker than numpy.
                require_finite(action)
            return Decision(self.actions.decode(action), 1.0, None)
        except UserError:
            raise
        except Exception as error:
            raise faulty(self, error) from error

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
        if self.deliberator is not None:
            others = {"masks": masks, "states": states, "candidates": candidates}
            return deliberate(
                self.deliberator, self.manifest, observations, options, explore, rng, others
            )
        if options is not None and self.manifest.trade_off:
            return self.with_options(options).act_batch(
                observations,
                masks,
                states,
                candidates=candidates,
                explore=explore,
                start=start,
                rng=rng,
            )
        checked_options(self.manifest, options)
        count = len(observations)
        for name, given in (("masks", masks), ("states", states), ("candidate lists", candidates)):
            if given is not None and len(given) != count:
                raise UserError(f"There are {len(given)} {name} for {count} observations.")
        rows, legal, memories, offers = [], [], [], []
        for i, observation in enumerate(observations):
            try:
                rows.append(self._row(observation, start))
                legal.append(checked_mask(self, rows[i], None if masks is None else masks[i]))
                memories.append(checked_state(self, None if states is None else states[i], start))
                offers.append(checked_offer(self, None if candidates is None else candidates[i]))
            except UserError as error:
                raise UserError(f"In item {i} of the batch: {error}") from None
        sampling = self.manifest.samples(explore)
        return self._finish(rows, legal, memories, offers, sampling, rng) if count else []

    def _finish(
        self,
        rows: list[Floats],
        masks: list[Booleans | None],
        states: list[Floats | None],
        offers: list[Offer | None],
        explore: bool,
        rng: np.random.Generator | None,
    ) -> list[Decision]:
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
            decisions = [
                Decision(
                    offer.ids[int(batch.actions[i, 0])]
                    if offer
                    else self.actions.decode(batch.actions[i]),
                    None if batch.probabilities is None else float(batch.probabilities[i]),
                    None if batch.states is None else batch.states[i].tolist(),
                )
                for i, offer in enumerate(offers)
            ]
            return [*map(self._informed, decisions)] if self._telling else decisions
        except UserError:
            raise
        except Exception as error:
            raise faulty(self, error) from error

    def _informed(self, decision: Decision) -> Decision:
        informed, state = Informed(*decision), np.array(decision.state)
        parts = (self.operations[index].info(state[self.slots[index]]) for index in self._telling)
        informed.told = {key: value for part in parts for key, value in part.items()}
        return informed

    def _row(self, observation: Any, start: bool) -> Floats:
        if observation is None and start and self.manifest.opening is not None:
            return np.array(self.manifest.opening)
        return self.observations.encode(observation)

    # What follows takes batches in flat form, and checks nothing.

    def initial_states(self, count: int) -> Floats | None:
        return np.tile(self.first_state, (count, 1)) if self.slots else None

    def _through(self, part: slice, rows: Floats, states: Floats | None) -> Floats:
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
            actions = operation(actions.astype(np.float64), after[seen], after[derived])
        if self.finishing:
            actions = np.minimum(np.maximum(actions, columns.low), columns.high)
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

    def own_mask(self, rows: Floats) -> Booleans | None:
        """What follows from the observation, for one row or for a batch."""
        mask: Booleans | None = None
        if self.mask_columns:
            mask = rows[..., self.mask_columns] != 0
        elif self.stored_mask is not None:
            mask = self.stored_mask[rows[..., 0].astype(np.int64)]
        return mask

    def legal(self, rows: Floats, masks: Booleans | None) -> Booleans | None:
        """A problem's masks, narrowed by the policy's own."""
        if (legal := self.own_mask(rows)) is None:
            return masks
        if masks is None:  # An episode's last observation may allow nothing.
            legal = legal | ~legal.any(axis=1, keepdims=True)
        if masks is not None and not (legal := legal & masks).any(axis=1).all():
            raise UserError("The task and the policy's own mask have no legal action in common.")
        return legal

    def __repr__(self) -> str:
        return f"<Policy {self.name}>" if self.name else "<Policy>"
