"""Peeling off wrappers with running statistics, which a served policy could never reproduce.

Agents scale observations and rewards themselves, and keep what they need in the policy file.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import ClipAction, NormalizeObservation, NormalizeReward

from rlapps.spaces.nested import MASK_KEY

GymnasiumEnv = gymnasium.Env[Any, Any]
Layer = gymnasium.Wrapper[Any, Any, Any, Any]


def notes_of(env: GymnasiumEnv) -> tuple[str, ...]:
    """What was peeled off."""
    return tuple(note for w in wrappers_of(env) if isinstance(w, Peeled) for note in w.notes)


def wrappers_of(env: GymnasiumEnv) -> list[Layer]:
    """The outermost first."""
    return [env, *wrappers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else []


def holds_mask(space: gymnasium.Space[Any]) -> bool:
    return isinstance(space, gymnasium.spaces.Dict) and MASK_KEY in space.spaces


class _RewardTap(gymnasium.RewardWrapper[Any, Any]):
    earned: Any = 0.0  # A sum, as a wrapper further out may take several steps for one.

    def reward(self, reward: Any) -> Any:
        self.earned = self.earned + reward
        return reward


class _MaskTap(gymnasium.ObservationWrapper[Any, Any, Any]):
    mask: Any = None

    def observation(self, observation: Any) -> Any:
        self.mask = observation[MASK_KEY]
        return observation

    def action_masks(self) -> Any:
        return self.mask


class Peeled(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: GymnasiumEnv, notes: list[str], tap: _RewardTap | None) -> None:
        super().__init__(env)
        self.notes, self._tap = tuple(notes), tap

    def step(self, action: Any) -> Any:
        if self._tap is None:
            return self.env.step(action)
        self._tap.earned = 0.0
        observation, _, *rest = self.env.step(action)
        return observation, self._tap.earned, *rest


def _only_rescales(layer: Layer) -> bool:
    """Whether it clips or squashes each number, and does not hide, mix, add or delay any."""
    shape = layer.env.observation_space.shape
    if not isinstance(layer, gymnasium.ObservationWrapper) or shape is None:
        return False
    levels = np.array([-0.5, 0, 0.5, -0.5], np.float32)
    try:
        low, middle, high, again = (np.array(layer.observation(np.full(shape, x))) for x in levels)
        raised = np.zeros(shape, np.float32)
        raised.flat[0] = 0.5
        alone = np.array_equal(np.ravel(layer.observation(raised))[1:], middle.ravel()[1:])
        rising = low.shape == shape and (low < middle).all() and (middle < high).all()
        return bool(rising and alone and np.array_equal(low, again))
    except Exception:  # It needs more than an observation, so it does more than that.
        return False


def _names(layers: list[Layer]) -> str:
    return " and ".join(type(layer).__name__ for layer in layers)


def _peel_observations(layers: list[Layer]) -> list[str]:
    """A clip outside a normaliser is meant for normalised values, so it goes with it."""
    found: list[Layer] = []
    for layer in layers:
        if isinstance(layer, NormalizeObservation) or (found and _only_rescales(layer)):
            found.append(layer)
    for layer in found:
        vars(layer)["observation"] = lambda observation: observation
        layer.observation_space = layer.env.observation_space
    # A wrapper further out may have copied a clip's bounds, which raw values do not keep to.
    for layer in layers[layers.index(found[0]) :] if found else ():
        space = layer.observation_space
        if (
            layer not in found
            and space is not layer.env.observation_space
            and isinstance(space, Box)
        ):
            layer.observation_space = Box(-np.inf, np.inf, space.shape, np.float64)
    note = f"Peeled off: {_names(found)}. The policy takes the observations from before that."
    return [note] * bool(found)


def peeled(env: GymnasiumEnv) -> GymnasiumEnv:
    """`env`, with the observations and rewards from before its normalisers."""
    layers, tap = wrappers_of(env)[::-1], None
    for layer in layers:  # Such as FlattenObservation, after which the mask has no name.
        if holds_mask(layer.env.observation_space) and not holds_mask(layer.observation_space):
            layer.env = _MaskTap(layer.env)
    notes = _peel_observations(layers)
    # MO-Gymnasium's normaliser is no subclass, but has the same statistics.
    scalers = [w for w in layers if isinstance(w, NormalizeReward) or "return_rms" in vars(w)]
    if scalers:
        scalers[0].env = tap = _RewardTap(scalers[0].env)
        notes.append(f"Scores are in the reward from before {_names(scalers[:1])}.")
        for layer in scalers:
            vars(layer)["_update_running_mean"] = False
    if not notes:
        return env
    for layer in layers:  # It hides the bounds, to which the policy should clip by itself.
        if type(layer) is ClipAction:
            layer.action_space = layer.env.action_space
    return Peeled(env, notes, tap)
