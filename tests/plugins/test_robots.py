import importlib.util
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image

import rlapps
from rlapps.cli.scores import print_robustness
from rlapps.compiled.rng import seeds
from tests.harness import ROOT, learn, runner_for, setup_of, start

ARM = ROOT / "examples/data/arm.xml"
CART = """<mujoco><worldbody><geom type="plane" size="99 9 1"/>
<body name="base" pos="0 0 0.1"><freejoint name="root"/><geom type="box" size=".2 .2 .1" mass="5"/><site name="top"/></body>
</worldbody><actuator><motor site="top" gear="1 0 0 0 0 0" ctrlrange="-70 70"/></actuator></mujoco>"""


def trace(task, actions, n_envs=1, **options):
    env = setup_of(task, **options).problem.env(n_envs)
    rows = [env.reset(seeds(n_envs, 0)).observations.copy()]
    return np.array(
        rows + [env.step(np.full(env.frame.actions.shape, a)).observations.copy() for a in actions]
    )


def test_the_pendulum_matches_gymnasium_step_for_step():
    ours, theirs, rng = (
        setup_of("robotics/pendulum").problem.env(1),
        gymnasium.make("Pendulum-v1"),
        np.random.default_rng(0),
    )
    ours.reset(seeds(1, 0))
    theirs.reset()
    theirs.unwrapped.state = ours.world.states[0, :2].copy()
    for _ in range(199):
        action = rng.uniform(-2, 2, (1, 1))
        seen, reward, *_ = theirs.step(action[0])
        frame = ours.step(action)
        assert [*frame.observations[0], frame.rewards[0]] == pytest.approx(
            [*seen, reward], abs=1e-5
        )
    assert ours.step(action).truncated[0]


@pytest.mark.parametrize("task", ["robotics/pendulum", "robotics/reacher"])
def test_disturbances_do_what_they_say(task):
    assert trace(task, [1, -1, 0.5, 0], action_delay=2) == pytest.approx(trace(task, [0, 0, 1, -1]))
    # Only the last reading of either task is never clipped to its range.
    errors = (trace(task, [], 200, sensor_noise=0.05) - trace(task, [], 200))[..., -1]
    assert errors.std() == pytest.approx(0.05, rel=0.15)
    calm, varied = trace(task, [1] * 3), trace(task, [1] * 3, randomisation=0.4)
    assert np.array_equal(calm[0], varied[0])
    assert abs(calm[-1] - varied[-1]).max() > 1e-2


def test_randomised_masses_stay_within_their_share_episode_after_episode():
    env = setup_of("robotics/hopper", randomisation=0.2).problem.make_env.make()
    nominal, ratios = gymnasium.make("Hopper-v5").unwrapped.model.body_mass[1:], []
    for seed in range(100):
        env.reset(seed=seed)
        ratios.append(env.unwrapped.model.body_mass[1:] / nominal)
    assert [np.min(ratios), np.max(ratios)] == pytest.approx([0.8, 1.2], abs=0.01)


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("hopper", (11, 3)),
        ("walker", (17, 6)),
        ("cheetah", (17, 6)),
        ("swimmer", (8, 2)),
        ("door", (39, 28)),
    ],
)
def test_each_standard_robot_takes_its_default_agents_first_steps(name, widths):
    with runner_for(f"robotics/{name}", steps=32) as runner:
        assert runner.learner.advance(1).steps >= 32
        policy = runner.learner.policy()
    assert (*policy.observations.shape, *policy.actions.shape) == widths


@pytest.mark.slow
def test_a_users_arm_learns_to_reach_and_is_served_by_its_joints_names():
    options = {"site": "hand", "target": (0.1, 0.4, 0.1), "max_steps": 40}
    run = learn(
        "robotics/mjcf", steps=120_000, data=ARM, options=options, n_steps=64, learning_rate=2e-3
    )
    env = run.setup.problem.make_env.make()
    seen, _ = env.reset(seed=0)
    for _ in range(40):
        seen, *_ = env.step(
            run.policy.act(dict(zip(run.policy.observations.names, seen, strict=True))).action
        )
    assert env.unwrapped.data.site("hand").xpos == pytest.approx(options["target"], abs=0.05)
    assert run.policy.observations.names[:4] == (
        "shoulder",
        "elbow",
        "shoulder_speed",
        "elbow_speed",
    )
    assert run.policy.actions.names == ("shoulder_torque", "elbow_torque")


def test_moving_forward_pays_speed_and_ends_with_a_fall(tmp_path):
    (tmp_path / "cart.xml").write_text(CART)
    problem = setup_of("robotics/mjcf", tmp_path / "cart.xml").problem
    assert problem.observations.names[:2] == ("root_z", "root_qw")
    env = problem.make_env.make()
    env.reset(seed=0)
    origin, earned = env.data.qpos[0], sum(env.step(np.array([70.0]))[1] for _ in range(20))
    assert earned == pytest.approx(20 * (1 - 0.01) + (env.data.qpos[0] - origin) / 0.02)
    assert earned > 25
    env.data.qpos[2:7] = [0.3, 0.8, 0.6, 0, 0]
    assert env.step(np.zeros(1))[2]


def test_a_simulation_that_blows_up_ends_and_leaves_no_log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cart.xml").write_text(CART.replace('gear="1 ', 'gear="1e30 '))
    env = setup_of("robotics/mjcf", "cart.xml").problem.env(1)
    env.reset(seeds(1, 0))
    frame = env.step(np.ones((1, 1)))
    assert (frame.truncated[0], frame.measures[0, -1]) == (True, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["cart.xml"]


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ('type="plane"', 'type="plain"', {}, "MuJoCo rejects .*plain"),
        ("", "", {"site": "hnad"}, "Unknown site 'hnad'. Did you mean hand"),
        ("", "", {"goal": "reach"}, "needs --option site=NAME. The model has: hand"),
        ("", "", {}, "cannot move forward"),
        ('<motor ctrlrange="-3 3"/>', "", {"site": "hand"}, "shoulder_torque has no ctrlrange"),
        ("<light", '<site name="mark"/><light', {"site": "mark"}, "fixed to the world"),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_training(tmp_path, old, new, options, cause):
    (tmp_path / "arm.xml").write_text(ARM.read_text().replace(old, new))
    with pytest.raises(rlapps.UserError, match=cause):
        setup_of("robotics/mjcf", tmp_path / "arm.xml", **options)


def test_without_the_extra_the_message_has_the_install_command(monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "mujoco" else real(name)
    )
    with pytest.raises(rlapps.UserError, match=r'pip install "\.\[robotics\]"'):
        setup_of("robotics/hopper")


@pytest.mark.slow
def test_evaluate_shows_the_score_falling_as_disturbances_grow(capsys):
    result = rlapps.evaluate(learn("robotics/helicopter", "lqr").policy, episodes=4)
    rows = result.as_json()["robustness"]
    for option in ("randomisation", "action_delay", "sensor_noise", "wind"):
        costs = [row["score"]["mean"] for row in rows if row["option"] == option]
        assert len(costs) == 3
        assert costs[0] < costs[-1]
    print_robustness(result)
    assert "sensor_noise=0.1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        ("classic/cartpole", "random"),
        ("classic/mountain-car", "momentum"),
        ("classic/cliff", "optimum"),
        ("robotics/pendulum", "random"),
        ("robotics/helicopter", "lqr"),
    ],
)
@pytest.mark.slow
def test_a_video_shows_the_episode_moving(task, agent, tmp_path):
    rlapps.evaluate(learn(task, agent).policy, video=tmp_path / "out.gif", episodes=1, stress=False)
    assert Image.open(tmp_path / "out.gif").n_frames > 3


@pytest.mark.slow
def test_mujoco_is_filmed_with_no_screen(tmp_path):
    learn("robotics/hopper", "random").policy.save(tmp_path / "p.safetensors")
    headless = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    process = start(
        "evaluate",
        "p.safetensors",
        "--video",
        "out.gif",
        "--episodes",
        2,
        "--no-stress",
        cwd=tmp_path,
        env=headless,
    )
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert np.asarray(Image.open(tmp_path / "out.gif").convert("L")).std() > 10


@pytest.mark.slow
def test_a_task_that_cannot_draw_itself_says_so(tmp_path):
    with pytest.raises(rlapps.UserError, match="cannot draw itself"):
        rlapps.evaluate(learn("classic/tiger", "qmdp").policy, video=tmp_path / "out.gif")
