import json
import sys

import numpy as np
import pytest

from rlapps import UserError
from rlapps.evaluation.episodes import steps_of
from rlapps.evaluation.scores import baseline_policies, evaluation_of, mismatch
from rlapps.policy.assembly import random_policy
from rlapps.policy.onnx_export import to_onnx
from rlapps.tasks.scoring import TEST, Sample
from rlapps.training.setup import set_up
from rlapps_power.voltage import rural
from rlapps_power.voltage.feeder import feeder_of
from rlapps_power.voltage.flow import solve
from rlapps_power.voltage.simulator import readings_after
from rlapps_power.voltage.tables import read_network
from tests.harness import learn, setup_of
from tests.plugins.power.exports import hours, household, plain

pp = pytest.importorskip("pandapower")
SAMPLE = Sample(TEST, 0, 100)
TIMES = hours("2024-06-01", 20)


def run_flow(net):
    pp.runpp(net, numba=False, tolerance_mva=1e-10)
    return net


def in_pandapower(network):
    net = pp.create_empty_network()
    makers = {
        "line": pp.create_line_from_parameters,
        "trafo": pp.create_transformer_from_parameters,
    }
    for kind in ("bus", "ext_grid", "line", "trafo", "load", "sgen"):
        for row in getattr(network, kind).values():
            extra = {"max_i_ka": 1} if kind == "line" else {}
            (makers.get(kind) or getattr(pp, f"create_{kind}"))(
                net, **row.model_dump(exclude_unset=True), **extra
            )
    return net


def awkward():
    """Parallel and reversed branches, switches, a shunt, storage, and a second voltage level."""
    net, cable = pp.create_empty_network(f_hz=60), "NA2XS2Y 1x95 RM/25 12/20 kV"
    for index, kv in {
        3: 110,
        5: 20,
        6: 20,
        7: 20,
        8: 20,
        9: 20,
        11: 0.4,
        12: 0.4,
        13: 30,
        14: 20,
    }.items():
        pp.create_bus(net, kv, index=index)
    pp.create_ext_grid(net, 3, vm_pu=1.03)
    for low in (5, 6):
        pp.create_transformer(net, 3, low, "25 MVA 110/20 kV", tap_pos=-2)
    pp.create_switch(net, 5, 6, "b")
    pp.create_line(net, 7, 5, 6, cable, parallel=2)
    pp.create_line(net, 7, 8, 4, cable)
    pp.create_line(net, 8, 7, 5, cable)
    pp.create_line(net, 6, 9, 9, cable)
    pp.create_switch(net, 9, pp.create_line(net, 8, 9, 12, cable), "l", closed=False)
    pp.create_line(net, 9, 14, 1, cable, in_service=False)
    pp.create_transformer(net, 8, 11, "0.63 MVA 20/0.4 kV", tap_pos=1)
    pp.create_line(net, 11, 12, 0.2, "NAYY 4x150 SE")
    taps = {
        "tap_side": "lv",
        "tap_neutral": 0,
        "tap_min": -2,
        "tap_max": 2,
        "tap_pos": 2,
        "tap_step_percent": 2,
    }
    pp.create_transformer_from_parameters(
        net, 13, 9, 5, 31, 20.5, 0.6, 7, 9, 0.5, tap_changer_type="Ratio", **taps
    )
    pp.create_shunt(net, 7, q_mvar=-0.4, p_mw=0.01, vn_kv=21, step=2, max_step=2)
    pp.create_storage(net, 9, p_mw=0.3, max_e_mwh=1)
    pp.create_load(net, 12, 0.15, 0.04, scaling=0.8, name="Village")
    pp.create_load(net, 7, 3, 1)
    pp.create_sgen(net, 13, 4, name="Windpark 1", sn_mva=4.5)
    pp.create_sgen(net, 8, 5, type="PV")
    return net


def baran_and_wu():
    net = pp.networks.case33bw()
    pp.create_sgen(net, 17, 1.0)
    return net


def saved(net, path):
    pp.to_json(net, str(path))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (load, solar) = tmp_path_factory.mktemp("feeder"), household(TIMES)
    wind = np.random.default_rng(0).uniform(0, 4000, len(TIMES)).round()
    columns = {
        "load [pu]": load / 3,
        "PV (%)": solar * 33,
        "Windpark 1 [kW]": wind,
        "Village (kWh)": 30 * load,
    }
    return saved(awkward(), folder / "net.json"), plain(folder / "profiles.csv", TIMES, **columns)


@pytest.fixture(scope="module")
def built_in():
    setup = setup_of("power/voltage", step_minutes=60, test_share=0.05)
    general = setup.problem.enclose(random_policy(setup.problem.viewed))
    return setup, baseline_policies(setup.task, setup.problem) | {"random": general}


@pytest.mark.parametrize("make", [awkward, baran_and_wu, lambda: in_pandapower(rural.network())])
def test_the_power_flow_is_within_a_millionth_of_pandapowers(make, tmp_path):
    net, rng = make(), np.random.default_rng(0)
    feeder = feeder_of(read_network(saved(net, tmp_path / "net.json")))
    for tap in (feeder.taps[0], feeder.first_tap, feeder.taps[-1]):
        net.trafo.loc[net.trafo.vn_hv_kv == 110, "tap_pos"] = tap
        net.sgen["q_mvar"] = net.sgen.p_mw * rng.uniform(-0.3, 0.3, len(net.sgen))
        demands = np.zeros((1, len(feeder.tree.parents)), complex)
        for sign, table in ((1, net.load), (1, net.storage), (-1, net.sgen)):
            for row in table.itertuples():
                demands[0, feeder.nodes[row.bus]] += (
                    sign * complex(row.p_mw, row.q_mvar) * row.scaling
                )
        ours = solve(feeder.tree, np.array([feeder.taps.index(tap)]), demands)[0]
        theirs = run_flow(net).res_bus.vm_pu.dropna()
        assert {bus: ours[node] for bus, node in feeder.nodes.items()} == pytest.approx(
            theirs.to_dict(), abs=1e-6
        )


def test_a_step_on_the_users_files_matches_pandapower(files):
    problem, net, (load, solar) = (
        setup_of("power/voltage", files).problem,
        awkward(),
        household(TIMES),
    )
    step = 16 * 24 + 12
    env = problem.judge.playing(np.array([[step, step + 2]])).env(1)
    seen = problem.observations.decode(env.reset(np.zeros(1, np.uint64)).observations[0])
    wind = np.random.default_rng(0).uniform(0, 4000, len(TIMES)).round()[step] / 1000
    assert seen["available_mw"] == pytest.approx([wind, 5 * 0.33 * solar[step]])
    measures = env.step(np.array([[-0.5, 0.2, 0.25, 5, -1]])).measures[0]

    net.load[["p_mw", "q_mvar", "scaling"]] = [
        [0.03 * load[step], 0.008 * load[step], 1],
        [3, 1, load[step] / 3],
    ]
    net.sgen[["p_mw", "q_mvar"]] = [[0.25, -0.5], [seen["available_mw"][1], 0.2]]
    net.trafo.loc[[0, 1], "tap_pos"] = -1
    losses = sum(
        run_flow(net)[f"res_{k}"][c].sum()
        for k, c in (("line", "pl_mw"), ("trafo", "pl_mw"), ("shunt", "p_mw"))
    )
    within = float(net.res_bus.vm_pu.dropna().between(0.95, 1.05).all())
    assert measures == pytest.approx(
        [within, losses, wind - 0.25, net.sgen.p_mw.sum(), 1], abs=1e-6
    )


def test_the_baselines_rank_as_in_practice_and_say_that_the_data_is_synthetic(built_in):
    setup, policies = built_in
    result = evaluation_of(setup.task, setup.problem, policies["none"], SAMPLE)
    none, fixed, droop = (result.rivals[name] for name in ("none", "power-factor", "droop"))
    assert none.score.mean < fixed.score.mean < droop.score.mean <= droop.score.high <= 1
    assert fixed.metrics["energy_lost_mwh"] > none.metrics["energy_lost_mwh"]
    assert fixed.metrics["tap_moves"] == 0 < droop.metrics["tap_moves"]
    assert sum("synthetic" in note for note in result.notes) == 2


def test_the_droop_is_at_its_equilibrium_in_the_true_power_flow(built_in):
    setup, policies = built_in
    judge, curve = setup.problem.judge, setup.problem.facts["droop"]
    world, first = judge.world, 160 * 24
    at_inverters, misses, used = np.searchsorted(world.watched, world.generator_nodes), [], []
    for step in steps_of(
        judge.playing(np.array([[first, first + 96]])), policies["droop"], np.zeros(1, np.uint64)
    ):
        action = step.decisions.actions[0]
        readings = readings_after(world, first + step.number, action)
        bends = 1 + 0.05 * np.array(
            [-curve["full"], -curve["start"], curve["start"], curve["full"]]
        )
        wanted = np.interp(readings[at_inverters], bends, [0.44, 0, 0, -0.44])
        reach = np.sqrt(1 - (readings[len(world.watched) :][:6] / world.ratings) ** 2)
        misses.append(action[:6] / world.ratings - wanted.clip(-reach, reach))
        used.append(abs(wanted).max())
    assert max(used) > 0.2
    assert abs(np.array(misses)).mean() < 0.005


def test_served_actions_are_within_each_inverters_reach(built_in):
    (setup, policies), rng = built_in, np.random.default_rng(0)
    space, ratings = setup.problem.observations, np.array([0.8, 4, 5, 4, 4.5, 3]) / 0.95
    for _ in range(30):
        seen = space.decode(
            rng.uniform(space.columns.low.clip(-30), space.columns.high.clip(max=30))
        )
        for policy in policies.values():
            action = policy.act(seen, explore=True, rng=rng).action
            active = np.minimum(seen["available_mw"], action["limit_mw"])
            assert (np.hypot(active, action["reactive_mvar"]) <= ratings + 1e-9).all()
            assert abs(action["tap"] - seen["tap"]) <= 1 and abs(action["tap"]) <= 9


def test_onnx_agrees_with_every_policy(built_in):
    for policy in built_in[1].values():
        assert to_onnx(policy)


def test_changing_future_values_changes_no_present_action(files, tmp_path):
    lines = files[1].read_text().splitlines()
    moment = 18 * 24
    lines[moment + 1 :] = [f"{line.split(',')[0]},0.1,99,4000,0" for line in lines[moment + 1 :]]
    (tmp_path / "changed.csv").write_text("\n".join(lines))

    def actions(profiles):
        setup = setup_of("power/voltage", [files[0], profiles])
        droop = baseline_policies(setup.task, setup.problem)["droop"]
        playing = setup.problem.judge.playing(np.array([[moment - 24, moment + 24]]))
        return np.vstack(
            [s.decisions.actions for s in steps_of(playing, droop, np.zeros(1, np.uint64))]
        )

    differs = (actions(files[1]) != actions(tmp_path / "changed.csv")).any(axis=1)
    assert differs.argmax() == 24


def test_a_policy_is_scored_on_other_profiles_and_plotted(files, tmp_path):
    run = learn("power/voltage", "droop", data=files)
    totals = {"load (MW)": [2] * 72, "solar (MW)": [1] * 72, "wind (MW)": [3] * 72}
    other = plain(tmp_path / "other.csv", hours("2025-01-01", 3), **totals)
    problem = set_up(run.setup.task, run.setup.options, [files[0], other], run.policy).problem
    assert not mismatch(problem, run.policy)
    assert "test 2025-01-01 to 2025-01-03 (3 days)" in problem.notes[-1]
    power = problem.pictures(run.policy, SAMPLE)["week"].axes[1]
    assert power.lines[0].get_ydata() == pytest.approx([4] * 72)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: net.switch.__setitem__("closed", True), "not radial: line . closes a loop"),
        (lambda net: pp.create_gen(net, 7, 1), "has gen 0, a kind of element"),
        (lambda net: pp.create_load(net, 7, 1, const_z_p_percent=50), "load 2, with a dependence on voltage"),
        (lambda net: pp.create_ext_grid(net, 9), "2 ext_grid in service"),
        (lambda net: net.sgen.__setitem__("in_service", False), "no sgen in service"),
        (lambda net: net.line.__setitem__("length_km", -1.0), "line 0 length_km is -1.0"),
        (lambda net: net.sgen.__setitem__("scaling", 0.1) or net.sgen.__setitem__("sn_mva", 0.0), "reaches 3.9.* MW"),
    ],
)  # fmt: skip
def test_what_the_model_cannot_take_is_named(files, tmp_path, change, message):
    net = pp.from_json(str(files[0]))
    change(net)
    with pytest.raises(UserError, match=message):
        setup_of("power/voltage", [saved(net, tmp_path / "net.json"), files[1]])


def test_a_numbered_turbine_follows_the_wind_and_generation_is_positive(files, tmp_path):
    net = pp.from_json(str(files[0]))
    net.sgen["name"], net.sgen["type"] = [f"WT{i}" for i in net.sgen.index], "wye"
    shares = {"load (pu)": [0.5] * len(TIMES), "wind (pu)": [-0.5] * len(TIMES)}
    data = [saved(net, tmp_path / "net.json"), plain(tmp_path / "p.csv", TIMES, **shares)]
    with pytest.raises(UserError, match="'WT0' is negative"):
        setup_of("power/voltage", data)


def test_a_network_file_runs_nothing(files, tmp_path, monkeypatch):
    (tmp_path / "named_in_a_network.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    contents = json.loads(files[0].read_text())
    contents["_object"]["extra"] = {"_module": "named_in_a_network", "_class": "X", "_object": "{}"}
    (tmp_path / "net.json").write_text(json.dumps(contents))
    assert len(read_network(tmp_path / "net.json").bus) == 10
    assert "named_in_a_network" not in sys.modules
    for name, message in (("net.p", "is not read"), ("other.json", "is not a network")):
        (tmp_path / name).write_text("[]")
        with pytest.raises(UserError, match=message):
            setup_of("power/voltage", [tmp_path / name])


def test_learners_steer_zones_and_a_relay(built_in):
    view = built_in[0].problem.viewed
    env, choices = view.env(3), np.zeros((3, 13))
    env.reset(np.zeros(3, np.uint64))
    choices[1, -1], choices[2, 6:12] = 0.8, 1  # A setpoint of 1.04 pu; everything curtailed.
    totals = sum(env.step(choices).measures.copy() for _ in range(12))
    totals = dict(zip(view.measures, totals.T, strict=True))
    assert env.frame.observations[:, 0] == pytest.approx([0, 0.8, 0], abs=0.25)
    assert totals["curtailed_mwh"][0] == totals["generated_mwh"][2] == 0
    assert totals["curtailed_mwh"][2] == pytest.approx(totals["generated_mwh"][0])
    assert totals["generated_mwh"][0] > 0
