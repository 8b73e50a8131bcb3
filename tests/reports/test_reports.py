import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import rlapps
from rlapps.spaces import Discrete
from rlapps.training.recording import SAMPLES
from rlapps.training.scoring import scores_of
from tests import envs
from tests.harness import setup_of
from tests.sweeps import dial
from tests.sweeps.fixtures import toy  # noqa: F401
from tests.training.test_runs import interrupted

pytestmark = pytest.mark.usefixtures("toy")

SCRIPT = "<script>document.title='hacked'<\\script><img src=x> $(id) \"'"


def part_of(cli, *references):
    (part,) = cli("report", *references, "--json").json["parts"]
    return part


def again(cli, command):
    program, *arguments = shlex.split(command)
    assert program == "rlapps"
    return cli(*arguments, "--json").json


@pytest.mark.slow
def test_a_sweeps_page_in_a_browser_keeps_names_as_text_and_its_commands_work(cli, page):
    table = Path(f"{SCRIPT}.txt")
    table.write_text("0.8")
    options = {"label": f"</p><script>document.title='hacked'</script>{SCRIPT}", "heating": 4}
    request = {
        "seeds": 4,
        "settings": {"x": 0.5, "turner.x": 0.3},
        "options": options,
        "data": table,
    }
    result = rlapps.sweep("toy/dial", ["left-turner", "turner"], **request, workers=1)
    cli("export", result.policy, "-o", "plain.safetensors")
    file = shutil.copy("plain.safetensors", f"{SCRIPT}.safetensors")
    written = rlapps.report(result, file, result.policy, data=table)

    page.goto(written.path.as_uri())
    assert (page.outside, page.title()) == ([written.path.as_uri()], "toy-dial:1 on toy/dial")
    assert page.locator("script, img, article ~ article").count() == 0
    text = page.inner_text("body")
    assert page.inner_text("h2 >> nth=0") == "toy-dial:1 is better than centre, but breaks a limit."
    for expected in (
        table.name,
        options["label"],
        "cost (EUR)",
        "Not for real dials.",
        "fewer than 10 seeds",
        "must be at most 1",
        "as it keeps closer to the limits. On the test it is worse than left-turner",
        f"turner, fresh seeds is not distinguishable from {SCRIPT}",
    ):
        assert expected in text
    assert page.locator(".scores tbody tr").count() == 3
    assert page.locator("polygon.band").count() == 2
    assert page.locator("polygon.band").first.bounding_box()["width"] > 600
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    train, sweep, evaluate = page.locator("pre").all_text_contents()
    assert again(cli, evaluate)["score"]["mean"] == result.score.mean
    for command in (train, f"{sweep} --workers 1"):
        made = again(cli, command)["policy"]
        assert rlapps.load_policy(made).to_bytes() == Path(file).read_bytes()


def test_runs_are_pooled_by_seed_and_compared_only_on_the_same_test(cli):
    for seed in (0, 1, 2, 2):
        rlapps.train("toy/dial", seed=seed, settings={"x": 0.6})
    rlapps.train("toy/dial", settings={"x": 0.1})
    other = rlapps.train("toy/dial", options={"test_target": -1})
    rlapps.promote("toy-dial:1", "production")
    references = ["toy-dial@production", *(f"toy-dial:{n}" for n in range(1, 6)), other.run[:8]]
    first, second = cli("report", *references, "--json").json["parts"]
    assert list(first["scores"]) == [*(f"toy-dial:{n}" for n in range(1, 6)), "centre"]
    assert first["points"][-2].startswith("Over 3 seeds, turner is better than centre by 0.4")
    assert first["points"][-1].startswith(
        "turner (as in toy-dial:1) is better than toy-dial:5 by 0.3"
    )
    assert [(p["over"], p["mean"]) for p in first["probabilities_of_improvement"]] == [
        ("centre", 1),
        ("toy-dial:5", 1),
    ]
    assert (second["verdict"], second["interquartile_means"]) == (
        "toy-dial:6 is worse than centre.",
        {},
    )
    page = Path("report.html").read_text()
    assert "as it differs in its options" in page
    assert "toy-dial:6 is one policy, from one seed" in page


def test_a_run_that_stored_no_samples_is_reported_with_or_without_its_data(cli, home):
    Path("aim.txt").write_text("0.5")
    names = [
        rlapps.train("toy/dial", settings={"x": x, "luck": 0}, data="aim.txt").policy
        for x in (0.48, 0.5)
    ]
    expected = part_of(cli, *names)
    assert "is worse than toy-dial:2 by 0.0004" in expected["points"][-1]
    stored = [*home.rglob(SAMPLES)]
    assert len(stored) == 2
    for path in stored:  # Version 0.2.0 stored all else, and not this.
        path.unlink()
    assert part_of(cli, *names) == expected
    Path("aim.txt").unlink()
    unpaired = part_of(cli, *names)
    assert (unpaired["verdict"], unpaired["scores"]) == (expected["verdict"], expected["scores"])
    assert "not distinguishable" in unpaired["points"][-1]
    assert "aim.txt, which is no longer where it was" in Path("report.html").read_text()


def test_an_unfinished_run_gets_its_curve_and_no_verdict(cli):
    run = interrupted(cli, "toy/dial")
    part = part_of(cli, run)
    assert part["verdict"] == f"No verdict: Run {run[:8]} is interrupted, at 40% of its budget."
    assert (part["scores"], part["cautions"]) == ({}, [f"To finish it: rlapps resume {run}"])
    assert "<polyline" in Path("report.html").read_text()


def test_an_exact_score_and_the_domains_picture_for_a_run_and_for_its_file(cli):
    rlapps.train("classic/cliff", "optimum")
    cli("export", "classic-cliff", "-o", "walk.safetensors")
    for reference, name in (("classic-cliff", "classic-cliff:1"), ("walk.safetensors", "walk")):
        part = part_of(cli, reference)
        assert part["scores"][name] == {"mean": -13, "low": -13, "high": -13}
        assert "exact on the task's model" in part["points"][1]
        assert Path("report.html").read_text().count('src="data:image/png;base64,iVBOR') == 1


def test_another_baseline_that_wins_and_can_be_served_is_named(cli):
    caution = part_of(cli, rlapps.train("classic/cliff", "random").policy)["cautions"][-1]
    assert caution.startswith("classic-cliff:1 is worse than optimum by ")
    assert caution.endswith("--agent optimum.")


def test_one_policy_is_compared_episode_by_episode():
    result = rlapps.train(envs.offset, "random")
    (part,) = rlapps.report(result).parts
    assert part.verdict.headline == "function-offset:1 scores the same as random."
    assert part.episodes[1].beaten == (0.5, 0.5, 0.5)
    assert part.commands[0].pieces[0] == "rlapps.train(make_env,"
    problem, task = setup_of(envs.offset).problem, result.evaluation.task
    for joint in ({"separable": False}, {"measure": "hypervolume"}):
        other = replace(task, score=replace(task.score, **joint))
        assert not scores_of(problem, replace(result.evaluation, task=other)).played


def test_mistakes_get_a_message_and_spare_the_users_files(cli):
    rlapps.train("toy/dial")
    Path("mine.html").write_text("<p>mine")
    for arguments, cause in {
        "toy-dial -o mine.html": "is not a report",
        "toy-dial -o no/r.html": "no folder",
        "toy-dial -o .": "is a folder",
        "toy-dail": "Did you mean toy-dial?",
        "abcdef": "no run",
        "toy-dial --data mine.html": "--data is for policy files",
        "toy-dial --task classic/cliff": "--task is for policy files",
    }.items():
        assert cause in cli("report", *arguments.split(), ok=False).err
    assert [path.read_text() for path in Path().iterdir()] == ["<p>mine"]


def test_a_page_names_no_folder_and_no_address(cli, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    (table := Path("private/aim.txt")).parent.mkdir()
    table.write_text("0.5")
    options = {"label": f"{table.absolute()} of ann@example.org"}
    result = rlapps.train("toy/dial", options=options, data=table)
    cli("export", result.policy, "-o", "private/dial.safetensors")
    written = rlapps.report(result, "private/dial.safetensors", data=table)
    train, evaluate = written.as_json()["parts"][0]["commands"]
    assert evaluate == "rlapps evaluate dial.safetensors --data aim.txt"
    assert "--data aim.txt" in train and "~/private/aim.txt" in train
    assert not re.search(f"{re.escape(str(Path.cwd()))}|ann@", written.path.read_text())


@pytest.mark.parametrize(("heading", "shown"), [("patient", False), ("city", True)])
def test_a_stored_note_lists_no_people(heading, shown, monkeypatch):
    names, plain = Discrete(n=1, values=("Santa Ana",), name=heading), dial.problem
    notes = (f"The observation is {names.describe()}.",)
    monkeypatch.setattr(
        dial, "problem", lambda *given: replace(plain(*given), observations=names, notes=notes)
    )
    Path("aim.txt").write_text("0.5")
    page = rlapps.report(rlapps.train("toy/dial", "centre", data="aim.txt")).path.read_text()
    assert "The observation is one of" in page and ("Santa Ana" in page) == shown
