"""A model of Stable-Baselines3 or sb3-contrib, as stages. Neither package is imported here."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from rlapps.agents.settings import SERVED_NOISE
from rlapps.errors import UserError
from rlapps.importing.feeds import Layout, Wrapping
from rlapps.importing.layers import Joined, linear, numpy_of, stages_of, unnested
from rlapps.importing.outputs import Output, Outputs, with_ending
from rlapps.importing.sb3_spaces import Part, inputs_for, require_actions
from rlapps.importing.sources import Converted, Episode
from rlapps.spaces import Floats
from rlapps.tasks.problem import Problem

_STATE_THE_NORMALISER = (
    "Give its statistics with --normaliser FILE (normaliser= in Python), or --normaliser none if "
    "observations were not normalised."
)


class Sb3Model(NamedTuple):
    algorithm: str
    policy: Any  # A live one, or a stand-in that has the same layers under the same names.
    observations: dict[str, Part]
    actions: dict[str, Part]
    maskable: bool
    # The last observation of training, by key: as the model saw it, and as it was given.
    last_seen: dict[str, Floats] | None
    last_given: dict[str, Floats] | None


class _Actor(NamedTuple):
    modules: list[nn.Module]
    output: Output
    log_stds: torch.Tensor | None = None


class _ActorSide(nn.Module):
    """Of a custom policy's `mlp_extractor`."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, features: torch.Tensor) -> Any:
        return self.extractor.forward_actor(features)


def _is_stock(module: Any, name: str) -> bool:
    kind = type(module)
    return kind.__name__ == name and kind.__module__.startswith("stable_baselines3.")


def _extractor(module: Any) -> nn.Module:
    if _is_stock(module, "FlattenExtractor"):
        return nn.Flatten()
    if _is_stock(module, "NatureCNN"):
        return nn.Sequential(module.cnn, module.linear)
    return Joined(module.extractors) if _is_stock(module, "CombinedExtractor") else module


def _gaussian_actor(actor: Any) -> _Actor:
    """SAC's. Its logs of the deviations follow the means, as in rlapps's own."""
    mean, *limit = unnested([actor.mu])
    weight, bias = numpy_of(mean.weight), numpy_of(mean.bias)  # type: ignore[arg-type]
    spread = 0 * weight, np.full(len(bias), math.log(SERVED_NOISE))
    if isinstance(actor.log_std, nn.Linear):
        spread = numpy_of(actor.log_std.weight), numpy_of(actor.log_std.bias)
    both = linear(np.vstack([weight, spread[0]]), np.append(bias, spread[1]))
    modules = [_extractor(actor.features_extractor), actor.latent_pi, both, *limit, nn.Tanh()]
    return _Actor(modules, "unit")


def _actor_of(policy: Any, choices: int) -> _Actor:
    if network := getattr(policy, "q_net", None):
        return _Actor([_extractor(network.features_extractor), network.q_net], "values")
    if network := getattr(policy, "quantile_net", None):
        count = network.quantile_net[-1].out_features // choices
        mean = linear(np.tile(np.eye(choices), count) / count)
        return _Actor(
            [_extractor(network.features_extractor), network.quantile_net, mean], "values"
        )
    if actor := getattr(policy, "actor", None):
        if hasattr(actor, "latent_pi"):
            return _gaussian_actor(actor)
        return _Actor([_extractor(actor.features_extractor), actor.mu], "unit")
    if not hasattr(policy, "action_net"):
        raise UserError(
            f"The layers of a {type(policy).__name__} are unknown to rlapps. Put it in a torch "
            "module from observations to actions, and import the module."
        )
    output: Output = "logits" if choices else "unit" if policy.squash_output else "actions"
    if (hidden := getattr(policy, "mlp_extractor", None)) is None:  # ARS.
        return _Actor([_extractor(policy.features_extractor), policy.action_net], output)
    if _is_stock(hidden, "MlpExtractor"):
        hidden = hidden.policy_net
    modules = [
        _extractor(policy.pi_features_extractor),
        getattr(policy, "lstm_actor", nn.Identity()),
        hidden if isinstance(hidden, nn.Sequential) else _ActorSide(hidden),
        policy.action_net,
        nn.Tanh() if output == "unit" else nn.Identity(),
    ]
    log_stds = getattr(policy, "log_std", None)  # With gSDE it is a matrix, on the features.
    return _Actor(modules, output, log_stds if getattr(log_stds, "ndim", 0) == 1 else None)


def _seems_normalised(model: Sb3Model, layout: Layout, episodes: Sequence[Episode]) -> bool:
    """On-policy training keeps the observation as given only under VecNormalize.

    Off-policy training keeps it always. There, the sign is that the model last saw something far
    from anything that the task gives.
    """
    if model.last_given is None:
        return False
    if not any(hasattr(model.policy, name) for name in ("q_net", "quantile_net", "actor")):
        return True
    if not (model.last_given and model.last_seen):
        return False
    rows = np.vstack([episode.rows for episode in episodes])
    for key, leaf in layout.leaves.items():
        own, columns = rows[:, leaf.place], leaf.space.columns
        seen, given = model.last_seen[key], model.last_given[key]
        if leaf.is_discrete or seen.shape[1:] != leaf.shape:
            continue
        seen, given = seen.reshape(len(seen), -1), given.reshape(len(given), -1)
        reach = 3 * np.ptp(np.vstack([own, given]), axis=0)
        far = (abs(seen - given) > reach) & (reach > 0)
        outside = [(each < columns.low) | (each > columns.high) for each in (seen, given)]
        if far.any() or (outside[0] & ~outside[1]).any():
            return True
    return False


def _class_of(extractor: nn.Module, model: Sb3Model, layout: Layout) -> str:
    """An agent puts images first, scales them, and does not normalise them."""
    images = [
        key
        for key, leaf in layout.leaves.items()
        if len(leaf.shape) == 3 and getattr(leaf.space, "dtype", "") == "int64"
    ]
    scaled = all(
        model.observations[k].is_image and k not in layout.normaliser.means for k in images
    )
    usual = scaled and model.policy.normalize_images and images == [*layout.leaves][: len(images)]
    if isinstance(extractor, Joined):
        return "stable_baselines3.common.torch_layers:CombinedExtractor" * usual
    own = type(extractor) not in (nn.Flatten, nn.Sequential)
    return f"FILE.py:{type(extractor).__name__}" * (usual and own)


def converted(
    model: Sb3Model, problem: Problem, wrapping: Wrapping, episodes: Sequence[Episode]
) -> Converted:
    layout = Layout(problem.observations, wrapping, one_hot=True)
    require_actions(model.actions, problem.actions)
    feed = layout.feed(inputs_for(model.observations, layout, model.policy.normalize_images))
    notes = []
    if wrapping.normaliser is None:
        if _seems_normalised(model, layout, episodes):
            raise UserError(
                "The model shows signs of training under VecNormalize, whose statistics are saved "
                f"apart from it. {_STATE_THE_NORMALISER}"
            )
        notes.append("It was imported with no normaliser. If it had one, give --normaliser FILE.")
    if model.maskable and not problem.masked:
        raise UserError(
            f"{model.algorithm} was trained with a mask, and the task gives none. Give its "
            "environment the method action_masks, or wrap it in ActionMasker as in training."
        )
    sizes = problem.actions.columns.sizes
    actor = _actor_of(model.policy, int(sizes.sum()))
    bernoulli = model.actions[""].kind == "MultiBinary" and not model.maskable
    width = len(sizes) if bernoulli or not sizes.all() else int(sizes.sum())
    deviations = None if actor.log_stds is None else np.exp(numpy_of(actor.log_stds))
    ending = with_ending(actor.modules, Outputs(problem.actions, actor.output, width), deviations)
    stages = [*stages_of(feed, ending.layers, episodes), *ending.stages]
    extractor = _class_of(actor.modules[0], model, layout)
    about = f"a Stable-Baselines3 {model.algorithm} model"
    return Converted(about, stages, ending.head, None, model.maskable, tuple(notes), extractor)
