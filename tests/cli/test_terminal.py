"""What a real terminal receives."""

import os
import pty
import re
import subprocess
import sys
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.errors import printable
from tests.harness import ROOT

HOSTILE = "a\x1b]0;title\x07\x1b[31m\x9b2J\u202e\r[/red]b"
SPELLED = r"a\x1b]0;title\x07\x1b[31m\x9b2J\u202e\r[/red]b"
RAW = re.compile("\x07|\x9b|\u202e|\x1b]|\x1b\\[31m|\r\\[")

# A plugin's command, which takes no care.
CARELESS = f"""
import logging, sys, warnings, click
from types import SimpleNamespace as Fake
from rlapps.cli import main
from rlapps.output import print_table

def work(watch=None, text={HOSTILE!r}):
    if watch:
        standing, agent = Fake(steps=0), Fake(id="a", step_unit="steps")
        plan = Fake(schedule=(), seconds=None, recipe=Fake(steps=9, agent="a"))
        state = dict(standing=standing, steps=0, finished=False, share_done=0)
        watch("run", Fake(**state, plan=plan, agent=agent, setup=Fake(task=agent)))
    print(text, end="", flush=True)
    click.secho(text, fg="green", err=True)
    print_table([text], [[text]])
    warnings.warn(text)
    logging.getLogger("rlapps.mine").warning("%s", text)
    logging.getLogger("theirs").warning("%s", text)
    raise KeyboardInterrupt if watch else RuntimeError(text)

def under_a_bar():
    from rlapps.cli.progress import watch_and_report
    watch_and_report(work, False)

main.cli = lambda **_: globals()[sys.argv[1]]()
main.main()
"""


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "500"} | environment
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=theirs, stderr=theirs, cwd=ROOT, env=environment
    ):
        os.close(theirs)
        seen = b""
        with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):
            while more := terminal.read(4096):
                seen += more
    return seen.decode()


@pytest.mark.parametrize(
    ("how", "encoding"), [("work", "utf-8"), ("work", "ascii"), ("under_a_bar", "utf-8")]
)
def test_no_way_of_printing_lets_a_control_code_through(how, encoding):
    seen = on_a_terminal("-c", CARELESS, how, PYTHONIOENCODING=encoding)
    assert not RAW.search(seen)
    assert seen.count(r"\x9b2J\u202e\r[/red]b") >= 7
    assert how != "work" or f"\x1b[1m{SPELLED}\x1b[0m" in seen  # A table's header is still bold.
    assert how != "under_a_bar" or "getting ready" in seen


def test_a_python_program_gets_escaped_errors_and_log_records_once():
    script = f"import logging, rlapps; log = logging.getLogger('rlapps.logs'); text = {HOSTILE!r}\n"
    script += "log.info(text); log.warning(text); logging.basicConfig(); log.warning('%s', text)\n"
    seen = on_a_terminal("-c", script + "raise rlapps.UserError(text)")
    assert not RAW.search(seen) and seen.count(SPELLED) == 3


def test_a_heading_and_a_files_name_are_escaped_in_errors(cli, home, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("action,x\x1b]0;t\x07,reward\n" + "0,1,1\n1,2,0\n" * 9 + "0,3,x\x1b]0;t\x07\n")
    assert r"x\x1b]0;t\x07" in cli("estimate", "uniform", "--log", path, ok=False).err
    missing = tmp_path / "\x1b[2J\udc9b.safetensors"
    assert r"\x1b[2J\udc9b" in cli("serve", missing, "--port", 0, ok=False).err


@given(st.text())
def test_escaping_leaves_no_control_code_and_is_done_once(text):
    escaped = printable(text)
    left = set(escaped.replace("\r\n", "")) - {"\n", "\t"}
    assert not [c for c in left if unicodedata.category(c) == "Cc"]
    assert printable(escaped) == escaped
    assert printable("Zoë 👩‍⚕️ שלום\tx\r\n") == "Zoë 👩‍⚕️ שלום\tx\r\n"
