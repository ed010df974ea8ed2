"""Further models on the command line."""

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dynbci.cli.model_options import make_model, model_options
from dynbci.cli.parsing import refuse_repeats
from dynbci.errors import InputError, look_up
from dynbci.observers.options import OPTIONS

if TYPE_CHECKING:
    from dynbci.data.design import Design
    from dynbci.observers.base import Observer

RIVAL_HELP = 'A default model with any options, such as static/map+slips, or options in quotes: "--rule map_change".'


@click.command(add_help_option=False)
@model_options
def _rival(model: dict[str, Any]) -> dict[str, Any]:
    return model


def make_rival(text: str, design: "Design") -> "Observer":
    from dynbci.comparison.factorial import make_family

    if not text.startswith("-"):
        models = make_family(design).models
        if text in models:
            return models[text]
        name, *options = text.split("+")
        model = look_up("rival", name, models)
        switches: dict[str, Any] = {option: True for option in OPTIONS if hasattr(model, option)}
        return replace(model, **{option: look_up(f"option of {name}:", option, switches) for option in options})
    try:
        # Doubled, or the backslashes of a Windows path would vanish.
        words = shlex.split(text.replace("\\", "\\\\"))
        refuse_repeats(_rival, words)
        given = _rival.main(words, standalone_mode=False)
    except (ValueError, click.UsageError) as error:
        raise InputError(f"In --rival {text!r}: {error}") from error
    return make_model(given, design.task)
