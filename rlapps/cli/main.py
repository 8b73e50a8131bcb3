"""The `rlapps` command. It loads a subcommand only to run it."""

import atexit
import gc
import logging
import os
import sys
import time

import click

from rlapps.errors import UserError, printable, unknown
from rlapps.output import escape_streams
from rlapps.plugin.descriptors import Command, load
from rlapps.plugin.host import host

_BUILT_IN = {
    "list": ("listing", "List tasks, agents or plugins"),
    "describe": ("describe", "Show a task's or an agent's options and defaults"),
    "inspect": ("inspect", "Show what is understood of data files, or which tasks they suit"),
    "train": ("train", "Train a policy, score it beside its baselines, and register it"),
    "import": ("importing", "Score and register a model from Stable-Baselines3, torch or ONNX"),
    "sweep": ("sweep", "Compare agents over seeds, or tune them, and register the winner"),
    "resume": ("resume", "Continue an interrupted run or sweep"),
    "report": ("report", "Write a page on runs, sweeps or policies, for someone who must decide"),
    "evaluate": ("evaluate", "Score a policy beside its task's baselines"),
    "estimate": ("estimate", "Estimate from a log what a policy would have earned"),
    "runs": ("runs", "List training runs and sweeps"),
    "policies": ("policies", "List registered policy versions"),
    "promote": ("promote", "Move an alias to a version, if the evidence allows"),
    "rollback": ("rollback", "Give an alias back to its previous holder"),
    "history": ("history", "Show who moved a policy's aliases, when, and on what evidence"),
    "export": ("export", "Write a policy as .safetensors, .onnx or .csv"),
    "serve": ("serve", "Serve policies over HTTP"),
    "decisions": ("decisions", "List, export or prune the decisions that servers have logged"),
    "ui": ("ui", "Open the runs and policies in MLflow's UI"),
    "delete": ("delete", "Delete runs, versions or checkpoints"),
    "prune": ("prune", "Delete what is old and no longer needed"),
    "plugin": ("plugin", "Start a plugin of your own, or check one"),
    "db": ("db", "Upgrade the registry's databases"),
}


def _commands() -> dict[str, Command]:
    commands = {
        id: Command(id, summary, f"rlapps.cli.{module}:command")
        for id, (module, summary) in _BUILT_IN.items()
    }
    for id, command in host().commands.items():
        if commands.setdefault(id, command) is not command:
            host().report(
                host().owner("command", id), f"claims the command {id}, which is built in"
            )
    return commands


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        commands = _commands()
        if cmd_name not in commands:
            raise unknown("command", cmd_name, commands, "See `rlapps --help`.")
        command: click.Command = load(commands[cmd_name].command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(id, command.summary) for id, command in _commands().items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rlapps")
def cli() -> None:
    """Applied reinforcement learning, from your data to a served policy.

    Start with: rlapps train therapy/sepsis
    """


class _ToStderr(logging.Handler):
    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        # A file that is read again, as for each stress, gives the same remark again.
        previous, self.last = self.last, record.getMessage()
        if previous == self.last:
            return
        # Through sys.stderr as it is now, so that a progress bar can keep itself below.
        print(
            ("Warning: " if record.levelno > logging.INFO else "") + record.getMessage(),
            file=sys.stderr,
        )


def main() -> None:
    # Importing and compiling make millions of objects that stay. At the usual threshold, looking
    # through them for cycles takes a fifth of a command's start.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # At the exit, that search takes a second.
    escape_streams()
    log = logging.getLogger("rlapps")
    log.addHandler(_ToStderr())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        cli(prog_name="rlapps", obj=time.monotonic())  # A time limit counts from then.
    except (UserError, OSError) as error:
        if os.environ.get("RLAPPS_DEBUG"):
            raise
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        click.echo(f"Error: {printable(message)}", err=True)
        sys.exit(1)
