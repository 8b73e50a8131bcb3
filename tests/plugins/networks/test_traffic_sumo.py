"""networks/traffic on SUMO files. SUMO's own trip records and lamps are the referees."""

import gzip
import re
import shutil
import socket
import tempfile
from xml.etree import ElementTree

import numpy as np
import pytest

from rlapps.api import UserError, play, random_policy, seeds
from rlapps.api.scoring import TEST, Sample, steps_of
from rlapps_networks.traffic import SIGNALS, baselines
from rlapps_networks.traffic.sumo_engine import engine
from rlapps_networks.traffic.sumo_env import Episode
from tests.harness import ROOT, setup_of, stopped_and_resumed

TASK = "networks/traffic"


@pytest.fixture
def street(tmp_path):
    return (
        shutil.copytree(ROOT / "examples/data/traffic", tmp_path / "my strëet, 2")
        / "street.sumocfg"
    )


def edit(street, kind, old, new):
    path = street.with_suffix(kind)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def problem_on(*files, minutes=3, **options):
    return setup_of(TASK, files, minutes=minutes, tuning_hours=0, **options).problem


@pytest.mark.parametrize(("offset", "demand"), [(0, 1), (44, 5)])
def test_fixed_time_loses_what_sumo_reports_for_the_networks_own_plan(street, offset, demand):
    edit(street, ".net.xml", 'offset="0"', f'offset="{offset}"')
    problem = problem_on(street, minutes=5, demand=demand)
    ours = play(problem, baselines.fixed_time(problem), seeds(1, 0))
    arguments = Episode(problem.offers[SIGNALS], int(seeds(1, 0)[0]), 300, False).arguments
    records = street.parent.parent / "trips.xml"
    arguments += [f"--tripinfo-output={records}", "--end=27300"]
    arguments += [f"--tripinfo-output.write-{which}" for which in ("unfinished", "undeparted")]
    sumo = engine()
    sumo.start(records, arguments)
    sumo.api.simulation.step(27300)
    sumo.release(records)
    trips = [
        trip
        for trip in ElementTree.parse(records).iter("tripinfo")
        if float(trip.get("departDelay")) > 0 or float(trip.get("depart")) >= 0
    ]
    lost = sum(float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips)
    assert ours.measures["finished"][0] == sum(float(trip.get("arrival")) > 0 for trip in trips)
    assert ours.measures["vehicles"][0] == pytest.approx(len(trips), abs=3)
    assert -ours.returns[0] == pytest.approx(lost, rel=0.03)
    assert (ours.measures["vehicles"][0] > ours.measures["entered"][0] + 20) == (demand == 5)


def test_sumo_shows_yellow_and_minimum_greens_whatever_it_is_asked(street):
    problem = problem_on(street, minutes=5)
    env, rng, shown = problem.env(1), np.random.default_rng(0), []
    env.reset(seeds(1, 0))
    for _ in range(299):
        env.step(rng.integers([3, 2])[None])
        shown.append(engine().api.trafficlight.getRedYellowGreenState("market"))
    env.close()
    for lamps in map("".join, zip(*shown, strict=True)):
        assert not re.search("[Gg]r|Gg", lamps)
        assert set(map(len, re.findall("(?<=[Gg])y+(?=r)", lamps))) == {3}
        assert min(map(len, re.findall("(?<=r)[Gg]+(?=y)", lamps))) >= 5


def test_detectors_count_what_stands_on_their_lanes(street):
    problem, most = problem_on(street, minutes=2, demand=2), 0
    for step in steps_of(problem, baselines.fixed_time(problem), seeds(1, 0)):
        if step.number < 119:
            queue = problem.observations.decode(step.env.frame.observations[0])["market"]["lanes"]
            halted = engine().api.lane.getLastStepHaltingNumber("north-market_0")
            assert queue["north-market_0"][0] == halted
            most = max(most, halted)
    assert most >= 3


def test_a_teleported_vehicle_goes_on_losing_time(street):
    def judged():
        problem = problem_on(street)
        return problem.judge(baselines.fixed_time(problem), Sample(TEST, 0, 1))

    patient = judged()
    edit(street, ".sumocfg", "<time>", '<time-to-teleport value="3"/><time>')
    hasty = judged()
    assert patient.metrics["teleports"] == 0 < hasty.metrics["teleports"]
    assert hasty.score.mean > patient.score.mean


def test_disruptions_reach_sumo(street):
    def judged(rule, **options):
        problem = problem_on(street, minutes=6, **options)
        return problem.judge(rule(problem), Sample(TEST, 0, 1))

    usual = judged(baselines.max_pressure)
    blocked, surge, failed = (
        judged(baselines.max_pressure, disruptions=60, disruption_kind=kind)
        for kind in ("blocked-lane", "surge", "failed-detector")
    )
    assert blocked.metrics["vehicles"] == failed.metrics["vehicles"] == usual.metrics["vehicles"]
    assert surge.metrics["vehicles"] > 1.15 * usual.metrics["vehicles"]
    assert min(blocked.score.mean, failed.score.mean) > 1.2 * usual.score.mean


def test_an_episode_survives_other_episodes_and_a_checkpoint(street):
    problem = problem_on(street, minutes=1, disruptions=60)
    actions = np.random.default_rng(0).integers(2, size=(90, 1, 2))

    def rows(env, part):
        return [np.append(env.step(a).observations, env.frame.rewards) for a in actions[part]]

    whole, broken, restored = (problem.env(1) for _ in range(3))
    whole.reset(seeds(1, 0))
    expected = rows(whole, slice(None))
    broken.reset(seeds(1, 0))
    found = rows(broken, slice(30))
    play(problem, random_policy(problem), seeds(1, 1))
    found += rows(broken, slice(30, 75))
    assert restored.restore({name: array.copy() for name, array in broken.state().items()})
    assert np.array_equal(found + rows(restored, slice(75, None)), expected)
    restored.close()
    with pytest.raises(UserError, match="n_envs=1"):
        problem.env(2)


def test_a_run_resumes_exactly(street, tmp_path):
    resumed, whole = stopped_and_resumed(
        tmp_path, TASK, steps=600, data=[street], options={"minutes": 1}, pairs=1
    )
    assert resumed == whole


def test_files_that_ask_for_outputs_get_none(street, monkeypatch, capfd):
    folder = street.parent
    monkeypatch.chdir(folder)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        outputs = f'<tripinfo-output value="street.rou.xml"/><fcd-output value="{address}"/>'
        outputs += '<verbose value="true"/><additional-files value="more.add.xml"/>'
        edit(street, ".sumocfg", "<time>", f"{outputs}<time>")
        ssm = '<vType id="DEFAULT_VEHTYPE"><param key="has.ssm.device" value="true"/></vType>'
        edit(street, ".rou.xml", "<routes>", f"<routes>{ssm}")
        (folder / "more.add.xml").write_text(
            f"""<additional>
            <inductionLoop id="a" lane="west-market_0" pos="9" period="9" file="{folder}/a.xml"/>
            <laneAreaDetector id="b" lane="west-market_0" pos="9" length="9" file="{address}"/>
            <edgeData id="c" file="{folder}/street.net.xml"/>
            <timedEvent type="SaveTLSStates" source="market" dest="{folder}/d.xml"/>
            </additional>"""
        )
        before = {path: path.read_bytes() for path in folder.iterdir()}
        problem = problem_on(street, minutes=1)
        assert play(problem, baselines.actuated(problem), seeds(1, 0)).measures["entered"] > 0
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert capfd.readouterr() == ("", "")
    assert "tripinfo-output, fcd-output, verbose" in problem.notes[0]


def test_every_file_that_decides_a_run_is_its_data_wherever_it_moves(street, tmp_path):
    (street.parent / "a day").mkdir()
    routes = street.with_suffix(".rou.xml").rename(street.parent / "a day/street.rou.xml")
    edit(street, ".sumocfg", '"street.rou.xml"', r'"a%20day\street.rou.xml"')
    setup = setup_of(TASK, [street])
    assert setup.paths == (street, street.with_suffix(".net.xml"), routes)
    assert (setup.problem.max_steps, setup.problem.offers[SIGNALS].begin_s) == (900, 27000)
    assert setup_of(TASK, [shutil.copy(path, tmp_path) for path in setup.paths]).data == setup.data


def test_trips_count_alike_in_any_order_and_packing(street):
    trips = [
        f'<trip id="{i}" depart="7:30:{i:02}" from="west-market" to="school-east"/>'
        for i in range(0, 60, 3)
    ]
    trips += [trip.replace("7:30", "7:36").replace('id="', 'id="late') for trip in trips]
    clean, odd = street.parent / "clean.rou.xml", street.parent / "odd.xml.gz"
    clean.write_text(f"<routes>{''.join(trips)}</routes>")
    odd.write_bytes(gzip.compress(f"<routes>{''.join(trips[::-1])}</routes>".encode("utf-16")))
    network = street.with_suffix(".net.xml")
    problems = problem_on(network, clean), problem_on(odd, network)
    first, second = (p.judge(baselines.fixed_time(p), Sample(TEST, 0, 1)) for p in problems)
    assert first.metrics["vehicles"] == 20
    assert (first.score.mean, first.metrics) == (second.score.mean, second.metrics)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        (".sumocfg", "street.rou", "gone.rou", "names 'gone.rou.xml', which is not there"),
        (".sumocfg", '<route-files value="street.rou.xml"/>', "", "no vehicles"),
        (".sumocfg", '<net-file value="street.net.xml"/>', "", "needs one network"),
        (".sumocfg", "27000", "dawn", "begin is 'dawn'"),
        (".sumocfg", "27000", "0", "No vehicle departs from 0 s to 120 s"),
        (".sumocfg", "<time>", '<step-length value="0.3"/><time>', "must divide a second"),
        (".rou.xml", "lane-school", "elsewhere", "edge 'elsewhere', which street.net.xml lacks"),
        (".rou.xml", "</routes>", "", "cannot be read as SUMO's XML"),
        (".rou.xml", "<routes>", '<routes><include href="x.xml"/>', "reads 'x.xml'"),
        (".rou.xml", 'id="west-to-east"', 'id="a" type="tram"', "SUMO cannot run .*'tram'"),
        (".rou.xml", 'to="school-east"', 'to="east-school"', "SUMO cannot run .*no valid route"),
        (".net.xml", 'toLane="0" via=":market_0_0"', 'toLane="7"', "SUMO cannot run .*lane index"),
        (".net.xml", "y", "r", "no signal to control: market goes from green to red"),
    ],
)
def test_a_bad_file_gets_one_message(street, capfd, kind, old, new, message):
    if old == "y":
        path = street.with_suffix(kind)
        path.write_text(
            re.sub('state="[Ggry]{2,}"', lambda m: m[0].replace(old, new), path.read_text())
        )
    else:
        edit(street, kind, old, new)
    with pytest.raises(UserError, match=message) as refusal:
        problem = problem_on(street, minutes=2)
        problem.judge(baselines.fixed_time(problem), Sample(TEST, 0, 1))
    assert f"{tempfile.gettempdir()}/rlapps-sumo" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")
    assert not engine().api.isLoaded()


def test_sumos_own_control_is_a_rival_where_it_is_not_the_fixed_plan(street):
    sample = Sample(TEST, 0, 1)
    assert problem_on(street).hindsight(sample) == {}
    plain = problem_on(street, minutes=2)
    expected = plain.judge(baselines.fixed_time(plain), sample).score.mean
    strict = problem_on(street, minutes=2, min_green_s=40)
    assert strict.hindsight(sample)["own-program"].score.mean == expected
    assert strict.judge(baselines.fixed_time(strict), sample).score.mean != expected
    edit(street, ".net.xml", 'type="static"', 'type="actuated"')
    assert list(problem_on(street, minutes=1).hindsight(sample)) == ["own-program"]


@pytest.mark.slow
def test_a_street_trains_and_notices_a_changed_route_file(street, home, cli):
    options = ("--option", "minutes=1", "--option", "tuning_hours=0.05")
    result = cli("train", TASK, "--data", street, "--steps", 480, *options, "--json").json
    assert list(result["baselines"]) == ["fixed-time", "actuated", "max-pressure"]
    assert list(home.rglob("queues.png"))
    edit(street, ".rou.xml", "0.09", "0.1")
    assert "has moved or changed" in cli("evaluate", result["policy"], ok=False).err
