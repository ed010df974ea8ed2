"""An observer at one set of parameter values: all that an engine needs, as plain numbers and functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from dynbci.errors import InputError
from dynbci.observers.belief import Belief, Cue, PairedBelief, dtype_for
from dynbci.observers.grid import Array, World
from dynbci.observers.lazy import lazy
from dynbci.observers.plugins import Plugin, Readout, Rule, Statistic


@dataclass(eq=False)
class Sense:
    """One modality: its noise per sample, where it places a stimulus on average, and the weight of each sample."""

    sigma: float
    place: Callable[[Array], Array]
    weights: Array

    @lazy
    def brings(self) -> Array:
        """The precision that each sample adds."""
        return self.weights / self.sigma**2


@dataclass(eq=False)
class Process:
    """`senses` are those of the trial, the reported one first. The last sample always stops, so it has no criterion.

    `step` is the seconds that a sample takes.
    """

    world: World
    senses: Mapping[str, Sense]
    rule: Rule | None
    readout: Readout
    values: Mapping[str, float]
    criteria: Array
    stop_noise: float = 0.0
    leak: float = 0.0
    matches_unity: bool = False
    step: float = 1.0
    #: For an optimal rule, `plan(belief, sample, payoffs)` is each payoff less what going on is expected to earn.
    plan: Callable[[Belief, Any, Array], Array] | None = None

    @property
    def cutoffs(self) -> tuple[float | None, float | None]:
        """The P(C=1) above which the readout, and the unity judgment, take one cause. None: a uniform draw."""
        return (
            None if self.readout.structure == "matching" else self.values.get("cutoff", 0.5),
            None if self.matches_unity else self.values.get("unity_cutoff", 0.5),
        )

    @property
    def samples(self) -> int:
        return len(self.criteria) + 1

    @lazy
    def precisions(self) -> dict[str, list[float]]:
        """For each sense, the precision of its running mean after 0, 1, 2... samples."""
        return {
            modality: list(accumulate(sense.brings.tolist(), lambda had, new: (1 - self.leak) * had + new, initial=0.0))
            for modality, sense in self.senses.items()
        }

    @lazy
    def fresh(self) -> list[bool]:
        """Whether each sample brings any evidence."""
        return [
            any(weights) for weights in zip(*(sense.weights.tolist() for sense in self.senses.values()), strict=True)
        ]

    @lazy
    def first(self) -> int:
        """The index of the first sample that can end a trial. Those before any stimulus test no rule."""
        return [*self.fresh[:-1], True].index(True)

    @property
    def last(self) -> int:
        """The index of the sample that forces a response."""
        return len(self.criteria)

    def prior_statistic(self) -> float:
        """What a change rule compares the first sample with."""
        dtype = dtype_for(self.world, min(sense.brings[self.first] for sense in self.senses.values()))
        # Processes share their world, so it keeps this belief and the summaries that were asked of it.
        if (belief := vars(self.world).get(key := f"prior in {dtype.__name__}")) is None:
            belief = vars(self.world)[key] = PairedBelief(self.world, Cue(np.zeros(1), 0.0), None, dtype)
        return float(self.statistic(belief)[0])

    def statistic(self, belief: Belief, sample: Any = 0) -> Array:
        """What the rule tests in each state, after `sample` samples."""
        statistics = self.statistics(belief, sample)
        return statistics[0] if len(statistics) == 1 else statistics.max(0)

    def statistics(self, belief: Belief, sample: Any) -> Array:
        """The statistics of which the rule tests the largest, on a first axis. Most rules have one."""
        returned = self.returned(belief, sample)
        return returned if self.plan is None else self.plan(belief, sample, returned) / self.step

    def returned(self, belief: Belief, sample: Any) -> Array:
        """What the rule's function returns, on a first axis: its statistics or, if it is optimal, its payoffs."""
        assert self.rule is not None
        returned = self._prepared(belief, sample)
        if self.rule.largest:
            return np.moveaxis(
                _checked(self.rule, returned, (*belief.shape, *(np.shape(returned) or (1,))[-1:])), -1, 0
            )
        return _checked(self.rule, returned, belief.shape)[None]

    @lazy
    def _prepared(self) -> Statistic:
        assert self.rule is not None
        return self.rule.prepare(self)

    def answers(self, belief: Belief) -> list[Array]:
        """The readout's answer, or its answers for two causes and for one."""
        readout = self.readout
        shape = belief.shape if readout.returns == "estimate" else (*belief.shape, len(belief.buttons))
        returned = readout.bound(self.values)(belief)
        if readout.structure != "none" and len(returned) != 2:
            raise InputError(f"The readout {readout.name} must return a pair: for two causes, and for one.")
        answers = [_checked(readout, one, shape) for one in ([returned] if readout.structure == "none" else returned)]
        if readout.returns == "probabilities" and any(
            p.min() < 0 or abs(p @ np.ones(shape[-1], p.dtype) - 1).max() > 1e-3 for p in answers
        ):
            raise InputError(f"The probabilities of the readout {readout.name} must sum to 1, and none be negative.")
        return answers


def _checked(plugin: Plugin, returned: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(returned)
    if values.shape != shape:
        raise InputError(
            f"The {plugin.role()} {plugin.name} returned the shape {values.shape} where {shape} was due. "
            "A belief is a batch of any shape: reduce over axis=-1 only."
        )
    if values.dtype.kind != "f":
        raise InputError(f"The {plugin.role()} {plugin.name} must return continuous values, not {values.dtype}.")
    if not np.isfinite(values).all():
        raise InputError(f"The {plugin.role()} {plugin.name} returned NaN or infinity.")
    return values
