"""Trials: an xarray Dataset on `trial`, with its task and the count of trials left out as attributes."""

import hashlib
import json
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from dynbci.data.task import Task
from dynbci.errors import InputError

#: How the reason starts for rows that the user's own filter left out.
FILTERED = "does not meet"
#: In a file of simulated trials, the column whose first cell holds the task.
TASK_COLUMN = "dynbci_task"
#: The variables that dynbci gives a meaning to. Trials may hold any others.
CANONICAL = ("participant", "s_a", "s_v", "report", "response", "rt", "same", "response_other", "count")


def make_trials(columns: Mapping[str, NDArray[Any]], task: Task) -> xr.Dataset:
    """Wrap arrays that are known to be valid, without checking or copying them."""
    # fastpath: xarray would otherwise pass text through pandas, which copies it.
    variables = {name: xr.Variable(("trial",), values, fastpath=True) for name, values in columns.items()}
    return xr.Dataset(variables, attrs={"task": task.to_json(), "left_out": "[]"})


def rows_by_participant(participant: NDArray[Any]) -> dict[str, NDArray[np.intp]]:
    codes, names = pd.factorize(participant)
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(str, names), rows, strict=False))


def split_participants(trials: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each participant's trials, in order of first appearance."""
    Task.of(trials.isel(trial=slice(1)) if isinstance(trials, xr.Dataset) else trials)
    omitted: dict[str, list[Any]] = {}
    for entry in json.loads(trials.attrs.get("left_out", "[]")):
        omitted.setdefault(entry[0], []).append(entry)
    parts = {}
    for name, own in rows_by_participant(trials["participant"].values).items():
        part = trials.isel(trial=own)
        parts[name] = part.assign_attrs(task=Task.of(part).to_json(), left_out=json.dumps(omitted.get(name, [])))
    return parts


def left_out(trials: xr.Dataset) -> pd.DataFrame:
    """How many rows of the source are not among `trials`, by participant and reason."""
    return pd.DataFrame(json.loads(trials.attrs.get("left_out", "[]")), columns=["participant", "reason", "trials"])


def to_frame(trials: xr.Dataset, columns: Iterable[str]) -> pd.DataFrame:
    """The named variables as a table."""
    columns = list(dict.fromkeys(columns))
    for name in columns:
        if name not in trials.variables:
            raise InputError(f"The trials have no column {name!r}, only: {', '.join(map(str, trials.variables))}.")
    return pd.DataFrame({name: trials[name].values for name in columns})


def weights(trials: xr.Dataset) -> NDArray[np.float64]:
    """How many trials each row stands for."""
    return trials["count"].values.astype(float) if "count" in trials else np.ones(trials.sizes["trial"])


def fingerprint(trials: xr.Dataset, columns: Iterable[str] = ()) -> str:
    """A digest of the task, the canonical variables and `columns`. The order of the rows does not matter."""
    names = sorted({*(name for name in CANONICAL if name in trials), *columns})
    digest = hashlib.sha256(json.dumps([Task.of(trials).to_json(), names]).encode())
    ranks = []
    for _, column in to_frame(trials, names).items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        labels, rank = np.unique([level_label(level) for level in levels], return_inverse=True)
        digest.update(json.dumps(labels.tolist()).encode())
        ranks.append(rank[codes])
    digest.update(np.array(ranks, dtype="<i8")[:, np.lexsort(ranks)].tobytes())
    return digest.hexdigest()[:32]


def level_label(value: Any) -> str:
    """The text of a column's level: 9.09 is "9.09", 2.0 is "2", and a missing value is ""."""
    if isinstance(value, str):
        return str(value)
    if pd.isna(value):
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 2**53 else f"{number:.12g}"
    return str(value)
