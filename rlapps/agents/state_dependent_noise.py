"""Generalised state-dependent exploration (Raffin et al., 2021).

The noise is the actor's last hidden layer times random weights that last for many steps, so it is
smooth in time. The features are scaled to length 1, so `log_std_init` means what it does without.
"""

from dataclasses import replace

import numpy as np

from rlapps.agents.on_policy_settings import OnPolicySettings
from rlapps.compiled.jit import compiled, kernel
from rlapps.compiled.rng import Rng, normal
from rlapps.errors import UserError
from rlapps.nn.network import Network
from rlapps.spaces import Float32Array, Floats, Space


def feature_count(settings: OnPolicySettings, actions: Space) -> int:
    """0 where the noise does not depend on the state."""
    if not settings.use_sde:
        return 0
    if actions.columns.sizes.all():
        raise UserError("use_sde needs continuous actions, and this task's are all discrete.")
    if not settings.net_arch:
        raise UserError("use_sde needs a hidden layer in net_arch, whose outputs shape the noise.")
    return settings.net_arch[-1] + 1


@kernel
def _redraw(rng: Rng, draws: Floats) -> None:
    for i in range(len(draws)):
        draws[i] = normal(rng)


class StateDependentNoise:
    """It holds nothing from one rollout to the next."""

    def __init__(self, actor: Network, steps_between_draws: int) -> None:
        *earlier, last = actor.shape.hidden
        # The actor's weights begin with those of this network.
        shape = replace(actor.shape, hidden=tuple(earlier), outputs=last)
        self.hidden, self.period = actor.optimiser.network(shape), steps_between_draws

    def redraw(self, step: int, rng: Rng, draws: Floats) -> None:
        if step == 0 or (self.period > 0 and step % self.period == 0):
            compiled(_redraw)(rng, draws.ravel())

    def write_features(self, inputs: Float32Array, state: Float32Array, out: Float32Array) -> None:
        values = self.hidden.recur(inputs, state)[0]
        out[:, :-1] = np.maximum(values, 0) if self.hidden.shape.relu else np.tanh(values)
        out[:, -1] = 1  # Or a state whose features vanish would have no noise.
        out /= np.sqrt(np.square(out).sum(axis=1, keepdims=True))
