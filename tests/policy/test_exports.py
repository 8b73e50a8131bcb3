import csv
import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from rlapps.api import Discrete, gym_problem, stage
from rlapps.api.policies import DiscreteHead, assemble
from rlapps.errors import UserError
from rlapps.policy.csv_export import to_csv
from rlapps.policy.encoding import ABSENT, CATEGORY, NUMBER
from rlapps.policy.onnx_export import require_agreement, to_onnx
from rlapps.spaces.features import Features, category_code
from tests import envs
from tests.harness import ROOT, learn, serving


def graph(policy):
    session = onnxruntime.InferenceSession(to_onnx(policy))
    return lambda **feed: session.run(None, feed)


def test_learner_file_batch_onnx_and_http_all_apply_the_normaliser(tmp_path):
    run = learn(envs.far_from_zero, "ppo", 20_000)
    seen = np.float32([[999.1], [999.6], [1000.4], [1000.9]])
    wanted = [0, 0, 1, 1]
    assert [run.learner.policy().act(row).action for row in seen] == wanted
    assert [run.policy.act(row).action for row in seen] == wanted
    assert [decision.action for decision in run.policy.act_batch(seen)] == wanted
    assert graph(run.policy)(observation=seen)[0].tolist() == wanted
    run.policy.save(tmp_path / "side.safetensors")
    with serving(tmp_path / "side.safetensors") as client:
        reply = client.post("/v1/policies/side/act", json={"observations": seen.tolist()})
    assert reply.json()["actions"] == wanted


def test_the_graph_clips_a_dose_and_gives_none_for_nonsense():
    run = graph(learn(envs.dose, "ppo", 30_000).policy)
    doses, valid = run(observation=np.float32([[0], [500], [1000], [1e9], [np.nan]]))
    assert doses[:3].tolist() == [[2, 100]] * 3
    assert valid.tolist() == [True, True, True, False, False]
    assert np.isnan(doses[3:]).all()


def test_the_graph_applies_a_required_mask_and_marks_an_empty_one():
    run = graph(learn(envs.masked, "q-learning", 3000).policy)
    masks = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]], bool)
    actions, valid = run(observation=np.zeros(3, np.int64), mask=masks)
    assert (actions.tolist(), valid.tolist()) == ([3, 1, -1], [True, True, False])


def test_the_graph_holds_a_stored_mask_and_the_spaces_offsets():
    sepsis = learn("therapy/sepsis", "value-iteration").policy
    actions, _ = graph(sepsis)(observation=np.arange(716))
    assert actions.tolist() == [sepsis.act(state).action for state in range(716)]
    actions, valid = graph(learn(envs.offset, "q-learning", 2000).policy)(
        observation=np.arange(-1, 3)
    )
    assert (actions[:3].tolist(), valid[3]) == ([2, 3, 4], False)


def test_the_graph_speaks_a_users_own_numbers_even_with_gaps(tmp_path):
    (tmp_path / "m.csv").write_text("s,a,next,p,r\n1,10,2,1,1\n2,20,4,1,1\n4,35,1,1,1\n")
    actions, valid = graph(learn("classic/mdp", data=tmp_path / "m.csv").policy)(
        observation=np.arange(1, 5)
    )
    assert (actions.tolist(), valid.tolist()) == ([10, 20, 9, 35], [True, True, False, True])


def test_the_graph_takes_nested_observations_as_flat_columns():
    policy, space = learn(envs.nested, "ppo", 4000).policy, envs.nested().observation_space
    space.seed(0)
    seen = [space.sample() for _ in range(50)]
    rows = np.float32(
        [[*o["dials"], *o["level"].ravel(), o["pair"][0], *o["pair"][1]] for o in seen]
    )
    assert np.array_equal(graph(policy)(observation=rows)[0], [policy.act(o).action for o in seen])


@pytest.mark.parametrize("features", ["tiles", "rbf"])
def test_the_graph_computes_linear_features(features):
    policy = learn("classic/mountain-car", "sarsa", 60_000, features=features).policy
    rows = np.random.default_rng(1).uniform([-1.2, -0.07], [0.6, 0.07], (300, 2)).astype(np.float32)
    expected = [decision.action for decision in policy.act_batch(rows)]
    assert len(set(expected)) > 1
    assert graph(policy)(observation=rows)[0].tolist() == expected


def test_the_graph_takes_a_logs_categories_and_absent_numbers():
    space, old = Features(names=("age", "segment"), categories=("segment",)), category_code("old")
    problem = replace(gym_problem(envs.Speeding), observations=space, actions=Discrete(n=3))
    arrays = {"sources": [0, 1, 0], "kinds": [NUMBER, CATEGORY, ABSENT], "centres": [50, old, 0], "scales": [0.01, 1, 1]}  # fmt: skip
    encode = stage("encode", **{name: np.array(values) for name, values in arrays.items()})
    run = graph(assemble(problem, [encode], DiscreteHead(scores="values")))
    actions, valid = run(
        observation=np.array([[60, old + 1], [60, old], [np.nan, 0], [60, np.nan]])
    )
    assert (actions.tolist(), valid.tolist()) == ([0, 1, 2, -1], [True, True, True, False])


def test_a_graph_that_disagrees_or_cannot_be_built_is_refused():
    optimal, lost = (
        learn("classic/cliff", agent).policy for agent in ("value-iteration", "random")
    )
    with pytest.raises(UserError, match="disagrees"):
        require_agreement(optimal, to_onnx(lost))
    with pytest.raises(UserError, match=r"cannot express .* belief"):
        to_onnx(learn("classic/tiger").policy)


def test_the_example_runs_the_graph_without_rlapps(tmp_path):
    (tmp_path / "p.onnx").write_bytes(to_onnx(learn("classic/cartpole", "controller").policy))
    example = ROOT / "examples/run_onnx.py"
    blocked = f"import sys, runpy; sys.modules['rlapps'] = None; runpy.run_path({str(example)!r}, run_name='__main__')"
    out = subprocess.check_output([sys.executable, "-c", blocked, tmp_path / "p.onnx"], text=True)
    assert "500 steps" in out


def test_a_table_reads_as_names_and_keeps_formulas_as_text(tmp_path):
    rows = [
        "state,action,next state,probability,reward",
        "=1+1,@go,end,1,5",
        "=1+1,wait,b,1,0",
        "b,wait,end,1,1",
    ]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    policy = learn("classic/mdp", data=tmp_path / "m.csv", options={"discount": 0.5}).policy
    table = list(csv.reader(io.StringIO(to_csv(policy).decode("utf-8-sig"))))
    assert table[:3] == [
        ["state", "action", "value of @go", "value of wait"],
        ["'=1+1", "'@go", "5", "0.5"],
        ["b", "wait", "", "1"],
    ]
    with pytest.raises(UserError, match="Only a tabular policy"):
        to_csv(learn("classic/cartpole", "controller").policy)
