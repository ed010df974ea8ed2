"""Stored fits and studies as a command's arguments, with the user's code that their models need."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynbci.errors import InputError

if TYPE_CHECKING:
    from dynbci.observers.plugins import Plugin

STORED = click.Path(exists=True, dir_okay=False, path_type=Path)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py:NAME",
    help="Your code that stored models use. Repeatable.",
)


def load_plugins(texts: Iterable[str]) -> list["Plugin"]:
    """What `--plugin` names. A user's observer needs no entry: running its file makes it known."""
    from dynbci.observers.base import Observer
    from dynbci.observers.plugins import LocationPrior, Plugin, Profile, Readout, Rule
    from dynbci.study.study_file import plugin_loader

    load, plugins = plugin_loader(), list[Plugin]()
    for text in texts:
        if isinstance(found := load(text), Plugin):
            plugins.append(found)
        elif isinstance(found, Observer) or (isinstance(found, type) and issubclass(found, Observer)):
            continue
        elif callable(found):  # A bare function has no role of its own, so it is offered for each.
            plugins += [kind(found) for kind in (Rule, Readout, LocationPrior, Profile)]
        else:
            raise InputError(f"--plugin takes FILE.py:NAME of a plug-in, a function or an observer, not {text!r}.")
    return plugins


def load_stored(path: Path, plugins: Iterable["Plugin"]) -> Any:
    """The fit or the study in a file."""
    from dynbci.estimation.result import load_fit
    from dynbci.files import stored_kind
    from dynbci.study.result import load_study

    if (kind := stored_kind(path)) not in ("fit", "study"):
        raise InputError(f"{path} is no stored fit or study. Make one with dynbci fit or dynbci study.")
    return (load_study if kind == "study" else load_fit)(path, plugins)


def refuse_beside_stored(**given: Any) -> None:
    if named := [name for name, value in given.items() if value]:
        raise click.UsageError(f"A stored fit has its own {' and '.join(named)}. Leave out those options.")
