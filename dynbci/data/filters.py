"""The user's conditions on rows: `where`."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dynbci.data.cells import Cells, Floats, Mask, clean, code, number_in
from dynbci.data.variables import SLOWEST_MEDIAN
from dynbci.errors import InputError, listed

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


def rows_meeting(cells: Cells, where: Any, late: str, notes: list[str]) -> dict[str, Mask]:
    """The rows that meet each condition, by its text."""
    if isinstance(where, Mapping):
        wanted = {cells.name_of(name): np.atleast_1d(value).tolist() for name, value in where.items()}
        return {f"{name} == {listed(value)}": _among(cells, name, value) for name, value in wanted.items()}
    conditions = map(str, where if isinstance(where, list | tuple) else [where])
    return {condition: _matching(cells, condition, late, notes) for condition in conditions}


def _matching(cells: Cells, condition: str, late: str, notes: list[str]) -> Mask:
    """The rows that meet a condition such as "block > 1" or "phase == test,retest"."""
    found = re.fullmatch(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.*?)\s*", condition, re.DOTALL)
    if not found:
        raise InputError(f"Cannot read the filter {condition!r}. Write it like 'block > 1' or 'phase == test'.")
    name, relation, value = cells.name_of(found[1]), found[2], found[3]
    if relation not in _COMPARISONS:
        inside = _among(cells, name, [part.strip().strip("'\"") for part in value.split(",")])
        return ~inside if relation == "!=" else inside
    limit = number_in(value)
    if limit is None or np.isnan(limit):
        raise InputError(f"The filter {condition!r} needs one number after {relation}. Give each condition apart.")
    values, unreadable = cells.parse(name, strict=True)
    met = _COMPARISONS[relation](values, limit)
    if name != "rt":
        return met
    _refuse_other_unit(condition, values, limit)
    if relation[0] == ">":
        # A missed trial has no RT, but it is no anticipation.
        return met | (np.isnan(values) & ~unreadable)
    if late == "censored" and (values > limit).any():
        notes.append(
            f"The filter {condition!r} takes out slow trials, which a model is then fitted not to have. "
            "In its place, set window= (--window) to that limit, in seconds."
        )
    return met


def _refuse_other_unit(condition: str, rts: Floats, limit: float) -> None:
    median = pd.Series(rts[rts > 0]).median()
    in_ms = median > SLOWEST_MEDIAN
    if (0 < limit < 1) if in_ms else (limit > 100 * median and limit >= 100):
        raise InputError(
            f"The filter {condition!r} is on the file's own RTs, which look like {'milli' * bool(in_ms)}seconds "
            f"(their median is {median:g}). Give its limit in that unit."
        )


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
