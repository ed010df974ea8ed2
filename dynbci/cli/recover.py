"""`dynbci recover`."""

import click


@click.command()
def recover() -> None:
    """Not written yet."""
    raise click.ClickException("This command is not written yet.")
