"""The built-in priors over location, and their values on a grid."""

from collections.abc import Mapping

import numpy as np

from dynbci.errors import InputError
from dynbci.observers.grid import IMPOSSIBLE, Array
from dynbci.observers.parameters import Parameter
from dynbci.observers.plugins import LocationPrior, register


def gaussian(locations: Array, mu_p: float, sigma_p: float) -> Array:
    return -0.5 * ((locations - mu_p) / sigma_p) ** 2


def flat(locations: Array) -> Array:
    return np.ones_like(locations)


def log_prior(prior: LocationPrior, locations: Array, values: Mapping[str, float]) -> Array:
    """The log of `prior`, normalised on `locations`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        returned = np.asarray(prior.bound(values)(locations), float)
        logs = returned if prior.log else np.log(returned)
    if logs.shape != locations.shape or not np.isfinite(logs.max()):
        raise InputError(
            f"The prior {prior.name} must return {len(locations)} finite densities, one per location, none negative "
            "and not all zero."
        )
    logs = np.maximum(logs - logs.max(), IMPOSSIBLE)
    return logs - np.log(np.exp(logs).sum())


MU_P = Parameter("mu_p", (-1.0, 1.0), (-0.15, 0.15), unit="position")
SIGMA_P = Parameter("sigma_p", (0.08, 10.0), (0.25, 1.5), log=True, unit="location")

register(LocationPrior(gaussian, parameters=[MU_P, SIGMA_P], log=True), LocationPrior(flat))
