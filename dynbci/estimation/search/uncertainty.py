"""Standard errors at an optimum, for the parameters where they mean something."""

from functools import partial

import numpy as np

from dynbci.estimation.likelihood import Likelihood
from dynbci.estimation.search.climb import STEP, Mapper, Slopes, cell_logs
from dynbci.estimation.space import ParameterSpace, Vector

AT_BOUND = 0.003  # of the range
UNDETERMINED = 0.3  # a standard error this large, as a share of the range, says no more than the range did


def at_bounds(space: ParameterSpace, x: Vector) -> dict[str, str]:
    edge = (x < AT_BOUND) | (x > 1 - AT_BOUND)
    return {key: "lower" if at < 0.5 else "upper" for key, at, near in zip(space.free, x, edge, strict=True) if near}


def standard_errors(
    likelihood: Likelihood, x: Vector, resolution: float, run: Mapper = map
) -> tuple[dict[str, float], list[str]]:
    """Standard errors from the outer product of the trials' gradients, and the keys that the data leave open."""
    space = likelihood.space
    bounded = at_bounds(space, x)
    inside = [index for index, key in enumerate(space.free) if key not in bounded]
    if not inside:
        return {}, []
    logs = partial(cell_logs, likelihood, resolution)
    slopes = Slopes(logs, likelihood.counts, run)(x, logs(x))[:, inside]
    information = slopes.T @ (likelihood.counts[:, None] * slopes)
    spreads = np.sqrt(np.diag(np.linalg.inv(information + 1e-4 * np.eye(len(inside)))))
    above, below = space.params(x + STEP), space.params(x - STEP)
    errors, undetermined = {}, []
    for index, spread in zip(inside, spreads, strict=True):
        key = space.free[index]
        if spread < UNDETERMINED:
            errors[key] = float(spread * (above[key] - below[key]) / (2 * STEP))
        else:
            undetermined.append(key)
    return errors, undetermined
