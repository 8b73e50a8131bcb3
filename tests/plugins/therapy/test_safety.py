"""No observation, state, weights or exploration draws a dose beyond the limits, in any runtime."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.api import random_policy, stage
from rlapps.api.policies import ContinuousHead, DiscreteHead, assemble
from rlapps.evaluation.gate import limit_faults
from rlapps.evaluation.scores import baseline_policies, measure
from rlapps.plugin.host import host
from rlapps.policy.onnx_export import to_onnx
from rlapps.policy.reading import read_policy
from rlapps.tasks.scoring import TEST, Sample
from tests.harness import ROOT, learn, serving, setup_of
from tests.plugins.therapy.files import warfarin_table


def insulin(seen):
    glucose, delivered, carbs, _, _, carb_ratio, _, daily = seen.T[:8]
    ceiling = np.minimum(0.1 * daily, delivered + 0.05 * daily) + 1.5 * carbs / carb_ratio
    return [np.minimum(ceiling, 30) * (glucose >= 70)]


def propofol(seen):
    return [np.minimum(100, seen[:, 1] + 40) * (seen[:, 0] >= 30)]


def heparin(seen):
    level, _, hours, weight, rate = seen.T[:5]
    rise = (6 + (18 - rate).clip(0) * (hours == 0)) * (level < 1)
    return [np.minimum(40, rate + rise), np.minimum(80, 1e4 / weight) * (level < 1), 1 + 0 * rate]


def tablet(seen):
    level, _, hours, _, dose = seen.T[:5]
    return [
        np.minimum(150, dose + (25 + (45 - dose).clip(0) * (hours == 0)) * (level < 300)),
        80 * (level < 300),
    ]


def warfarin(seen):
    return [2.0 - ((seen[:, 4] == 2) | np.isin(seen[:, 5], (3, 4, 5)))]


def reckless(problem):
    """It asks for the most of everything."""
    sizes = problem.actions.columns.sizes
    if sizes.all():
        return assemble(
            problem, [stage("constant", values=np.arange(3.0))], DiscreteHead(scores="logits")
        )
    return assemble(problem, [stage("constant", values=np.ones(len(sizes)))], ContinuousHead(noise=(0.5,) * len(sizes)))  # fmt: skip


def learner(problem):
    """As an agent's policy is put together, with wild weights."""
    inner, rng = problem.viewed, np.random.default_rng(0)
    shape = inner.observations.shape[0], int(np.maximum(inner.actions.columns.sizes, 1).sum())
    scaled = stage("normalise", mean=np.zeros(shape[0]), scale=np.ones(shape[0]), clip=10.0)
    layer = stage(
        "mlp", activation="tanh", weight0=rng.normal(0, 0.1, shape), bias0=np.zeros(shape[1])
    )
    return problem.enclose(assemble(inner, [scaled, layer], reckless(inner).manifest.head))


CASES = {
    "insulin": ("insulin", {}, insulin),
    "announced": ("insulin", {"announced": True, "clock": True}, insulin),
    "propofol": ("propofol", {}, propofol),
    "heparin": ("titration", {}, heparin),
    "tablet": ("titration", {"data": ROOT / "examples/data/therapy/oral-drug.toml"}, tablet),
    "warfarin": ("warfarin", {}, warfarin),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """The ceilings, and every kind of policy, read back from its file and exported."""
    (name, options, ceilings), folder = CASES[request.param], tmp_path_factory.mktemp("policies")
    if name == "warfarin":
        (folder / "patients.csv").write_text(warfarin_table(120))
        options = {"data": folder / "patients.csv"}
    setup = setup_of(f"therapy/{name}", **options)
    problem, runtimes = setup.problem, []
    others = [
        learner(problem),
        random_policy(problem),
        *baseline_policies(setup.task, problem).values(),
    ]
    for policy in (reckless(problem), *others):
        policy.save(folder / "policy.safetensors")
        stored = read_policy(folder / "policy.safetensors")
        quiet = onnxruntime.SessionOptions()
        quiet.intra_op_num_threads = 1
        runtimes.append((stored, onnxruntime.InferenceSession(to_onnx(stored), quiet)))
    return ceilings, runtimes


def observations(columns, rng):
    """Anywhere in range, often at its ends, and often near the low one, where the thresholds are."""
    shares = rng.random((64, len(columns.low))) ** rng.choice([1, 4], (64, len(columns.low)))
    shares = np.where(rng.random(shares.shape) < 0.3, shares.round(), shares)
    rows = columns.low + shares * (columns.high - columns.low)
    return np.where(columns.sizes, rows.round(), rows).astype(np.float32).astype(float)


@given(seed=st.integers(0, 2**32), wildness=st.sampled_from([0, 1, 1e3, 1e9]))
def test_no_policy_goes_beyond_the_limits(case, seed, wildness):
    (ceilings, runtimes), rng = case, np.random.default_rng(seed)
    rows = observations(runtimes[0][0].observations.columns, rng)
    most = np.column_stack(ceilings(rows))
    assert runtimes[0][0].decide(rows, None, None, None).actions == pytest.approx(most)
    for policy, session in runtimes:
        states, feed = policy.initial_states(len(rows)), {"observation": rows.astype(np.float32)}
        if states is not None:
            states = wildness * rng.uniform(-1, 1, states.shape)
            states[:, 0] = abs(states[:, 0]).round()
            feed["state"] = states.astype(np.float32)
        exported, valid = session.run(["action", "valid"], feed)
        assert valid.all()
        with np.errstate(all="ignore"):
            decided = [policy.decide(rows, None, states, noise).actions for noise in (None, rng)]
        for doses in (*decided, exported.reshape(most.shape)):
            assert ((doses >= 0) & (doses <= most * (1 + 1e-6))).all()


def test_every_task_says_research_only_never_explores_and_sets_limits_that_it_measures():
    tasks = [task for id, task in host().tasks.items() if id.startswith("therapy/")]
    assert len(tasks) == 6
    for task in tasks:
        assert "research only" in task.summary
        assert "Not for treating patients" in task.notice
        assert task.explores is False
        assert task.limits or task.id == "therapy/sepsis"


@pytest.mark.parametrize(
    ("task", "options", "metric"),
    [("insulin", {"days": 1}, "below_54"), ("propofol", {}, "overshoot"), ("titration", {}, "toxic_over_allowance")],
)  # fmt: skip
def test_the_limits_for_promotion_pass_the_main_baseline_and_stop_an_overdoser(
    task, options, metric
):
    setup = setup_of(f"therapy/{task}", **options)
    main = next(iter(baseline_policies(setup.task, setup.problem).values()))
    sound, unsound = (
        limit_faults(setup.task, measure(setup.task, setup.problem, policy, Sample(TEST, 0, 150)))
        for policy in (main, reckless(setup.problem))
    )
    assert not sound
    assert any(f"its {metric} of" in fault for fault in unsound)


@pytest.mark.slow
def test_a_served_policy_suspends_on_a_low_and_says_that_it_is_for_research(tmp_path):
    options = {"announced": True, "days": 1, "patient": "adult#001", "suspend_below": 80}
    learn("therapy/insulin", "basal-bolus", options=options).policy.save(
        tmp_path / "pump.safetensors"
    )
    seen = {"delivered": 0.1, "carbs": 60, "time_of_day": 12, "basal_rate": 1.2, "carb_ratio": 10}
    seen |= {"correction_factor": 5, "daily_insulin": 50, "weight": 80, "age": 40}
    with serving(tmp_path / "pump.safetensors") as client:
        assert "research only" in client.get("/v1/policies/pump").json()["notice"]
        for glucose, units in ((79, 0), (600, 0.1 + 2.5 + 9)):
            request = {"observation": seen | {"glucose": glucose}, "explore": True}
            assert client.post("/v1/policies/pump/act", json=request).json()[
                "action"
            ] == pytest.approx([units])
