import numpy as np
import onnxruntime
import pytest

from rlapps import UserError
from rlapps.agents.objectives.conditioned import even_shares
from rlapps.evaluation.scores import measure
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from tests.harness import learn, runner_for, setup_of, stopped_and_resumed
from tests.objectives.worlds import Dial, Orchard

SMALL = {"net_arch": [16], "n_envs": 16, "n_steps": 16, "batch_size": 64, "points": 3}
UNITS = (1e6, 1e-6)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run():
    return learn(Dial, steps=32_000, options={"units": UNITS}, learning_rate=5e-3, **SMALL)


def test_weights_are_spread_evenly():
    assert even_shares(2, 3).tolist() == [[1, 0], [0.5, 0.5], [0, 1]]
    assert [len(even_shares(count, 21)) for count in (3, 4, 6, 30)] == [21, 20, 21, 30]


@pytest.mark.parametrize("best", [0.1, 0.3, 0.5, 0.8])
def test_each_weighting_gets_its_best_action_whatever_the_units(run, best):
    options = {"weights": {"output": 2 * best / UNITS[0], "fuel": 1 / UNITS[1]}}
    action = run.policy.act([0.0], options=options).action
    assert action == pytest.approx(best, abs=0.1)
    session = onnxruntime.InferenceSession(to_onnx(run.policy.with_options(options)))
    assert session.run(None, {"observation": np.float32([[0]])})[0][0] == pytest.approx(
        action, 1e-4
    )


def test_a_run_keeps_the_largest_hypervolume_and_lists_what_its_points_earn(run):
    assert run.standing.best.metrics["merit"] == max(p.metrics["merit"] for p in run.standing.curve)
    for place, point in enumerate(run.policy.manifest.trade_off.front):
        (x,) = run.policy.act([0.0], options={"point": place}).action
        assert point.values == pytest.approx((x * UNITS[0], -x * x * UNITS[1]), rel=1e-5)


def test_scoring_at_other_weights_steers_the_policy_to_them(run):
    setup = setup_of(Dial, units=UNITS, objective_weights=[1 / unit for unit in UNITS])
    score = measure(setup.task, setup.problem, run.policy, Sample(TEST, 0, 4)).score
    assert score.mean == pytest.approx(0.25, abs=0.01)


def test_going_on_from_a_policy_keeps_what_its_weights_mean(run):
    with runner_for(Dial, steps=512, origin=run.policy, **SMALL) as runner:
        runner.learner.advance(256)
        scales = runner.learner.policy().arrays_of("with-weights")["scales"]
    assert scales.tolist() == run.policy.arrays_of("with-weights")["scales"].tolist()
    with pytest.raises(UserError, match="does not take these weights"):
        runner_for(Dial, "conditioned-ppo", origin=learn(Dial, "random").policy)


def test_it_resumes_bit_for_bit(tmp_path):
    resumed, whole = stopped_and_resumed(
        tmp_path, Orchard, steps=1536, options={"slip": 0.2}, **SMALL
    )
    assert resumed == whole
