"""What a model's outputs mean, and how they become the scores that a head takes."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np
from torch import nn

from rlapps.agents.settings import SERVED_NOISE
from rlapps.errors import UserError, unknown
from rlapps.importing.feeds import Feed, Leaf, leaves_by_key, through
from rlapps.importing.layers import linear, unnested
from rlapps.importing.sources import Episode
from rlapps.policy.heads import ActionScale, Chooser
from rlapps.policy.manifest import ContinuousHead, DiscreteHead, Head
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Composite, Floats, Space

# A "unit" action runs from -1 to 1 over its range. "actions" are in the environment's own units.
Output = Literal["logits", "values", "actions", "unit"]


def output_named(name: str) -> Output:
    for output in get_args(Output):
        if output == name:
            return output  # type: ignore[no-any-return]
    raise unknown("output", str(name), get_args(Output))


def action_leaf(actions: Space) -> Leaf:
    if isinstance(actions, Composite):
        raise UserError(
            "An imported model gives one array of actions, and this task takes "
            f"{actions.describe()}. Wrap the task as it was in training."
        )
    return leaves_by_key(actions)[""]


def starts_of(space: Space) -> Floats:
    """What an environment's numbers are ahead of the flat form."""
    return np.full(len(space.columns.sizes), getattr(space, "start", 0), np.float64)


class Ending(NamedTuple):
    layers: list[nn.Module]  # Linear ones, which join the model's last.
    stages: list[Stage]
    head: Head


class Outputs(NamedTuple):
    """A model gives `width` numbers of this `kind`."""

    actions: Space
    kind: Output
    width: int

    @property
    def _bernoulli(self) -> bool:
        columns = len(self.actions.columns.sizes)
        return (
            self.kind == "logits" and self.width == columns and action_leaf(self.actions).is_binary
        )

    def checked(self) -> "Outputs":
        sizes, scores = self.actions.columns.sizes, self.kind in ("logits", "values")
        discrete = action_leaf(self.actions).is_discrete
        if self.kind != "actions" and scores != discrete:
            fitting = "logits, values or actions" if discrete else "actions or unit"
            raise UserError(
                f"The task's action is {self.actions.describe()}, so --output must be {fitting}."
            )
        wanted = int(sizes.sum()) if scores else len(sizes)
        if self.width != wanted and not self._bernoulli:
            raise UserError(
                f"The model gives {self.width:,} number(s) for an observation, and the task needs "
                f"{wanted:,} {'scores' if scores else 'number(s)'}: its action is "
                f"{self.actions.describe()}. Name the task that the model was trained on."
            )
        return self

    def ending(self, deviations: Floats | None = None) -> Ending:
        """`deviations` are those of its exploring, in the units of its outputs."""
        sizes, eye = self.actions.columns.sizes, np.eye(len(self.actions.columns.sizes))
        if self.kind == "logits" or self.kind == "values":
            pairs = [linear(np.kron(eye, [[0], [1]]))] if self._bernoulli else []
            return Ending([*pairs], [], DiscreteHead(scores=self.kind))
        if sizes.all():
            starts = starts_of(self.actions)
            shift = [linear(eye, -starts)] if starts.any() else []
            return Ending([*shift], [stage("one-hot", sizes=sizes)], DiscreteHead(scores="values"))
        scale, layers = ActionScale(self.actions), list[nn.Module]()
        gains = np.ones(len(sizes))
        if self.kind == "actions" and not is_unit(self.actions):
            gains = np.divide(1, scale.radius, out=0 * gains, where=scale.radius > 0)
            layers.append(linear(np.diag(gains), -scale.centre * gains))
        noise = np.full(len(sizes), SERVED_NOISE) if deviations is None else deviations * gains
        return Ending(layers, [], ContinuousHead(noise=noise.tolist()))

    def as_actions(self, outputs: Floats) -> Floats:
        """In flat form, with no mask."""
        columns = self.actions.columns
        if self._bernoulli:
            return (outputs > 0).astype(np.float64)
        if self.kind in ("logits", "values"):
            chosen: Floats = Chooser(DiscreteHead(scores="values"), self.actions).greedy(
                outputs, None
            )
            return chosen
        if self.kind == "unit":
            return ActionScale(self.actions)(outputs)
        return outputs - starts_of(self.actions) if columns.sizes.all() else outputs


def acting(
    run: Callable[[Floats], Floats], feed: Feed, outputs: Outputs, episode: Episode
) -> Floats:
    """The actions of a model that is `run` on a feed's rows."""
    return outputs.as_actions(run(through(feed.stages, episode.rows)))


def is_unit(actions: Space) -> bool:
    """Whether a unit action is the same as one in the environment's units."""
    scale = ActionScale(actions)
    return bool((scale.radius == 1).all() and not scale.centre.any())


def inferred(actions: Space, outputs: Floats, stated: Output | None, squashed: bool) -> Outputs:
    """From what a model gave for some observations. A `squashed` one ends in tanh."""
    width, columns, kind = outputs.shape[1], actions.columns, stated
    if not np.isfinite(outputs.clip(min=-1)).all():
        raise UserError("The model gives numbers that are not finite for the task's observations.")
    if action_leaf(actions).is_discrete:
        picks = outputs - starts_of(actions) if width == len(columns.sizes) else np.full(1, -1)
        chooses = ((picks == picks.round()) & (picks >= 0) & (picks < columns.sizes)).all()
        if not chooses and width == len(columns.sizes) and (kind or "actions") == "actions":
            raise UserError(
                f"The model gives {outputs[0].round(4).tolist()[:8]}, but must give "
                f"{columns.sizes.sum():,} scores or an action, which is {actions.describe()}."
                + " For a logit of each, give --output logits."
                * action_leaf(actions).is_binary
            )
        kind = kind or ("actions" if chooses else "logits")
    elif squashed and is_unit(actions) and kind in (None, "actions"):
        kind = "unit"
    elif squashed and not kind and width == len(columns.sizes):
        raise UserError(
            "The model ends in tanh, so it gives -1 to 1, and the task's action is "
            f"{actions.describe()}. Give --output unit to stretch it over that range, or "
            "--output actions to take it as it is."
        )
    return Outputs(actions, kind or "actions", width).checked()


def with_ending(
    modules: list[nn.Module], outputs: Outputs, deviations: Floats | None = None
) -> Ending:
    """All of the layers. A last tanh becomes a stage, as in the agents that have one."""
    layers, ending = list(unnested(modules)), outputs.ending(deviations)
    if outputs.kind == "unit" and type(layers[-1]) is nn.Tanh:
        squash = [stage("squash", width=outputs.width)]
        if type(limit := layers[:-1][-1]) is nn.Hardtanh and limit.min_val == -limit.max_val:
            squash.insert(0, stage("clip", limit=limit.max_val))
        return Ending(layers[: -len(squash)], squash, ending.head)
    return ending._replace(layers=layers + ending.layers)
