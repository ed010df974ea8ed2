"""Which participants and models each comparison of a study rests on, where some work has failed."""

import numpy as np
import pandas as pd

from dynbci.comparison.family import MODELS, Family
from dynbci.errors import listed


class Coverage:
    """`scores` are participants x models, by the evidence `method`, with NaN for work that failed.

    Leaving out a model could change the winner, so it goes only if most participants lack it. Otherwise those who
    lack it go, from the comparisons that need it.
    """

    def __init__(self, scores: pd.DataFrame, family: Family, method: str) -> None:
        self._scores, self._method = scores, method
        present = np.isfinite(scores.map(lambda cell: getattr(cell, "value", cell)).astype(float))
        usable = present[present.any(axis=1)].mean() >= 0.5
        self._lost = scores.columns[~usable]
        self._models = {name: family.needed_for(name, scores.columns[usable]) for name in (*family.factors, MODELS)}
        self._complete = {factor: present[models].all(axis=1) for factor, models in self._models.items()}
        levels = {**family.table.loc[usable].nunique(), MODELS: usable.sum()}
        self._factors = [factor for factor in self._models if levels[factor] > 1]

    @property
    def possible(self) -> list[str]:
        """The factors, and then "model", that have two levels to compare and someone to compare them on."""
        return [factor for factor in self._factors if self._complete[factor].any()]

    def scores_for(self, factor: str) -> pd.DataFrame:
        """Those that the comparison of `factor` needs, without gaps."""
        return self._scores.loc[self._complete[factor], self._models[factor]]

    def notes(self, factor: str | None = None) -> list[str]:
        """What the comparison of `factor` leaves out, or else any comparison."""
        start = f"For lack of evidence, the comparisons by {self._method}"
        notes = [f"{start} leave out these models: {listed(self._lost)}."] if len(self._lost) else []
        factors_without: dict[tuple[str, ...], list[str]] = {}
        for name in self._factors:
            factors_without.setdefault(tuple(self._scores.index[~self._complete[name]]), []).append(name)
        for people, factors in factors_without.items():
            if people and factor in (None, *factors):
                names = ("single models" if name == MODELS else name for name in factors)
                notes.append(f"{start} of {listed(names)} leave out these participants: {listed(people)}.")
        return notes
