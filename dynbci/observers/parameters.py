"""What a parameter is: its possible values, and the range that a fit searches."""

import math
from dataclasses import dataclass
from typing import Literal

from dynbci.errors import InputError

Range = tuple[float, float]


@dataclass(frozen=True)
class Parameter:
    """A named number of an observer or of a plug-in.

    `bounds` is the range that a fit searches, `plausible` the part of it where starts are drawn, and `limits` the
    values that are possible at all. A `log` parameter is positive and searched by its logarithm; so is one with a
    `soft_zero`, except that it turns linear below that size and so can reach zero and change sign.
    `off` is the value at which the model equals the one without this parameter.
    `unit` scales both ranges: "location" is the span of the design, "position" that span about its centre, and "time"
    the RT window.
    """

    name: str
    bounds: Range
    plausible: Range | None = None
    limits: Range = (-math.inf, math.inf)
    log: bool = False
    soft_zero: float | None = None
    off: float | None = None
    unit: Literal["", "location", "position", "time"] = ""

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise InputError(f"{self.name!r} cannot name a parameter: use letters, digits and underscores.")
        low, high = self.bounds
        if not (math.isfinite(low) and math.isfinite(high) and low < high):
            raise InputError(f"The range of {self.name} must be two finite numbers, low before high: {self.bounds}.")
        for bound in self.bounds:
            self.check(bound)

    def check(self, value: object, label: str | None = None) -> float:
        """`value` as a float, if it is possible. Infinity is possible only as the `off` value."""
        label = label or self.name
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            raise InputError(f"{label} must be a number, not {value!r}.") from None
        low, high = self.limits
        if not math.isfinite(number) and number != self.off:
            raise InputError(f"{label} must be a finite number, not {number}.")
        if self.log and number <= 0 and low <= 0:
            raise InputError(f"{label} must be above 0, not {number:g}.")
        if not low <= number <= high:
            allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise InputError(f"{label} must be {allowed}, not {number:g}.")
        return number
