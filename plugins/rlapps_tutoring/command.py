"""`rlapps tutoring`. It parses and prints."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import click

from rlapps.api import UserError, print_table
from rlapps.api.commands import data_files, json_option, print_json, printable, table_options
from rlapps.api.tables import DateOrder
from rlapps_tutoring.tracing import MAX_GUESS, MAX_SLIP

_BOUND = click.FloatRange(0.01, 0.5)
_MEASURES = ("auc", "rmse", "log_loss", "calibration_error")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else value


def _print_skills(report: dict[str, Any], forgetting: bool) -> None:
    skills = report["skills"]
    click.echo(
        f"{report['answers']:,} answers by {report['learners']:,} learners on "
        f"{len(skills):,} skills. Fitted to all of them, {report['model']} gives:\n"
    )
    names = [name for name in skills[0] if name != "forget" or forgetting]
    rows = [[f"{s[n]:.4f}" if n == "forget" else _cell(s[n]) for n in names] for s in skills]
    print_table([name.replace("_", " ") for name in names], rows, indent="  ")
    if thin := sum(bool(skill["too_little_data"]) for skill in skills):
        click.echo(f"\n{thin:,} skill(s) have too little data to trust their figures.")
    held = report["held_out"]
    click.echo(f"\nOn {held['answers']:,} answers by {held['learners']:,} held-out learners:\n")


def _print_memory(report: dict[str, Any]) -> None:
    click.echo(
        f"{report['reviews']:,} reviews of {report['cards']:,} cards. "
        "Fitted to all of them, the FSRS-6 weights are:\n"
    )
    click.echo("  " + ", ".join(f"{weight:.4f}" for weight in report["weights"]))
    click.echo(f"\nOn the last {report['held_out']['reviews']:,} tests of recall, held out:\n")


def _print_accuracy(report: dict[str, Any]) -> None:
    rows = [[name, *(f"{m[k]:.4f}" for k in _MEASURES)] for name, m in report["models"].items()]
    print_table(["", *(name.replace("_", " ") for name in _MEASURES)], rows, indent="  ")
    click.echo(f"\nCalibration of {report['model']}:\n")
    names = ["count", "predicted", "observed"]
    rows = [
        [f"{row['from']:.1f} to {row['to']:.1f}", *(_cell(row[name]) for name in names)]
        for row in report["calibration"]
    ]
    print_table(["chance", *names], rows, indent="  ")


def read(options: object, paths: Sequence[Path]) -> list[str]:
    """For `rlapps inspect`."""
    from rlapps_tutoring import course, review_log
    from rlapps_tutoring.headings import kind_of

    if kind_of(paths[0]) == "reviews":
        return review_log.read(options, paths)
    return course.read_logs(course.CourseOptions(), paths)


@click.group("tutoring")
def command() -> None:
    """Fit a model of your learners, and see how well it predicts."""


@command.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option(
    "--model",
    type=click.Choice(["bkt", "pfa", "fsrs"], case_sensitive=False),
    help="Whose parameters to print. By default bkt for answers, and fsrs for reviews.",
)
@click.option("--test", metavar="FILE", help="Score on this log, in place of every fifth learner.")
@click.option("--forgetting", is_flag=True, help="Let bkt fit a rate of forgetting.")
@click.option("--max-guess", type=_BOUND, default=MAX_GUESS, show_default=True, help="For bkt.")
@click.option("--max-slip", type=_BOUND, default=MAX_SLIP, show_default=True, help="For bkt.")
@click.option(
    "--skill-per",
    type=click.Choice(["question", "quiz"]),
    default="question",
    show_default=True,
    help="For quiz marks that name no skills.",
)
@table_options()
@json_option
def fit(
    files: tuple[str, ...],
    model: str | None,
    test: str | None,
    skill_per: Literal["question", "quiz"],
    columns: dict[str, str],
    where: dict[str, list[str]],
    date_order: DateOrder | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit learner models to a log of answers or of flashcard reviews, and score them.

    FILE is an ASSISTments, DataShop, Moodle or Anki export, or any table of learner, skill and
    correct, in any form that --data takes. The other roles are order and time, and for reviews
    card, rating and duration.
    """
    from rlapps_tutoring import answer_log, reports, review_log
    from rlapps_tutoring.headings import kind_of

    with data_files([*files, *filter(None, [test])], columns, where, date_order) as paths:
        reviews = model == "fsrs" or (model is None and kind_of(paths[0]) == "reviews")
        if not reviews:
            log, sources = answer_log.read_answers(paths, skill_per)
        elif test or settings != {
            "forgetting": False,
            "max_guess": MAX_GUESS,
            "max_slip": MAX_SLIP,
        }:
            raise UserError(
                "--test, --forgetting, --max-guess and --max-slip are for logs of answers. "
                "A log of reviews is scored on its last fifth."
            )
        else:
            history = review_log.read_reviews(paths)
    if reviews:
        report = reports.reviews_report(history)
    else:
        log, held = answer_log.with_test_file(log, sources == len(files)) if test else (log, None)
        report = reports.answers_report(log, held, model or "bkt", **settings)
    if as_json:
        print_json(report)
        return
    if reviews:
        _print_memory(report)
    else:
        _print_skills(report, settings["forgetting"])
    _print_accuracy(report)
    if report["notes"]:
        click.echo("\n" + printable("\n".join(report["notes"])))
