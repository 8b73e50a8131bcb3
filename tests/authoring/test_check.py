import pytest

from rlapps.api import check_plugin
from rlapps.authoring.checking import inspect
from tests.plugin.installing import declare, on_the_path, write

STEPS = 100
LIGHT = """
import click
from rlapps.api import Command, Operation, Rule, hookimpl
RLAPPS_API = 2
{top}
@hookimpl
def rlapps_commands():
    {inside}
    return [Command("{command}", "", click.Command("ours"))]

@hookimpl
def rlapps_operations():
    return [{operations}]
"""


def source(command, top="", inside="", operations=""):
    return LIGHT.format(command=command, top=top, inside=inside, operations=operations)


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = write(
        tmp_path_factory.mktemp("site"),
        light=source("light", "import json, sqlite3; print('hello')"),
        heavy=source("heavy", "import numpy"),
        heavy_hook=source("heavy-hook", inside="from rlapps.api import Settings"),
        heavy_stranger=source("heavy-stranger", "import plug_library"),
        misspelt=source("misspelt", operations="Operation('a', 1, 'json:no'), Rule('b', 'no:b')"),
        usurper=source("games"),
        future=source("future", "RLAPPS_API = 3"),
    )
    (library := folder / "plug_library").mkdir()
    for number in range(50):
        (library / f"part{number}.py").touch()
    (library / "__init__.py").write_text("".join(f"from . import part{n}\n" for n in range(50)))
    declare(folder, "planted", "tests.authoring.planted")
    with on_the_path(folder):
        yield


@pytest.mark.parametrize(
    ("name", "check", "message", "mend"),
    [
        ("planted/box-bound", "spaces", "[2] was 13, and its space has -1 to 12", "Widen"),
        ("planted/final-bound", "spaces", "[2] was 13", "Widen"),
        ("planted/discrete-bound", "spaces", "was 5, and its space has the whole numbers 0 to 4", "Widen"),
        ("planted/fraction", "spaces", "was 3.5", "Widen"),
        ("planted/nan", "spaces", "was nan", "inside"),
        ("planted/empty-mask", "masks", "allowed nothing", "Always allow"),
        ("planted/crash", "episodes", "KeyError: 'valve'", "every action"),
        ("planted/own-generator", "seeds", "The same seed", "self.np_random"),
        ("planted/constant-generator", "seeds", "Tank.own is in the same state", "seed=seed"),
        ("planted/constant-seed", "seeds", "Tank.np_random is in the same state", "seed=seed"),
        ("planted/global-constant", "seeds", "generator random is", "seed=seed"),
        ("planted/cycling", "seeds", "one episode differs from the next", "Let reset set"),
        ("planted/unseeded-judge", "seeds", "in two ways", "stream and seed"),
        ("planted/limit", "time limit", "reaches step 12", "truncated"),
        ("planted/both", "time limit", "reaches step 12", "ends_at_horizon"),
        ("planted/box", "time limit", "reaches step 12", "truncated"),
        ("planted/limit-for-the-skilled", "time limit", "reaches step 12", "truncated"),
        ("planted/unsaved-generator", "checkpoint", "would restart", "self.np_random"),
        ("planted/carried-over", "checkpoint", "would restart", "earlier episodes"),
        ("planted/state-in-parameters", "checkpoint", "another observation", "`parameters`"),
        ("planted/misspelt-code", "code", "Cannot load tests.authoring.planted:tnak", "module:"),
        ("planted/no-problem", "problem", "a Tank, not a Problem", "gym_problem"),
        ("planted/foreign-baseline", "baselines", "ours: It does not fit", "Rule"),
        ("planted/bare-baseline", "baselines", "not a Policy", "Rule"),
        ("planted/hidden-baseline", "baselines", "Another baseline has this id", "Rename"),
        ("planted/integer-keys", "serving", "After a save and a load", "a key as text"),
        ("planted/batches-only", "serving", "IndexError", "rows[..., i]"),
        ("planted/counting", "serving", "Asked again", "keep nothing"),
        ("planted/recipe-setting", "recipes", "Did you mean epsilon?", "rlapps describe"),
        ("planted/recipe-value", "recipes", "gamma cannot be 2", "settings that they have"),
        ("planted/recipe-agent", "recipes", "Did you mean q-learning?", "rlapps list agents"),
        ("planted/unfit-agent", "recipes", "sac needs continuous actions", "fit the task"),
        ("planted/stress", "stresses", "Unknown option 'wind'", "rlapps describe"),
        ("planted/score-measure", "score", "Unknown measure 'spilt'", "measures"),
        ("planted/limit-metric", "score", "Did you mean timed_out?", "measures"),
        ("planted-unseeded", "seeds", "another policy", "job.rng()"),
        ("planted-constant", "seeds", "generator rng starts alike", "job.rng()"),
        ("planted-per-call", "learning", "how the steps are split", "fixed counts"),
        ("planted-stuck", "learning", "never end", "in all"),
        ("planted-numpy-error", "learning", "planted.py, line", "Correct what raises"),
        ("planted-without-rng", "checkpoint", "not restored: rng.", "state()"),
        ("planted-without-pending", "checkpoint", "not restored: pending.", "state()"),
        ("planted-range-name", "ranges", "Unknown setting 'learning_rate'", "rlapps describe"),
        ("planted-range-ends", "ranges", "cannot look", "above 0"),
        ("planted-range-value", "ranges", "cannot be 'fast'", "rlapps describe"),
        ("heavy", "listing", "plug_heavy.py, line 5", "Move that import"),
        ("heavy_hook", "listing", "imports pydantic", "Move that import"),
        ("heavy_stranger", "listing", "imports plug_library", "Move that import"),
        ("usurper", "code", "claims the command games", "another id"),
        ("future", "code", "plugin API 3", "RLAPPS_API"),
    ],
)  # fmt: skip
@pytest.mark.slow
def test_a_planted_fault_is_found_and_nothing_else(name, check, message, mend):
    faults = inspect(name, steps=STEPS).faults
    assert [fault.check for fault in faults] == [check], faults
    assert message in faults[0].message
    assert mend in faults[0].mend


@pytest.mark.parametrize(
    "name",
    """clean masked empty-mask-at-the-end deterministic corridor overflows clock dial declared
    stopped-by-the-baseline compiled rule operation recipe judge example-data global-generator""".split(),  # noqa: SIM905
)
def test_a_clean_task_passes(name):
    findings = inspect(f"planted/{name}", steps=STEPS).findings
    assert [str(finding) for finding in findings if finding.status != "passed"] == []
    assert {"spaces", "seeds", "checkpoint", "time limit", "serving"} <= {f.check for f in findings}


def test_a_clean_agent_and_a_light_plugin_pass():
    for name, checks in (("planted-clean", {"seeds", "checkpoint"}), ("plug-light", {"listing"})):
        report = check_plugin(name, steps=STEPS)
        assert not report.skipped
        assert checks <= {finding.check for finding in report.findings}


def test_an_agent_takes_settings_and_data_for_its_task(tmp_path):
    (kind := tmp_path / "kind.txt").write_text("clean")
    assert not check_plugin("planted-fussy", data=kind, steps=STEPS).skipped
    with pytest.warns(UserWarning, match="Its policy did not change in 1,000 steps"):
        check_plugin("planted-clean", settings={"rate": 0}, steps=STEPS)


def test_each_operation_that_does_not_load_is_named():
    with pytest.raises(AssertionError, match=r"(?s)operation a@1.*To mend it.*operation b@1"):
        check_plugin("misspelt")


@pytest.mark.parametrize(
    ("name", "steps", "reason"),
    [
        ("planted/needs-data", STEPS, "--data FILE"),
        ("planted/needs-extra", STEPS, "no_such_module"),
        ("planted/needs-option", STEPS, "--option depth"),
        ("planted/limit", 10, "outlasted the 10 steps"),
        ("planted-fussy", STEPS, "example_task"),
    ],
)
def test_what_cannot_be_checked_is_reported(name, steps, reason):
    with pytest.warns(UserWarning, match=f"Not checked.*{reason}"):
        assert check_plugin(name, steps=steps).skipped


def test_the_command_takes_data_and_fails_on_faults(cli, tmp_path):
    arguments = "plugin", "check", "planted/needs-data", "--steps", STEPS
    assert "Faults: 0. Skipped: 1." in cli(*arguments).out
    (kind := tmp_path / "kind.txt").write_text("clean")
    assert cli(*arguments, "--data", kind, "--json").json["ok"]
    kind.write_text("empty-mask")
    out = cli(*arguments, "--data", kind, ok=False).out
    assert "FAULT: planted/needs-data, masks: " in out
    assert "To mend it: Always allow" in out
    report = cli(*arguments, "--data", kind, "--json", ok=False).json
    assert not report["ok"]
    assert [f["check"] for f in report["findings"] if f["status"] == "fault"] == ["masks"]
    cli("plugin", "check", "planted/needs-option", "--option", "depth=2", "--steps", STEPS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plantd"], "Did you mean planted?"),
        (["planted", "--data", __file__], "Check one of: planted/needs-data, planted/example-data"),
        (["planted/clean", "--data", __file__], "No task here takes"),
        (["planted/needs-data", "--data", "absent.csv"], "There is no data file"),
        (["planted/clean", "--option", "wind=1"], "Unknown option 'wind'"),
        (["planted", "--set", "rate=1"], "--set is for one agent"),
        (["planted-clean", "--set", "rat=1"], "Did you mean rate?"),
        (["planted/clean", "--steps", 0], "steps must be from 10"),
    ],
)
def test_a_mistake_in_the_request_is_not_blamed_on_the_plugin(cli, arguments, message):
    result = cli("plugin", "check", *arguments, ok=False)
    assert message in result.err
    assert not result.out
