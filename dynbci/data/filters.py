"""The user's conditions on rows: `where`."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data.cells import MISSED, Cells, Mask, clean, code, number_in
from dynbci.data.times import SLOWEST_MEDIAN, rt_codes
from dynbci.errors import InputError, listed

#: Values with commas between them. One in quotes may hold a comma itself.
_VALUES = re.compile(r"""(?:^|,)\s*((?:'[^']*'|"[^"]*")(?=\s*(?:,|$))|[^,]*)""")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def rows_meeting(cells: Cells, where: Any) -> tuple[dict[str, Mask], float]:
    """The rows that meet each condition, by its text, and the seconds at which a condition cuts off slow RTs."""
    if isinstance(where, Mapping):
        wanted = {cells.name_of(name): np.atleast_1d(value).tolist() for name, value in where.items()}
        return {f"{name} == {listed(own)}": _among(cells, name, own) for name, own in wanted.items()}, math.inf
    cuts = [math.inf]
    conditions = map(str, where if isinstance(where, list | tuple) else [where])
    return {condition: _matching(cells, condition, cuts) for condition in conditions}, min(cuts)


def _matching(cells: Cells, condition: str, cuts: list[float]) -> Mask:
    """The rows that meet a condition such as "block > 1" or "phase == test,retest"."""
    found = re.fullmatch(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.*?)\s*", condition, re.DOTALL)
    if not found:
        raise InputError(f"Cannot read the filter {condition!r}. Write it like 'block > 1' or 'phase == test'.")
    name, relation, value = cells.name_of(found[1]), found[2], found[3]
    # A missed trial is neither an anticipation nor an outlier. What may be a code for one stays, to be asked about.
    spared = _missed(cells) | rt_codes(cells, cells.parse(name, strict=False)[0]) if name == "rt" else False
    if relation not in _COMPARISONS:
        inside = _among(cells, name, [part.strip().strip("'\"") for part in _VALUES.findall(value)])
        return (~inside if relation == "!=" else inside) | spared
    limit = number_in(value)
    if limit is None or np.isnan(limit):
        raise InputError(f"The filter {condition!r} needs one number after {relation}. Give each condition apart.")
    values = cells.parse(name, strict=True)[0]
    met = _COMPARISONS[relation](values, limit) | spared
    if name != "rt":
        return met
    median = pd.Series(values[(values > 0) & ~spared]).median()
    in_ms = median > SLOWEST_MEDIAN
    if relation[0] == "<" and (~met & (values >= limit)).any():
        cuts.append(limit / (1000 if in_ms else 1) + 0.001 * (relation == "<="))
    if (0 < limit < 1) if in_ms else (limit > 100 * median and limit >= 100):
        raise InputError(
            f"The filter {condition!r} is on the file's own RTs, which look like {'milli' * bool(in_ms)}seconds "
            f"(their median is {median:g}). Give its limit in that unit."
        )
    return met


def _missed(cells: Cells) -> Mask:
    answers = [name for name in ("response", "response_a", "response_v", "same") if name in cells]
    unanswered = np.all([cells.empty(name) | cells.meaning(name, "") for name in answers], axis=0)
    return unanswered | cells.empty("rt") | cells.meaning("rt", MISSED)


def _among(cells: Cells, name: str, wanted: Sequence[Any]) -> Mask:
    """The rows that hold one of `wanted`. A value that no row holds is taken for a typing error."""
    texts, codes = cells.texts(name), cells.texts(name, code)
    rows = np.zeros(len(cells), dtype=bool)
    for value in wanted:
        # Participants 1.1 and 1.10 are two people.
        exact = name == "participant" and (texts == clean(value)).any()
        found = texts == clean(value) if exact else codes == code(value)
        if code(value) and not found.any():
            held = listed(pd.unique(texts), 12)
            raise InputError(f"The filter names {value!r}, but {name} in {cells.source} holds only: {held}.")
        rows |= found
    return rows
