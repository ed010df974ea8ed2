"""The built-in readouts."""

import numpy as np

from dynbci.observers.belief import Belief
from dynbci.observers.grid import Array
from dynbci.observers.parameters import Parameter
from dynbci.observers.plugins import Readout, register
from dynbci.observers.votes import vote_probabilities


def highest(belief: Belief) -> Array:
    # On a continuous scale, cell centres would put the grid's comb into the responses.
    return belief.map if len(belief.buttons) else belief.mode


def mean(belief: Belief) -> Array:
    return belief.mean


def means_by_structure(belief: Belief) -> tuple[Array, Array]:
    return belief.segregated_mean, belief.fused_mean


def votes(belief: Belief, n_samples: float) -> Array:
    return vote_probabilities(belief.button_masses, n_samples)


def log_masses(belief: Belief) -> Array:
    return np.log(np.maximum(belief.button_masses, 1e-30))


N_SAMPLES = Parameter("n_samples", (1.0, 100.0), (1.0, 30.0), limits=(1.0, np.inf), log=True, off=np.inf)

MAP = Readout(highest, name="map")
SAMPLING = Readout(votes, name="sampling", returns="probabilities", parameters=[N_SAMPLES])
#: What infinitely many samples come to.
HEAVIEST = Readout(log_masses, name="heaviest", returns="scores")

register(
    MAP,
    Readout(mean),
    SAMPLING,
    Readout(means_by_structure, name="selection", structure="selection"),
    Readout(means_by_structure, name="matching", structure="matching"),
    Readout(mean, name="fusion", fixes={"p_common": 1.0}),
    Readout(mean, name="segregation", fixes={"p_common": 0.0}),
)
