"""Kinds of option that several commands have."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

EVIDENCES = click.Choice(["bic", "aic", "aicc", "marginal", "loo", "kfold", "kfold_fit"])
UNRELIABLE = 3  # the exit status when a diagnostic fails


def refuse_repeats(command: click.Command, args: list[str], parent: click.Context | None = None) -> None:
    """Click would keep only the last value of an option that takes one."""
    context = click.Context(command, parent, resilient_parsing=True)
    for option, times in Counter(command.make_parser(context).parse_args(list(args))[2]).items():
        if times == 1 or not isinstance(option, click.Option) or option.multiple:
            continue
        if option.secondary_opts or not option.is_flag:
            spelled = " or ".join([option.opts[0], *option.secondary_opts])
            raise click.UsageError(f"{spelled} is given {times} times, but takes one value here.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def numbers(text: str) -> tuple[float, ...]:
    """Such as "-9,0,9"."""
    try:
        return tuple(float(part) for part in text.replace(",", " ").split() or [text])
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers with commas between them.") from None


def names(text: str) -> list[str]:
    """Such as "a,b". A formula, which starts with "~", stays whole."""
    return [text] if "~" in text else [part.strip() for part in text.split(",")] if text else []


def assignments(*declarations: str, metavar: str, convert: Callable[[str], Any], help: str) -> Callable[..., Any]:
    """A repeatable NAME=VALUE option, which the command gets as a dict."""

    def parse(ctx: click.Context, param: click.Parameter, given: Iterable[str]) -> dict[str, Any]:
        found = {}
        for text in given:
            # A name such as "bias_a:bs(x, df=4)[1]" has an equals sign of its own.
            name, *rest = (part.strip() for part in re.split(r"=(?![^()]*\))", text, maxsplit=1))
            if not (name and rest):
                raise click.BadParameter(f"Write {metavar}, not {text!r}.")
            if name in found:
                raise click.BadParameter(f"{name} is given twice.")
            try:
                found[name] = convert(*rest)
            except ValueError as error:
                raise click.BadParameter(f"{text}: {error}") from error
        return found

    return click.option(*declarations, metavar=metavar, multiple=True, callback=parse, help=f"{help} Repeatable.")


def option_group(keyword: str, options: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """A decorator that adds `options` and hands those that were given to the command as one dict, `keyword`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gathered(*args: Any, **values: Any) -> Any:
            own = {name: values.pop(name) for name in options}
            given = {name: value for name, value in own.items() if value not in (None, [], {}) and value is not False}
            return command(*args, **values, **{keyword: given})

        return functools.reduce(lambda inner, option: option(inner), reversed(list(options.values())), gathered)

    return decorate
