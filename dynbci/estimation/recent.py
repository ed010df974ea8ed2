"""Remembers the latest binding of a model to trials, since a user's own optimiser scores the same trials many times."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from dynbci.estimation.likelihood import Likelihood
from dynbci.observers.base import Observer
from dynbci.observers.plugins import Plugin

MOST_BYTES = 20_000_000

_latest: list[tuple[Any, xr.Dataset, Likelihood]] = []


def recently_bound(
    bind: Callable[[Observer, xr.Dataset], Likelihood], model: Observer, trials: xr.Dataset
) -> Likelihood:
    """`bind(model, trials)`, or its last result if both are as they were then."""
    if not isinstance(trials, xr.Dataset) or not _is_built_in(model):
        return bind(model, trials)
    arrays = {name: variable.values for name, variable in trials.variables.items()}
    if sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        return bind(model, trials)
    # Text compares by its address here. That is safe while the copy below keeps the same strings alive.
    key = (
        model,
        [formula.coding for formula in model.formulas.values()],  # Equal models can differ in these.
        repr(trials.attrs),
        [(name, array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()],
    )
    for known, _, likelihood in _latest:
        if known == key:
            return likelihood
    copy = trials.copy()
    for name in arrays.keys() - trials.xindexes.keys():  # An index cannot change in place.
        copy.variables[name].values = arrays[name].copy()
    _latest[:] = [(key, copy, likelihood := bind(model, copy))]
    return likelihood


def _is_built_in(model: Observer) -> bool:
    """A user's code can change while its object stays, as in a notebook, so its results are never remembered."""
    plugins = (value for value in getattr(model, "__dict__", {}).values() if isinstance(value, Plugin))
    return type(model).__module__.startswith("dynbci.") and all(each.is_built_in for each in plugins)
