"""`dynbci explore`."""

from pathlib import Path
from typing import Any

import click

from dynbci.cli.model_options import make_model, model_options, param_option
from dynbci.cli.reading_options import reading_options
from dynbci.cli.sources import read_sources
from dynbci.cli.stored import STORED, load_plugins, plugin_option
from dynbci.errors import look_up


@click.command()
@click.argument("sources", metavar="[TRIALS]...", nargs=-1)
@click.option("--participant", metavar="NAME", help="Whose trials to show. [default: the first]")
@click.option("--fit", "stored", type=STORED, help="Start from this.")
@click.option("--browser", is_flag=True, help="Open in the web browser, even if a window is possible.")
@plugin_option
@param_option
@model_options
@reading_options
def explore(
    sources: tuple[str, ...],
    participant: str | None,
    stored: Path | None,
    browser: bool,
    plugins: tuple[str, ...],
    params: dict[str, float],
    model: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Move an observer's parameters, and watch its posterior, RTs and bias follow.

    With TRIALS, or a fit that `dynbci fit --out` saved, the predictions are drawn over the data. Without, they are
    for the dynamic paper's design. At the end it prints the last values, as options for `fit` and `simulate`.
    """
    if stored and (sources or model):
        raise click.UsageError("A saved fit brings its own trials and model. Only --param and --plugin go with --fit.")
    if not sources and (participant or reading):
        raise click.UsageError("--participant and the options for reading need a file of trials.")

    import dynbci
    from dynbci.cli.design_options import make_design
    from dynbci.data.task import Task
    from dynbci.report import explorer

    data: Any = None
    if sources:
        parts = dynbci.split_participants(read_sources(sources, reading, takes_model=True))
        participant = participant or next(iter(parts))
        data = look_up("participant", participant, parts)
        click.echo(f"Showing participant {participant}, of {len(parts)}.")
    task = make_design({}).task if data is None else Task.of(data)
    start: Any = dynbci.load_fit(stored, load_plugins(plugins)) if stored else make_model(model, task)
    files = {role: text for role, text in model.items() if isinstance(text, str) and ":" in text}
    click.echo(explorer.explore(start, params, data, browser=browser, sources=files).summary())
