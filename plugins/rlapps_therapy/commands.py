"""`rlapps therapy`."""

import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlapps.api import UserError, print_table
from rlapps.api.commands import (
    data_files,
    json_option,
    print_json,
    printable,
    replacing,
    table_options,
)
from rlapps_therapy import RESEARCH_ONLY

if TYPE_CHECKING:
    from rlapps_therapy.insulin.sensor import Readings

_PICTURES = (".png", ".svg", ".pdf")
# Each share's range in mg/dL and in mmol/L, and the consensus goal for most adults.
_SHARES = {
    "above_250": ("above 250", "above 13.9", "under 5%"),
    "above_180": ("above 180", "above 10.0", "under 25%"),
    "time_in_range": ("70 to 180", "3.9 to 10.0", "over 70%"),
    "below_70": ("below 70", "below 3.9", "under 4%"),
    "below_54": ("below 54", "below 3.0", "under 1%"),
}


@click.group()
def command() -> None:
    """Tools for the therapy tasks. For research only. Not for treating patients."""


def _report(readings: "Readings") -> dict[str, Any]:
    import numpy as np

    from rlapps_therapy.insulin.glycaemia import summary

    metrics = {k: float(v) for k, v in summary(readings.mg_dl, readings.minutes).items()}
    mean = metrics["mean_glucose"]
    deviation = np.average((readings.mg_dl - mean) ** 2, weights=readings.minutes) ** 0.5
    metrics |= {"variation": float(deviation / mean), "gmi": 3.31 + 0.02392 * mean}
    days, worn = readings.span_minutes / 1440, float(readings.minutes.sum()) / readings.span_minutes
    notes = readings.notes
    if round(days) < 14 or worn < 0.7:
        notes = [*notes, "The consensus asks for 14 days, with readings for 70% of the time."]
    return {
        "readings": len(readings.mg_dl),
        "left_out": readings.left_out,
        "first": str(readings.clock.min().astype("datetime64[m]")),
        "last": str(readings.clock.max().astype("datetime64[m]")),
        "days": days,
        "coverage": worn,
        "unit": readings.unit,
        "metrics": metrics,
        "notes": notes,
        "notice": RESEARCH_ONLY,
    }


def _print(report: dict[str, Any]) -> None:
    from rlapps_therapy.insulin.glycaemia import MG_DL_PER_MMOL_L

    metrics, unit = report["metrics"], report["unit"]
    molar, mean = unit == "mmol/L", metrics["mean_glucose"]
    click.echo(
        f"{report['readings']:,} readings from {report['first']} to {report['last']}, which cover "
        f"{report['coverage']:.1%} of {report['days']:.1f} days.\n"
    )
    rows = [
        [name, f"{metrics[name]:.1%}", f"{ranges[molar]} {unit}", goal]
        for name, (*ranges, goal) in _SHARES.items()
    ]
    low, high = metrics["low_risk_index"], metrics["high_risk_index"]
    rows += [
        ["mean_glucose", f"{mean / MG_DL_PER_MMOL_L:.1f}" if molar else f"{mean:.0f}", unit, ""],
        ["variation", f"{metrics['variation']:.1%}", "deviation over mean", "36% or less"],
        ["gmi", f"{metrics['gmi']:.1f}%", "the HbA1c that the mean suggests", ""],
        ["risk_index", f"{metrics['risk_index']:.2f}", f"{low:.2f} low + {high:.2f} high", ""],
    ]
    print_table(["", "", "", "usual goal"], rows, indent="  ")
    click.echo()
    for note in report["notes"]:
        click.echo(printable(note))
    click.secho(RESEARCH_ONLY, bold=True)


@command.command()
@click.argument("file")
@click.option(
    "-o",
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the daily profile here, as .png, .svg or .pdf.",
)
@click.option(
    "--unit",
    type=click.Choice(["mg/dL", "mmol/L"], case_sensitive=False),
    help="Where the file does not say.",
)
@table_options("glucose")
@json_option
def glucose(file: str, plot: Path | None, unit: str | None, as_json: bool, **choices: Any) -> None:
    """Time in range and the daily profile, from a glucose sensor's export."""
    from rlapps_therapy.insulin.glycaemia import profile, profile_figure
    from rlapps_therapy.insulin.sensor import read_sensor

    if plot and plot.suffix.lower() not in _PICTURES:
        raise UserError(f"The plot's name must end in one of {', '.join(_PICTURES)}.")
    with data_files(file, **choices) as (path,):
        readings = read_sensor(path, unit)
    report = _report(readings)
    if plot:
        minutes = readings.clock.astype("datetime64[m]").astype("int64") % 1440
        in_range = report["metrics"]["time_in_range"]
        title = f"{path.name}: {in_range:.0%} in range over {report['days']:.1f} days"
        figure = profile_figure(
            {title: profile(minutes, readings.mg_dl, readings.minutes)}, readings.unit
        )
        with replacing(plot) as draft:
            figure.savefig(draft, format=plot.suffix[1:].lower())
    if as_json:
        print_json(report | {"plot": plot and str(plot)})
    else:
        _print(report)
        click.echo(
            f"Wrote {plot}." if plot else "Add -o profile.png to draw the daily profile.", err=True
        )


@command.command()
@click.argument("name", type=click.Choice(["heparin", "trial"]))
def example(name: str) -> None:
    """Print a file to start from: heparin for titration, or the built-in trial for regime."""
    if name == "heparin":
        from rlapps_therapy.titration.drug_file import heparin_text

        click.echo(heparin_text(), nl=False)
    else:
        from rlapps_therapy.regime.example import as_rows, example_trial

        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(as_rows(example_trial(2000, 0)))
        click.echo(text.getvalue(), nl=False)
