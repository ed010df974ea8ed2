"""`dynbci plan`."""

import click


@click.command()
def plan() -> None:
    """Not written yet."""
    raise click.ClickException("This command is not written yet.")
