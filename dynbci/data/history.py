"""What came before each trial, from the order of the source's rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dynbci.data.cells import Cells, Floats
from dynbci.data.variables import Variables

#: The columns whose change marks a break between two trials.
_BLOCK = r"(block|run|session|sess?|day)s?[\W_]?(n|nr|no|num|number|id|idx|index|count|thisn|thisrepn)?"


def as_presented(cells: Cells, data: Mapping[str, NDArray[Any]]) -> Variables:
    """What history needs of these rows, which `data` holds as variables."""
    absent = np.full(len(cells), np.nan)
    blocks = [name for name in cells.table if re.fullmatch(_BLOCK, name.lower())]
    return {
        "position": cells.table.index.to_numpy(),
        "participant": data["participant"],
        **{name: data.get(name, absent) for name in ("s_a", "s_v", "response", "rt")},
        "block sheet": cells.sheet,
        **{f"block {name}": cells.table[name].to_numpy() for name in blocks},
    }


def history(kept: Variables, filtered: Sequence[Variables]) -> Variables:
    """For the rows `kept`, their place and the trial before, which may be a `filtered` one. NaN stands for none."""
    rows = kept
    if filtered:
        rows = {name: np.concatenate([own, *(part[name] for part in filtered)]) for name, own in kept.items()}
    person, count = pd.factorize(rows["participant"])[0], len(kept["position"])
    order = np.lexsort([rows["position"], person]) if filtered else np.argsort(person, kind="stable")
    if filtered:
        order = order[~_other_screens(rows, order, order >= count)]
    new_person = np.diff(person[order], prepend=-1) != 0
    new_block = new_person.copy()
    for name in (name for name in rows if name.startswith("block ")):
        new_block[1:] |= np.diff(pd.factorize(rows[name])[0][order]) != 0
    place = np.arange(len(order))
    found = {
        name: place + 1 - np.maximum.accumulate(place * starts)
        for name, starts in (("trial_number", new_person), ("trial_in_block", new_block))
    }

    for name, values in {
        "disparity": rows["s_v"] - rows["s_a"],
        "response": rows["response"],
        "rt": rows["rt"],
    }.items():
        found[f"previous_{name}"] = np.where(new_block, np.nan, np.roll(values[order], 1))
    if not filtered and (order == place).all():
        return found
    back = np.empty(len(person), np.intp)
    back[order] = place
    return {name: values[back[:count]] for name, values in found.items()}


def _other_screens(rows: Variables, order: NDArray[np.intp], filtered: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Some programs log each screen of a trial as a row, which repeats the stimuli and has no response."""
    s_a, s_v = (np.nan_to_num(rows[name][order], nan=np.inf) for name in ("s_a", "s_v"))
    run = np.cumsum(np.append(False, (s_a[1:] != s_a[:-1]) | (s_v[1:] != s_v[:-1])))
    unanswered = filtered & np.isnan(rows["response"][order])
    return unanswered & (np.bincount(run, ~unanswered)[run] > 0)


def without_gaps(found: Variables, data: Mapping[str, NDArray[Any]]) -> Variables:
    """Where there was no disparity it is 0. Where there was no response or RT, the participant's mean stands in."""
    person = pd.factorize(data["participant"])[0]
    found = found | {"previous_disparity": np.nan_to_num(found["previous_disparity"]).round(12) + 0.0}
    for name in ("response", "rt"):
        before = found.pop(f"previous_{name}")
        if name in data and not np.isnan(data[name]).all():
            found[f"previous_{name}"] = np.where(np.isnan(before), _means(data[name], person)[person], before)
    return found


def _means(values: Floats, person: NDArray[np.intp]) -> Floats:
    return np.bincount(person, np.nan_to_num(values)) / np.maximum(np.bincount(person, ~np.isnan(values)), 1)
