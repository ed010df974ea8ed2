"""The sampling observer of Shivkumar, Cappelloni, Maddox & Haefner, for left/right tasks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynbci.data.task import Task
from dynbci.observers.base import Columns, Observer, base_name
from dynbci.observers.parameters import Parameter
from dynbci.observers.warp import WARP_ALPHA, WARP_POWER

PROBABILITY = (0.0, 1.0)

# SDs and the prior's mean are in internal coordinates, where s_max is 1.
PARAMETERS = (
    Parameter("sigma_a", (0.005, 5.0), (0.05, 0.5), log=True),
    Parameter("sigma_v", (0.002, 1.0), (0.01, 0.1), log=True),
    Parameter("mu_p", (-2.0, 2.0), (-0.25, 0.25)),
    Parameter("sigma_p", (0.05, 3.0), (0.25, 1.0), log=True),
    Parameter("p_common", PROBABILITY, limits=PROBABILITY),
    Parameter("categorical_bias", (-1.0, 1.0), (-0.15, 0.15), limits=(-1.0, 1.0), off=0.0),
    Parameter("n_samples", (1.0, 100.0), limits=(1.0, np.inf), log=True, off=np.inf),
    Parameter("lapse", (1e-4, 0.6), (0.01, 0.1), limits=PROBABILITY, soft_zero=0.002),
    Parameter("lapse_bias", (0.001, 0.999), limits=PROBABILITY),
    WARP_ALPHA,
    WARP_POWER,
)


@dataclass(frozen=True, kw_only=True)
class SamplingObserver(Observer):
    """An observer that reports the side of a tone by a majority of `n_samples` draws from its posterior.

    A visual pair at +-`s_v` says how far out the tone may be, but not on which side. Without it this is the binary
    task. `s_max` is the location, in the trials' units, that maps to 1 in internal coordinates. Exact inference is
    `parameters={"n_samples": math.inf}`.
    """

    s_max: float = 20.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "s_max", Parameter("s_max", (1, 2), log=True).check(self.s_max))
        super().__post_init__()

    @property
    def name(self) -> str:
        name = "exact" if self._fixes("n_samples", np.inf) else "approximate"
        return name + ("/no categorical bias" if self._fixes("categorical_bias", 0.0) else "")

    def declared(self, task: Task | None) -> tuple[Parameter, ...]:
        return PARAMETERS

    def uses(self, name: str, task: Task, conditions: Columns) -> Any:
        if name in ("sigma_v", "p_common"):
            # The visual pair never changes which side is likelier, so it cannot move an exact, unbiased observer.
            ideal = self._fixes("n_samples", np.inf) and self._fixes("categorical_bias", 0.0)
            return ~np.isnan(conditions["s_v"]) & (not ideal)
        if name == "lapse_bias":
            return not self._fixes("lapse", 0.0)
        if name == "warp_power":
            return not self._fixes("warp_alpha", 0.0)
        return True

    def _fixes(self, name: str, value: float) -> bool:
        """Whether the parameter is fixed at `value` on all of its levels."""
        levels = (constraint for key, constraint in self.parameters.items() if base_name(key) == name)
        return name in self.parameters and all(constraint == value for constraint in levels)
