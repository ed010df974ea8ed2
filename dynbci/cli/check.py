"""dynbci check: what was understood of a file."""

import warnings
from typing import Any

import click

from dynbci.cli.reading_options import reading_options
from dynbci.cli.sources import read_sources


@click.command()
@click.argument("files", nargs=-1, required=True)
@reading_options
def check(files: tuple[str, ...], reading: dict[str, Any]) -> None:
    """Show what is understood of FILES, before any fit.

    FILES are CSV, TSV, JSON, Excel or MATLAB files, folders or patterns, or a study file. Shows the participants,
    design, buttons and RTs, the rows left out and why, and any participant whose responses look wrong.
    """
    from dynbci.data.overview import overview
    from dynbci.data.reading import ReadingWarning

    with warnings.catch_warnings(action="ignore", category=ReadingWarning):  # The overview holds them.
        click.echo(str(overview(read_sources(files, reading))))
