"""`dynbci fit`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.model_options import make_model, model_options
from dynbci.cli.reading_options import reading_options
from dynbci.cli.running import run_each
from dynbci.cli.sources import read_sources
from dynbci.errors import InputError, look_up
from dynbci.files import refuse_existing

if TYPE_CHECKING:
    import xarray as xr

    from dynbci.estimation.result import Fit
    from dynbci.observers.base import Observer

TABLE = "fits.csv"


@click.command()
@click.argument("sources", metavar="TRIALS...", nargs=-1, required=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for the fits and figures.")
@click.option("--participant", "chosen", multiple=True, metavar="NAME", help="Repeatable. [default: all]")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--effort", type=click.IntRange(1, 100), default=1, help="Multiplies the search.")
@click.option("--resolution", type=float, default=1.0, help="Higher is slower and more accurate.")
@click.option("--workers", type=click.IntRange(1), help="[default: all cores]")
@click.option("--figures/--no-figures", default=True, help="Save figures with the fits.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results in the folder.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@model_options
@reading_options
def fit(
    sources: tuple[str, ...],
    out: Path | None,
    chosen: tuple[str, ...],
    workers: int | None,
    figures: bool,
    overwrite: bool,
    quiet: bool,
    model: dict[str, Any],
    reading: dict[str, Any],
    **search: Any,
) -> None:
    """Fit one model to each participant, and print the fits.

    \b
    dynbci fit trials.csv --rule map_threshold --by sigma_a=reliability --fix mu_p=0 --out fits
    """
    if out:
        refuse_existing(out / TABLE, overwrite)

    import pandas as pd

    from dynbci.data.task import Task
    from dynbci.data.trials import split_participants
    from dynbci.estimation.api import bind_first, checked_resolution
    from dynbci.files import write_csv
    from dynbci.report.gallery import file_stems

    checked_resolution(search["resolution"])
    trials = read_sources(sources, reading, takes_model=True)
    everyone = split_participants(trials)
    parts = {name: look_up("participant", name, everyone) for name in chosen or everyone}
    tasks = {name: Task.of(part) for name, part in parts.items()}
    observers = {task: make_model(model, task) for task in set(tasks.values())}
    models = {name: observers[task] for name, task in tasks.items()}
    bind_first((models[name], own) for name, own in parts.items())
    stems = {name: out / stem for name, stem in file_stems("participant", everyone).items() if out and name in parts}
    _claim(list(stems.values()), overwrite)

    alone = len(parts) == 1
    search |= {"workers": workers if alone else 1, "progress": alone and not quiet}
    calls = {
        f"Participant {name}": partial(_fit_one, models[name], own, search, stems.get(name), figures, overwrite)
        for name, own in parts.items()
    }
    rows, failed = run_each(calls, "Fitting", workers, quiet)
    if out and rows:
        write_csv(pd.DataFrame(rows.values()), out / TABLE, overwrite)
        click.echo(f"Wrote {TABLE} and each participant's fit{' and figures' * figures} in {out}")
    if failed:
        raise InputError("\n".join(failed))


def _claim(stems: Sequence[Path], overwrite: bool) -> None:
    from dynbci.report.gallery import FIT_FIGURES, figure_path

    for stem in stems:
        for path in (stem.with_suffix(".h5"), *(figure_path(stem, name) for name in FIT_FIGURES)):
            refuse_existing(path, overwrite)
    if stems:
        stems[0].parent.mkdir(parents=True, exist_ok=True)


def _fit_one(
    model: "Observer", trials: "xr.Dataset", search: dict[str, Any], stem: Path | None, figures: bool, overwrite: bool
) -> tuple[dict[str, Any], str]:
    """Fit and save one participant. Returns the row of the table and the text to print."""
    from dynbci.estimation import fitting
    from dynbci.report.gallery import FIT_FIGURES, figure_path, save_fit_figures

    result, notes = fitting.fit(model, trials, **search), []
    if stem:
        result.save(stem.with_suffix(".h5"), overwrite)
        # An earlier fit's figures must not stand beside this one.
        for name in FIT_FIGURES if overwrite else ():
            figure_path(stem, name).unlink(missing_ok=True)
        notes = save_fit_figures(result, stem) if figures else []
    return _row(result), "\n".join([repr(result), *(f"! {note}" for note in notes)])


def _row(result: "Fit") -> dict[str, Any]:
    errors = {f"{key} standard error": error for key, error in result.standard_errors.items()}
    return result.summary() | errors | {"warnings": " ".join(result.warnings)}
