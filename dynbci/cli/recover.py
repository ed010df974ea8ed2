"""`dynbci recover`."""

from pathlib import Path
from typing import Any

import click

from dynbci.cli.design_options import design_options, make_design
from dynbci.cli.model_options import make_model, model_options, param_option
from dynbci.cli.parsing import assignments, numbers
from dynbci.cli.rival_options import RIVAL_HELP, make_rival
from dynbci.cli.running import resumable, run_options
from dynbci.cli.stored import STORED, load_plugins, load_stored, plugin_option, refuse_beside_stored

REPEATS = 16


@click.command()
@click.argument("stored", metavar="[FIT.h5... | results.h5]", nargs=-1, type=STORED)
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write.")
@click.option("--rival", "rivals", multiple=True, metavar="MODEL", help=f"{RIVAL_HELP} Repeatable.")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help='One of a study\'s models, or "all". Repeatable.  [default: those that were best]',
)
@click.option("--simulations", type=click.IntRange(1), help="Participants per model.  [default: 20]")
@click.option("--repeats", type=click.IntRange(1), help=f"Trials per condition.  [default: as stored, else {REPEATS}]")
@click.option("--confusion/--no-confusion", default=True, help="Fit every model to every simulation.")
@run_options
@click.option("--overwrite", is_flag=True, help="Move tables that are in the way to dynbci-kept/.")
@click.option("--quiet", is_flag=True, help="Show no progress.")
@plugin_option
@param_option
@assignments("--range", "ranges", metavar="NAME=LOW,HIGH", convert=numbers, help="Draw a true value from this range.")
@design_options
@model_options
def recover(
    stored: tuple[Path, ...],
    out: Path,
    rivals: tuple[str, ...],
    names: tuple[str, ...],
    run: dict[str, Any],
    quiet: bool,
    plugins: tuple[str, ...],
    params: dict[str, float],
    ranges: dict[str, tuple[float, ...]],
    design: dict[str, Any],
    model: dict[str, Any],
    **options: Any,
) -> None:
    """Check whether parameters and models are recovered from simulated trials.

    The truth is stored fits, a study, or the model that the options describe. Parameters that you do not give take
    example values. Run the same command again to resume.

    \b
    dynbci recover results/results.h5 --out recovery
    dynbci recover --out recovery --range sigma_a=8,20 --rival static/sampling
    """
    if stored:
        refuse_beside_stored(model=model, parameters=params or ranges, design=design)
    if twice := params.keys() & ranges.keys():
        raise click.UsageError(f"{min(twice)} can take only one of --param and --range.")

    from dynbci.estimation.api import bind_design
    from dynbci.report.example_values import example_values
    from dynbci.study.recovery import Truth
    from dynbci.study.result import StudyResult
    from dynbci.workflows import recover as workflow

    loaded = load_plugins(plugins)
    source: Any = [load_stored(path, loaded) for path in stored]
    if not stored:
        experiment = make_design(design, model.get("observer"))
        observer = make_model(model, experiment.task)
        space = bind_design(observer, experiment).space
        source = Truth(observer, example_values(observer, space, experiment, {**params, **ranges}), experiment)
        options["repeats"] = options["repeats"] or REPEATS
    elif not any(isinstance(item, StudyResult) for item in source):
        experiment = source[0].design
    elif len(source) == 1:
        source = source[0]
        experiment = next(fit for own in source.fits.values() for fit in own.values()).design
    else:
        raise click.UsageError("Give one study, or any number of fits.")
    known = source.family.models if isinstance(source, StudyResult) else {}
    options["rivals"] = [known.get(text) or make_rival(text, experiment) for text in rivals]
    options["models"] = "all" if "all" in names else names or None
    with resumable(out):
        found = workflow.recover(source, out, progress=not quiet, **options, **run)
    click.echo(f"{found!r}\n\nWrote the tables and figures in {out}")
