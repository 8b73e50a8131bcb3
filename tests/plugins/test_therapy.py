import gymnasium
import numpy as np
import pytest

from rlapps.errors import UserError
from rlapps.evaluation.scores import evaluation_of
from rlapps.tasks.scoring import TEST, Sample
from tests.harness import learn


@pytest.fixture(scope="module")
def referee():
    return gymnasium.make("icu_sepsis:Sepsis/ICU-Sepsis-v2").unwrapped


@pytest.fixture(scope="module")
def run():
    return learn("therapy/sepsis")


def test_baselines_have_their_known_survival_and_length(run):
    rivals = evaluation_of(run.setup.task, run.setup.problem, run.policy, Sample(TEST, 0, 1)).rivals
    survival = {name: rival.score.mean for name, rival in rivals.items()}
    assert survival == pytest.approx(
        {"clinicians": 0.7818, "random": 0.7801, "optimum": 0.8751}, abs=5e-5
    )
    lengths = [rival.metrics["steps_in_care"] for rival in rivals.values()]
    assert lengths == pytest.approx([9.22, 9.45, 10.99], abs=0.05)  # The package's own, sampled.


def test_the_default_policy_is_admissible_and_earns_its_score_on_the_packages_arrays(run, referee):
    dynamics, patients = referee.dynamics, np.arange(713)
    actions = [run.policy.act(state).action for state in patients]
    assert all(a in dynamics["admissible_actions"][s] for s, a in enumerate(actions))
    moves = dynamics["tx_mat"][patients, actions]
    survival = dynamics["d_0"][patients] @ np.linalg.solve(
        np.eye(713) - moves[:, patients], moves[:, 714]
    )
    assert run.score == pytest.approx(survival, abs=1e-9)
    assert survival >= 0.873


def test_the_stored_mask_is_the_packages_and_no_request_widens_it(run, referee):
    admissible = referee.dynamics["admissible_actions"]
    assert [np.flatnonzero(row).tolist() for row in run.policy.stored_mask] == [
        sorted(a) for a in admissible
    ]
    explored = run.policy.act_batch(
        [0] * 2000, [[True] * 25] * 2000, explore=True, rng=np.random.default_rng(0)
    )
    assert {decision.action for decision in explored} == set(admissible[0])
    with pytest.raises(UserError, match="the policy's own mask"):
        run.policy.act(0, ~run.policy.stored_mask[0])


def test_no_therapy_policy_explores_by_default_and_all_carry_the_notice(run):
    for policy in (run.policy, learn("therapy/sepsis", "clinicians").policy):
        assert {decision.probability for decision in policy.act_batch(range(713))} == {1}
        assert "research only" in policy.manifest.notice
