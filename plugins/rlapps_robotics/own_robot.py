"""The task for a user's own MuJoCo model: checking the model, and making its problem."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rlapps.api import Problem, UserError
from rlapps.api.errors import unknown
from rlapps.api.tables import open_bytes
from rlapps_robotics.robot_options import Options
from rlapps_robotics.simulation import mujoco_problem, quiet_mujoco


def _names(model: Any, kind: str) -> list[str]:
    return [getattr(model, kind)(i).name for i in range(getattr(model, f"n{kind}"))]


def _check_actuators(model: Any, path: Path) -> None:
    if not model.nu:
        raise UserError(f"{path} has no actuators, so there is nothing to control.")
    for i in range(model.nu):
        if not model.actuator_ctrllimited[i]:
            name = model.actuator(i).name or f"number {i}"
            raise UserError(
                f"In {path}, the actuator {name} has no ctrlrange. Give it its real limits."
            )


def _subject(model: Any, options: Options, reaching: bool) -> int:
    """The site that reaches, or the body that moves."""
    kind, name = ("site", options.site) if reaching else ("body", options.body)
    names = _names(model, kind)
    if reaching and name is None:
        raise UserError(
            f"The goal reach needs --option site=NAME. "
            f"The model has: {', '.join(filter(None, names)) or 'none'}."
        )
    if name is not None and name not in names:
        raise unknown(kind, name, filter(None, names))
    moving = [body for body in range(model.nbody) if model.body_weldid[body]]
    index = names.index(name) if name is not None else next(iter(moving), 0)
    body = model.site_bodyid[index] if reaching else index
    if body not in moving:
        raise UserError(f"The {kind} {names[index]} is fixed to the world, so it cannot move.")
    root = model.body_rootid[body]
    joints = model.jnt_type[model.body_jntadr[root] :][: model.body_jntnum[root]]
    mujoco = quiet_mujoco()
    if not reaching and not {
        int(mujoco.mjtJoint.mjJNT_FREE),
        int(mujoco.mjtJoint.mjJNT_SLIDE),
    } & set(joints.tolist()):
        raise UserError(
            "This robot's base has no free or slide joint, so it cannot move forward. "
            "To reach, give --option site=NAME."
        )
    return int(index)


def _model(path: Path) -> Any:
    """MuJoCo is imported only for a file that could be its own."""
    opening = b""
    if path.is_file():
        with open_bytes(path) as file:
            opening = file.read(2**16)
    if not re.search(rb"(?i)<\s*(mujoco|robot)\b", opening):
        raise UserError(f"{path} is no MuJoCo model, as it has no <mujoco> element.")
    mujoco = quiet_mujoco()
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except ValueError as error:
        raise UserError(f"MuJoCo rejects {path}: {' '.join(str(error).split())}") from error


def describe(options: Options, data: Sequence[Path]) -> list[str]:
    model = _model(data[0])
    _check_actuators(model, data[0])
    if options.goal or options.site or options.body:
        _subject(model, options, options.goal == "reach" or bool(options.site))
    sites = ", ".join([*filter(None, _names(model, "site"))][:30]) or "none"
    return [
        f"The model has {model.njnt} joint(s) and {model.nu} actuator(s).",
        f"Its sites, for --option site=NAME: {sites}.",
    ]


def problem(options: Options, data: Sequence[Path]) -> Problem:
    path = data[0]
    model = _model(path)
    from rlapps_robotics.robot_envs import Forward, Reach

    reaching = options.goal == "reach" or (
        options.goal is None and bool(options.site or options.target)
    )
    if options.body if reaching else options.site or options.target:
        raise UserError("site and target are for the goal reach, and body is for the goal forward.")
    _check_actuators(model, path)
    build = partial(
        Reach if reaching else Forward, path, options, _subject(model, options, reaching)
    )
    built = mujoco_problem(
        build, options, options.max_steps or (150 if reaching else 1000), ["unstable"]
    )
    robot = build()
    names, units = zip(*robot.features(), strict=True)
    actuators = tuple(model.actuator(i).name or f"actuator{i}" for i in range(model.nu))
    return replace(
        built,
        observations=built.observations.model_copy(update={"names": names, "units": units}),
        actions=built.actions.model_copy(update={"names": actuators}),
    )
