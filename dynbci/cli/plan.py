"""`dynbci plan`."""

from pathlib import Path
from typing import Any

import click

from dynbci.cli.design_options import design_options, make_design
from dynbci.cli.model_options import make_model, model_options, param_option
from dynbci.cli.parsing import numbers
from dynbci.cli.rival_options import RIVAL_HELP, make_rival
from dynbci.cli.running import search_options
from dynbci.cli.stored import STORED, load_plugins, load_stored, plugin_option, refuse_beside_stored
from dynbci.errors import InputError

TABLES = ("plan.csv", "conditions.csv")
SHOWN = 8  # conditions


@click.command()
@click.argument("stored", metavar="[FIT.h5]", required=False, type=STORED)
@click.option("--rival", required=True, metavar="MODEL", help=RIVAL_HELP)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="A folder for tables and figures.")
@click.option("--repeats", type=numbers, default="1,2,4,8,16,32,64", metavar="N,N,...", help="Trials per condition.")
@click.option("--evidence", type=click.Choice(["bic", "aic"]), default="bic")
@click.option("--threshold", type=click.FloatRange(1), help="The evidence ratio to exceed.  [default: 3.16]")
@click.option("--power", type=click.FloatRange(0.5, 1, max_open=True), default=0.8, help="The chance of doing so.")
@search_options
@click.option("--overwrite", is_flag=True, help="Replace an earlier plan in the folder.")
@plugin_option
@param_option
@design_options
@model_options
def plan(
    stored: Path | None,
    rival: str,
    out: Path | None,
    repeats: tuple[float, ...],
    search: dict[str, Any],
    overwrite: bool,
    plugins: tuple[str, ...],
    params: dict[str, float],
    design: dict[str, Any],
    model: dict[str, Any],
    **options: Any,
) -> None:
    """Find how many trials and participants tell a model from a rival.

    The truth is a stored fit, in its own design unless you describe another, or the model that the options describe.
    Parameters that you do not give take example values, which are printed.

    \b
    dynbci plan --rival static/sampling
    dynbci plan pilot.h5 --rival "--rule map_change" --locations -12,-4,4,12
    """
    if stored:
        refuse_beside_stored(model=model)
    if not all(1 <= count < float("inf") for count in repeats):
        raise click.UsageError("--repeats takes numbers of at least 1.")

    from dynbci.folders.outputs import Outputs

    if out:
        Outputs(out, "plan").check(TABLES, overwrite)

    from dynbci.estimation.result import Fit
    from dynbci.files import write_csv
    from dynbci.observers.parameters import base_name
    from dynbci.report.example_values import example_params
    from dynbci.report.plan_figures import plot_information, plot_plan
    from dynbci.report.style import save_figure
    from dynbci.study.recovery import Truth
    from dynbci.workflows.plan_experiment import plan_experiment

    if stored:
        if not isinstance(fit := load_stored(stored, load_plugins(plugins)), Fit):
            raise InputError(f"{stored} holds a study. A plan starts from one fit: save it with dynbci fit --out.")
        experiment = make_design(design) if design else fit.design
        observer, other = fit.model, make_rival(rival, experiment)
        experiment = experiment if design else Truth.from_fit(fit, [other]).design
        kept = {key: fit.params[key] for key in fit.free if base_name(key) not in params}
        params = kept | params
    else:
        experiment = make_design(design, model.get("observer"))
        observer, other = make_model(model, experiment.task), make_rival(rival, experiment)
    values = example_params(observer, experiment, params)
    given = {name: value for name, value in options.items() if value is not None}
    found = plan_experiment(observer, values, other, experiment, **given, **search)
    table, best = found.table(repeats), found.conditions.nlargest(SHOWN, "mean").drop(columns=["weight", "variance"])
    click.echo(f"{found!r}\n")
    for role, at in (("Truth", values), ("Rival", found.rival.params)):
        click.echo(f"{role}: {', '.join(f'{key}={value:.4g}' for key, value in at.items())}")
    click.echo("\nOne participant's lead and power, and the participants that a group needs for a PXP above 0.95:")
    shown = table.assign(participants=table["participants"].astype("string").fillna("over 128"))
    click.echo(shown.round({"advantage": 1, "sd": 1, "power": 2}).to_string(index=False, float_format="{:g}".format))
    click.echo(f"\nThe most informative conditions:\n{best.to_string(index=False, float_format='{:.3g}'.format)}")
    if out:
        with Outputs(out, "plan").writing() as draft:
            for content, name in zip((table, found.conditions), TABLES, strict=True):
                write_csv(content, draft.path(name))
            save_figure(plot_plan(found), draft.path("plan.pdf"))
            save_figure(plot_information(found), draft.path("information.pdf"))
        click.echo(f"\nWrote {', '.join(draft.names.values())} in {out}")
