"""The one error that means "your input", which the command line prints without a traceback, and parts of messages."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")

MAX_NUMBERS = 200_000_000


class InputError(ValueError):
    """Data, parameters or settings that cannot be used. The message names the cause."""


class TooLargeError(InputError):
    """The request is past a limit on memory."""


def look_up(kind: str, name: object, known: Mapping[str, T]) -> T:
    """The entry called `name`, or an error that lists the known names."""
    if not isinstance(name, str) or name not in known:
        raise InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")
    return known[name]


def check_size(numbers: float, what: str) -> None:
    """Refuse an array that is too large, before it is made."""
    if numbers > MAX_NUMBERS:
        raise TooLargeError(
            f"{what} would hold {numbers:,.0f} numbers, too many for memory (the limit is {MAX_NUMBERS:,}). "
            "Use fewer trials, conditions, buttons, bins or samples."
        )


def listed(items: Iterable[object], most: int = 30) -> str:
    """Items for a message, cut short if there are many."""
    texts = [f"{item:g}" if isinstance(item, float) else f"{item!s:.120}" for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def warning_lines(warnings: Iterable[str]) -> list[str]:
    """Warnings as a printed result shows them."""
    return [textwrap.fill(text, 110, initial_indent="! ", subsequent_indent="  ") for text in warnings]
