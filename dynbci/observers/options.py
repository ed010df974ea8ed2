"""The parameters that every grid observer has, and those that each option adds."""

import numpy as np

from dynbci.observers.parameters import Parameter
from dynbci.observers.warp import WARP_ALPHA, WARP_POWER

PROBABILITY = (0.0, 1.0)
NOT_NEGATIVE = (0.0, np.inf)

# All models have the same bounds, so that nested models stay nested.
CORE = (
    Parameter("sigma_a", (0.01, 8.0), (0.05, 0.4), log=True, unit="location"),
    Parameter("sigma_v", (0.01, 8.0), (0.025, 0.25), log=True, unit="location"),
    Parameter("p_common", PROBABILITY, (0.15, 0.9), limits=PROBABILITY),
    Parameter("lapse", (1e-4, 0.6), (0.01, 0.05), limits=PROBABILITY, soft_zero=0.002),
    Parameter("motor_noise", (0.005, 1.0), (0.02, 0.1), log=True, unit="location"),
)

OPTIONS = {
    "leak": (Parameter("leak", (0.0, 0.95), (0.05, 0.5), limits=(0.0, 1 - 1e-6), soft_zero=0.1, off=0.0),),
    "stop_noise": (Parameter("stop_noise", (0.0, 1.0), (0.002, 0.05), NOT_NEGATIVE, soft_zero=0.002, off=0.0),),
    "urgency": (Parameter("urgency", (0.0, 10.0), (0.05, 1.0), NOT_NEGATIVE, soft_zero=0.2, off=0.0),),
    "slips": (Parameter("slip", (0.0, 0.6), (0.01, 0.1), limits=PROBABILITY, soft_zero=0.02, off=0.0),),
    "motor_noise": (),  # continuous responses always have its parameter
    "cutoffs": tuple(
        Parameter(name, (0.01, 0.99), (0.3, 0.7), PROBABILITY, off=0.5) for name in ("cutoff", "unity_cutoff")
    ),
    "bias": tuple(Parameter(f"bias_{m}", (-0.5, 0.5), (-0.05, 0.05), off=0.0, unit="location") for m in "av"),
    "warp": (WARP_ALPHA, WARP_POWER),
    "latency_shift": (Parameter("latency_shift", (0.0, 0.8), (0.01, 0.08), NOT_NEGATIVE, off=0.0, unit="time"),),
    "latency_disparity": (Parameter("latency_disparity", (-2.0, 2.0), (-0.1, 0.1), off=0.0),),
}
