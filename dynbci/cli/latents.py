"""`dynbci latents`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.stored import load_plugins, load_stored, plugin_option
from dynbci.errors import InputError, look_up
from dynbci.files import check_writable, refuse_existing

if TYPE_CHECKING:
    from dynbci.estimation.result import Fit


@click.command()
@click.argument("sources", metavar="FITS...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The CSV file to write.")
@click.option("--model", metavar="NAME", help="Of a study's models. [default: the group's best that has a belief]")
@click.option("--course", is_flag=True, help="Write a row for each trial and sample, with its time.")
@plugin_option
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def latents(
    sources: tuple[Path, ...], out: Path, model: str | None, course: bool, plugins: tuple[str, ...], overwrite: bool
) -> None:
    """Write the observer's hidden quantities on each trial, as regressors.

    FITS are saved studies or fits, or the folders that `dynbci study` and `dynbci fit` wrote.

    \b
    dynbci latents fits --out regressors.csv
    """
    refuse_existing(out, overwrite)
    check_writable(out.parent)
    if out.suffix.lower() != ".csv":
        raise InputError(f"The table is CSV, so --out must end in .csv, and {out.name} does not.")

    import pandas as pd

    from dynbci.estimation.latents.table import latents as of_fit
    from dynbci.files import write_csv

    loaded = load_plugins(plugins)
    fits = [fit for source in sources for fit in _fits_in(source, model, loaded)]
    table = pd.concat([of_fit(fit, course).assign(model=fit.model.name) for fit in fits], ignore_index=True)
    write_csv(table, out, overwrite)
    names, omitted = ", ".join(table["model"].unique()), (table["left_out"] != "").sum()
    click.echo(f"Wrote {len(table):,} rows from {len(fits)} fits of {names} to {out}; {omitted:,} are marked left_out.")


def _fits_in(source: Path, model: str | None, plugins: list[Any]) -> list["Fit"]:
    from dynbci.comparison.family import MODELS
    from dynbci.study.result import RESULTS, StudyResult

    files = [source] if source.is_file() else [*source.glob(RESULTS)] or sorted(source.glob("participant-*.h5"))
    if not files:
        raise InputError(f"{source} holds neither a study nor the fits of `dynbci fit --out`.")
    stored = [load_stored(file, plugins) for file in files]
    if not isinstance(result := stored[0], StudyResult):
        if model:
            raise InputError(f"--model chooses among a study's models, and {source} is no study.")
        return stored
    # One model for all, since a quantity means the same only within a model.
    ranked = [*(found.table.index if (found := result.comparisons().get(MODELS)) else ()), *result.family.models]
    model = model or next((name for name in ranked if result.family.models[name].dynamics), ranked[0])
    look_up("model", model, result.family.models)
    if lacking := [name for name, own in result.fits.items() if model not in own]:
        click.echo(f"Note: {model} has no fit for {', '.join(lacking)}.", err=True)
    if len(lacking) == len(result.fits):
        raise InputError(f"Every fit of {model} failed. Choose another with --model.")
    return [own[model] for own in result.fits.values() if model in own]
