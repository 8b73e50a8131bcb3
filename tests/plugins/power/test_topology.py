import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest

from rlapps import UserError
from rlapps.evaluation.scores import baseline_policies, evaluation_of
from rlapps.policy.assembly import random_policy
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from rlapps_power.topology.engine import opened, shipped_folder
from rlapps_power.topology.operations import ATTRIBUTES
from rlapps_power.topology.search import TRAIT
from tests.harness import learn, runner_for, setup_of

grid2op = pytest.importorskip("grid2op")
pytestmark = pytest.mark.slow

SAMPLE = Sample(TEST, 0, 2)
SHORT = {"max_steps": 150}
QUICK = {"rounds": 1, "gradient_steps": 300, "net_arch": (32,)}


@pytest.fixture(scope="module")
def run():
    with runner_for("power/topology", steps=1500, options=SHORT, **QUICK) as runner:
        runner.learner.advance(1500)
        runner.policy = runner.learner.policy()
    return runner


def test_it_survives_like_the_search_where_doing_nothing_fails(run):
    result = evaluation_of(run.setup.task, run.setup.problem, run.policy, SAMPLE)
    assert result.measured.score.mean == result.rivals["greedy-search"].score.mean == 1
    assert (
        result.measured.metrics["simulations"]
        == 0
        < result.rivals["greedy-search"].metrics["simulations"]
    )
    assert "synthetic" in result.notes[0]

    env, shares = opened(shipped_folder("rte_case5_example")).copy(), []
    for scenario in (14, 15):
        env.reset(options={"time serie id": scenario})
        steps = next((t for t in range(150) if env.step(env.action_space())[2]), 150)
        shares.append(steps / 150)
    assert result.rivals["do-nothing"].samples.tolist() == shares
    assert shares[0] < 1

    # Starting 20 steps in, the same blackout comes 20 steps sooner.
    operator = run.setup.problem.offers[TRAIT]
    later = replace(operator, test=[operator.test[0]._replace(first=20, steps=130)], _played={})
    idle = baseline_policies(run.setup.task, run.setup.problem)["do-nothing"]
    assert later.judge(idle, SAMPLE).score.mean == pytest.approx((150 * shares[0] - 20) / 130)


def test_a_served_policy_drives_grid2op_with_no_simulate_call(run, monkeypatch):
    env = opened(shipped_folder("rte_case5_example")).copy()
    seen = env.reset(options={"time serie id": 15})
    monkeypatch.delattr(grid2op.Observation.BaseObservation, "simulate")
    for _ in range(150):
        action = run.policy.act({name: getattr(seen, name) for name in ATTRIBUTES}).action
        assert seen.rho.max() >= 0.95 or not action.any()
        seen, _, done, info = env.step(env.action_space({"set_bus": action}))
        assert not (done or info["is_illegal"] or info["is_ambiguous"])
    assert seen.topo_vect.max() == 2


def test_switching_keeps_to_cooldowns_and_reconnects_one_line(run):
    operator = run.setup.problem.offers[TRAIT]
    env, space = operator.grid.env, run.setup.problem.observations
    seen = space.decode(operator.grid.begin(operator.test[0], 0))
    seen["rho"][0] = 1.1
    assert operator.actions(space.encode(seen), range(1, 41)).any(axis=1).all()
    seen["time_before_cooldown_sub"][:] = 2
    assert not operator.actions(space.encode(seen), range(41)).any()
    ends = np.array([env.line_or_pos_topo_vect, env.line_ex_pos_topo_vect])
    seen["topo_vect"][ends[:, [1, 4, 6]]], seen["time_before_cooldown_line"][1] = -1, 3
    assert np.flatnonzero(run.policy.act(seen).action).tolist() == sorted(ends[:, 4])


def test_its_splits_are_among_grid2ops_own(run):
    operator = run.setup.problem.offers[TRAIT]
    space = operator.grid.env.action_space
    theirs = {tuple(action.set_bus) for action in space.get_all_unitary_topologies_set(space)}
    ours = operator.rules["actions"][1:]
    swapped = np.where(ours > 0, 3 - ours, 0)
    assert all(tuple(a) in theirs or tuple(b) in theirs for a, b in zip(ours, swapped, strict=True))
    assert len(np.unique(ours, axis=0)) == len(ours) > 30


def test_general_agents_can_step_it_and_policies_export(run):
    problem = run.setup.problem
    env = problem.viewed.env(2)
    env.reset(np.arange(2, dtype=np.uint64))
    assert (env.step(np.ones((2, 1))).rewards > 0.8).all()
    idle = baseline_policies(run.setup.task, run.setup.problem)["do-nothing"]
    assert all(map(to_onnx, (run.policy, idle, problem.enclose(random_policy(problem.viewed)))))
    assert run.setup.problem.pictures(run.policy, SAMPLE)["loading"].axes[0].lines


def test_a_resumed_run_ends_with_the_same_weights():
    def runner():
        return runner_for("power/topology", steps=600, options=SHORT, **QUICK | {"rounds": 2})

    with runner() as whole, runner() as resumed:
        whole.learner.advance(300)
        resumed.learner.restore({k: v.copy() for k, v in whole.learner.state().items()}, False)
        for learner in (whole.learner, resumed.learner):
            learner.advance(300)
    assert whole.learner.policy().to_bytes() == resumed.learner.policy().to_bytes()
    assert whole.learner.allowed.sum() > 1


def test_a_folder_comes_only_from_data_and_nothing_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")
    folder = shutil.copytree(shipped_folder("l2rpn_case14_sandbox"), tmp_path / "mine")
    for name in ("l2rpn_wcci_2022", str(folder)):
        with pytest.raises(UserError, match=r"Unknown Grid2Op environment.*grid2op\.make\(NAME\)"):
            setup_of("power/topology", environment=name)
    run = learn(
        "power/topology", "do-nothing", options={"max_steps": 20}, data=[folder / "config.py"]
    )
    assert run.score == 1
    assert run.setup.problem.notes == (
        "Of each of 3 scenario(s), steps 0 to 11 are for training, 12 to 13 for validation, 14 to 19 for the test.",
    )
