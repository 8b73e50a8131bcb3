"""Write the sparse extract of ICU-Sepsis that the therapy plugin ships.

Needs the `referees` extra. Run from the project's root: python scripts/extract_icu_sepsis.py
"""

import gymnasium
import numpy as np

TARGET = "plugins/rlapps_therapy/data/icu_sepsis.npz"


def main() -> None:
    env = gymnasium.make("icu_sepsis:Sepsis/ICU-Sepsis-v2").unwrapped
    dynamics = env.dynamics
    admissible = np.zeros(env.expert_policy.shape, bool)
    for state, actions in enumerate(dynamics["admissible_actions"]):
        admissible[state, actions] = True
    states, actions, successors = np.nonzero(dynamics["tx_mat"] * admissible[..., None])
    np.savez_compressed(
        TARGET,
        states=states.astype(np.int16),
        actions=actions.astype(np.int8),
        successors=successors.astype(np.int16),
        probabilities=dynamics["tx_mat"][states, actions, successors],
        start=dynamics["d_0"],
        clinicians=env.expert_policy,
    )


if __name__ == "__main__":
    main()
