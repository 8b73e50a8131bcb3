"""A Stable-Baselines3 model in memory, with the wrappers of its environment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from rlapps.errors import UserError
from rlapps.importing import sb3
from rlapps.importing.feeds import Layout, Wrapping, leaves_by_key, through
from rlapps.importing.normalisers import normaliser_of
from rlapps.importing.sb3_spaces import inputs_for, parts_of
from rlapps.importing.sources import Converted, Episode
from rlapps.spaces import Floats
from rlapps.tasks.problem import Problem

_KNOWN = (
    vec_env.VecNormalize,
    vec_env.VecFrameStack,
    vec_env.VecTransposeImage,
    vec_env.VecMonitor,
    vec_env.VecCheckNan,
    vec_env.VecVideoRecorder,
)


def _layers_of(env: Any) -> list[Any]:
    """The innermost first."""
    if not isinstance(env, vec_env.VecEnvWrapper):
        return [] if env is None else [env]
    if not isinstance(env, _KNOWN):
        raise UserError(
            f"The model's environment is wrapped in {type(env).__name__}, which might change "
            "observations. If it does, give the task a wrapper that does the same. Then save the "
            "model and load it without an env, and give any normaliser= and frame_stack=."
        )
    return [*_layers_of(env.venv), env]


def _found_in(layers: Sequence[Any]) -> Wrapping:
    if not layers:
        return Wrapping()
    normalisers = [each for each in layers if isinstance(each, vec_env.VecNormalize)]
    if isinstance(layers[0], vec_env.DummyVecEnv):
        normalisers += filter(None, [unwrap_wrapper(layers[0].envs[0], NormalizeObservation)])  # type: ignore[list-item]
    stacks = [
        each.stacked_obs.n_stack for each in layers if isinstance(each, vec_env.VecFrameStack)
    ]
    return Wrapping(
        normaliser_of(normalisers[0]) if normalisers else None, stacks[0] if stacks else None
    )


def _by_key(observation: Any) -> dict[str, Floats] | None:
    if observation is None:
        return None
    parts = observation if isinstance(observation, dict) else {"": observation}
    return {key: np.asarray(part, float) for key, part in parts.items()}


def _wrapped(layers: Sequence[Any], problem: Problem, rows: Floats) -> Iterator[Any]:
    """An episode's observations, through the wrappers' own code. The wrappers stay as they are."""
    leaves, space = leaves_by_key(problem.observations), layers[0].observation_space
    stacks: dict[int, Any] = {}
    for row in rows:
        parts = {key: row[leaf.place].reshape(1, *leaf.shape) for key, leaf in leaves.items()}
        seen = {k: part.astype((space[k] if k else space).dtype) for k, part in parts.items()}
        observation = seen.get("", seen)
        for depth, layer in enumerate(layers):
            if isinstance(layer, vec_env.VecNormalize):
                observation = layer.normalize_obs(observation)
            elif isinstance(layer, vec_env.VecTransposeImage):
                observation = layer.transpose_observations(observation)
            elif depth in stacks:
                observation = stacks[depth].update(observation, np.zeros(1, bool), [{}])[0]
            elif isinstance(layer, vec_env.VecFrameStack):
                stacks[depth] = _new_stack(layer)
                observation = stacks[depth].reset(observation)
        yield observation


def _new_stack(layer: vec_env.VecFrameStack) -> Any:
    """For one environment."""
    live = layer.stacked_obs
    parts = getattr(live, "sub_stacked_observations", {"": live})
    orders: Any = {key: "first" if part.channels_first else "last" for key, part in parts.items()}
    return StackedObservations(1, live.n_stack, live.observation_space, orders.get("", orders))


def _fed(model: sb3.Sb3Model, layout: Layout, rows: Floats) -> Iterator[Any]:
    """The same, where only statistics and a count of frames were given."""
    feed = layout.feed(inputs_for(model.observations, layout, scales_images=False))
    for row, features in zip(rows, through(feed.stages, rows), strict=True):
        parts = {}
        for key, part in model.observations.items():
            values = row[layout.leaves[key].place] if part.is_one_hot else None
            values = features[feed.inputs[key].columns] if values is None else values
            parts[key] = values.reshape(1, *part.shape)
        yield parts.get("", parts)


def _predicted(model: Any, observed: Callable[[Floats], Iterator[Any]], episode: Episode) -> Floats:
    actions, state = [], None
    for step, observation in enumerate(observed(episode.rows)):
        masks = {} if episode.masks is None else {"action_masks": episode.masks[step][None]}
        action, state = model.predict(
            observation, state, np.array([step == 0]), deterministic=True, **masks
        )
        actions.append(np.ravel(action))
    return np.array(actions, float)


def converted(
    model: Any, problem: Problem, stated: Wrapping, episodes: Sequence[Episode]
) -> Converted:
    """An algorithm, or only its policy. What is `stated` takes the place of what it has."""
    policy = model if isinstance(model, BasePolicy) else model.policy
    layers = _layers_of(getattr(model, "env", None))
    found = _found_in(layers)
    wrapping = Wrapping(stated.normaliser or found.normaliser, stated.frames or found.frames)
    last = (_by_key(getattr(model, name, None)) for name in ("_last_obs", "_last_original_obs"))
    source = sb3.Sb3Model(
        type(model).__name__,
        policy,
        parts_of(model.observation_space),
        parts_of(model.action_space),
        any(kind.__name__ == "MaskableActorCriticPolicy" for kind in type(policy).__mro__),
        *last,
    )
    result = sb3.converted(source, problem, wrapping, episodes)
    observed = partial(_fed, source, Layout(problem.observations, wrapping, one_hot=True))
    if not any(stated) and any(isinstance(each, _KNOWN[:3]) for each in layers):
        observed = partial(_wrapped, layers, problem)
    notes = () if layers else result.notes
    return result._replace(original=partial(_predicted, model, observed), notes=notes)
