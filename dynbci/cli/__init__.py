"""The command line. Commands import the library when they run, so that `--help` answers at once."""

import importlib
import warnings
from typing import Any

import click

from dynbci import __version__
from dynbci.cli.parsing import refuse_repeats
from dynbci.errors import InputError

COMMANDS = ("demo", "check", "simulate", "fit", "posterior", "latents", "study", "group", "recover", "plan", "explore")


class Commands(click.Group):
    """Each command is the object of its name in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(importlib.import_module(f"dynbci.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_repeats(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Note: {message}", err=True)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
def main() -> None:
    """Simulate, fit and compare Bayesian causal-inference observers."""
