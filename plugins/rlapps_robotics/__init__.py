"""Control: a helicopter, a pendulum, MuJoCo's standard robots, and your own."""

from dataclasses import replace
from typing import Any

from rlapps.api import Baseline, DataFiles, Limit, Recipe, Score, Task, Tuning, hookimpl

RLAPPS_API = 2

_RANDOM = Baseline("random", "Any action in range", "rlapps.api:random_policy")
_RETURN = Score(relative_margin=0.05)
_STRESSES = {
    "randomisation": (0.1, 0.2, 0.4),
    "action_delay": (1, 2, 4),
    "sensor_noise": (0.01, 0.03, 0.1),
}
_BASE = {
    "n_envs": 16,
    "n_steps": 256,
    "batch_size": 256,
    "learning_rate": 5e-4,
    "log_std_init": -1.0,
}
# A robot that can fall needs wide exploration, or it learns to stand still.
_LOCOMOTION = _BASE | {"n_envs": 8, "learning_rate": 1e-3, "log_std_init": -0.3}
_REACHING = _BASE | {"gamma": 0.95, "n_epochs": 5, "learning_rate": 1e-3}
_REPLAY = Recipe(200_000, {"net_arch": (128, 128), "learning_rate": 1e-3, "learning_starts": 5000})


def _tuning(agent: str, steps: int, **settings: Any) -> Tuning:
    recipes = {"sac": _REPLAY, "td3": _REPLAY, "ppo": Recipe(2_000_000, _LOCOMOTION)}
    return Tuning(agent, recipes | {agent: Recipe(steps, settings)})


# A stroke pays off only much later, so nothing may be discounted away.
_SWIMMING = _tuning(
    "ppo",
    800_000,
    **_LOCOMOTION | {"gamma": 0.9999, "gae_lambda": 0.98, "n_steps": 500, "learning_rate": 6e-4},
)


def _own_robot_tuning(problem: Any) -> Tuning:
    if "success" in problem.measures:  # Its goal is to reach.
        return _tuning("ppo", 600_000, **_REACHING)
    return _tuning("ppo", 2_000_000, **_LOCOMOTION)


def _standard(name: str, summary: str, tuning: Tuning, episodes: int = 50) -> Task:
    return Task(
        id=f"robotics/{name}",
        summary=f"{summary} (MuJoCo)",
        problem=f"rlapps_robotics.standard:{name}",
        options="rlapps_robotics.disturbances:Disturbances",
        tuning=tuning,
        baselines=(_RANDOM,),
        score=_RETURN,
        episodes=episodes,
        stresses=_STRESSES,
    )


@hookimpl
def rlapps_tasks() -> list[Task]:
    return [
        Task(
            id="robotics/helicopter",
            summary="Hover a helicopter for ten minutes, or one fitted to your flight log",
            problem="rlapps_robotics.helicopter:problem",
            options="rlapps_robotics.helicopter:Options",
            data=DataFiles(
                "a flight log, to fit the dynamics to", read="rlapps_robotics.flight_log:describe"
            ),
            tuning=_tuning(
                "ppo",
                12_000_000,
                n_envs=128,
                n_steps=64,
                batch_size=1024,
                n_epochs=4,
                gamma=0.97,
                log_std_init=-2.5,
            ),
            baselines=(
                Baseline(
                    "lqr", "The linear-quadratic regulator about hover", "rlapps_robotics.lqr:lqr"
                ),
            ),
            score=Score(
                "cost", higher_is_better=False, measure="squared_error", relative_margin=0.05
            ),
            limits=(Limit("crashed", at_most=0),),
            stresses=_STRESSES | {"wind": (1, 2, 4)},
        ),
        Task(
            id="robotics/pendulum",
            summary="Swing a pendulum up and hold it; a compiled Pendulum-v1",
            problem="rlapps_robotics.pendulum:problem",
            options="rlapps_robotics.disturbances:Disturbances",
            tuning=Tuning("sac"),
            baselines=(_RANDOM,),
            score=_RETURN,
            stresses=_STRESSES,
        ),
        _standard(
            "reacher",
            "Bring a two-joint arm to a target",
            _tuning(
                "ppo",
                1_500_000,
                **_REACHING,
            ),
            episodes=200,
        ),
        _standard(
            "hopper",
            "Hop forward on one leg",
            _tuning("ppo", 1_200_000, **_LOCOMOTION),
        ),
        _standard("walker", "Walk forward on two legs", _tuning("ppo", 2_000_000, **_LOCOMOTION)),
        _standard(
            "cheetah",
            "Run forward",
            _tuning(
                "ppo",
                3_000_000,
                **_BASE
                | {"gamma": 0.98, "gae_lambda": 0.92, "activation": "relu", "log_std_init": -1.5},
            ),
        ),
        _standard(
            "swimmer",
            "Swim forward",
            _SWIMMING,
        ),
        replace(
            _standard(
                "door",
                "Open a door with the Adroit hand",
                _tuning(
                    "ppo", 1_500_000, **_BASE | {"gamma": 0.98, "log_std_init": -0.7, "n_epochs": 6}
                ),
            ),
            score=replace(_RETURN, measure="own_reward"),
        ),
        Task(
            id="robotics/mjcf",
            summary="Your own MuJoCo model: bring a site to a target, or move forward upright",
            problem="rlapps_robotics.own_robot:problem",
            options="rlapps_robotics.robot_options:Options",
            data=DataFiles(
                "a MuJoCo model in MJCF", at_least=1, read="rlapps_robotics.own_robot:describe"
            ),
            tuning=_own_robot_tuning,
            limits=(Limit("unstable", at_most=0),),
            baselines=(_RANDOM,),
            score=_RETURN,
            episodes=50,
            stresses=_STRESSES,
        ),
    ]
