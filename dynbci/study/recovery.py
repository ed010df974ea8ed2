"""Parameter and model recovery: simulate known truths, and fit them as a study would."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.comparison.family import MODELS, Family
from dynbci.comparison.names import identity
from dynbci.data.design import Design
from dynbci.errors import InputError, check_size, look_up
from dynbci.estimation.api import bind_design
from dynbci.estimation.result import Fit
from dynbci.estimation.search.uncertainty import Z_95
from dynbci.estimation.simulation import simulate
from dynbci.observers.base import Observer, condition_columns
from dynbci.study.options import RunOptions
from dynbci.study.result import StudyResult
from dynbci.study.runner import fit_study
from dynbci.study.store import Store, digest

MAX_FITS = 200_000


@dataclass(frozen=True)
class Truth:
    """What generates a simulated participant.

    Args:
        model: The observer to simulate.
        params: Its parameters. Each is a number, or a pair (low, high) to draw from uniformly for each simulation.
        design: The experiment that it takes part in.
    """

    model: Observer
    params: Mapping[str, Any]
    design: Design

    def __post_init__(self) -> None:
        space = bind_design(self.model, self.design).space
        if not isinstance(self.params, Mapping):
            raise InputError(f"params maps names to numbers or to pairs (low, high), not {self.params!r:.80}.")
        for key, pair in self.ranges.items():
            if np.shape(pair) != (2,) or np.asarray(pair).dtype.kind not in "if" or not pair[0] < pair[1] < math.inf:
                raise InputError(f"The range of {key} must be two finite numbers, low before high, not {pair}.")
        for end in (0, 1):
            space.resolve({**self.params, **{key: pair[end] for key, pair in self.ranges.items()}})

    @property
    def ranges(self) -> dict[str, Any]:
        return {key: value for key, value in self.params.items() if isinstance(value, tuple | list | np.ndarray)}

    @classmethod
    def from_fit(cls, fit: Fit, others: Iterable[Observer] = ()) -> "Truth":
        """The fitted observer in the participant's own design, with the columns that `others` need to fit it."""
        columns = condition_columns([fit.model, *others])
        return cls(fit.model, fit.params, Design.from_trials(fit.trials, columns))

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        drawn = {key: rng.uniform(*pair) for key, pair in sorted(self.ranges.items())}
        return bind_design(self.model, self.design).space.resolve({**self.params, **drawn})


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """What `recover` found.

    Attributes:
        family: The models that took part.
        generated: For each simulated participant, the name of its model and its true values.
        studies: The studies that hold the fits.
    """

    family: Family
    generated: dict[str, tuple[str, dict[str, float]]]
    studies: list[StudyResult] = field(default_factory=list)

    @cached_property
    def fits(self) -> dict[str, dict[str, Fit]]:
        return {name: own for study in self.studies for name, own in study.fits.items()}

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row per simulation and free parameter: `true`, `estimate`, `standard_error`, and the searched range."""
        rows = [
            (name, model, key, values[key], fit.params[key], fit.standard_errors.get(key, math.nan), *bounds)
            for name, (model, values) in self.generated.items()
            if (fit := self.fits[name].get(model))
            for key, bounds in fit.bounds.items()
        ]
        columns = ["simulation", "model", "parameter", "true", "estimate", "standard_error", "lower", "upper"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Per model and parameter. `coverage` is the share of 95% intervals that hold the truth, of `intervals`."""
        rows = []
        for (model, key), own in self.parameters.groupby(["model", "parameter"], sort=False):
            errors, known = own["estimate"] - own["true"], own["standard_error"].notna()
            varies = len(own) > 2 and min(own["true"].nunique(), own["estimate"].nunique()) > 1
            correlation = own["true"].corr(own["estimate"], method="spearman") if varies else math.nan
            coverage = (errors.abs() <= Z_95 * own["standard_error"])[known].mean()
            sizes = own["true"].mean(), errors.mean(), math.sqrt((errors**2).mean())
            rows.append((model, key, len(own), *sizes, correlation, coverage, known.sum()))
        columns = ["simulations", "true", "bias", "rmse", "rank_correlation", "coverage", "intervals"]
        return pd.DataFrame(rows, columns=["model", "parameter", *columns])

    @property
    def factors(self) -> list[str]:
        """What `confusion` can be about. Nothing, if each simulation was fitted by its own model alone."""
        return [MODELS, *self.family.factors] if len(self.studies[0].family) > 1 else []

    def confusion(self, factor: str = MODELS, evidence: str | None = None) -> pd.DataFrame:
        """How many simulations of each true model (row) had the highest evidence for each fitted one (column).

        For a `factor`, evidence is averaged within levels, as in a study. Ties share a count.
        """
        if not self.factors:
            raise InputError("Model recovery needs two or more models, each fitted to every simulation.")
        look_up("factor", factor, dict.fromkeys(self.factors))
        names = list(self.family.models)
        levels = pd.Series(names, names) if factor == MODELS else self.family.table[factor].dropna()
        by_level = [study.compare(factor, evidence).log_evidence for study in self._complete(factor, evidence)]
        scores = pd.concat(by_level) if by_level else pd.DataFrame()
        wins = scores.eq(scores.max(axis=1), axis=0)
        true = levels.reindex([self.generated[name][0] for name in scores.index]).to_numpy()
        counts = wins.div(wins.sum(axis=1), axis=0).groupby(true).sum()
        order = levels.unique()
        return counts.reindex(index=order, columns=order, fill_value=0.0).rename_axis(index="true", columns="best")

    @property
    def warnings(self) -> list[str]:
        notes = [
            f"{failure.model} failed on {failure.participant} ({failure.step}): {failure.error}"
            for study in self.studies
            for failure in study.failures
        ]
        for factor in self.factors:
            if missing := len(self.generated) - sum(len(study.fits) for study in self._complete(factor)):
                matrices = f"the confusion matrices by {factor}"
                notes.append(f"For lack of evidence, {matrices} leave out {missing} of the simulations.")
        table = self.parameters
        outside = table[(table["true"] < table["lower"] - 1e-9) | (table["true"] > table["upper"] + 1e-9)]
        for (model, key), _ in outside.groupby(["model", "parameter"], sort=False):
            notes.append(f"Some true values of {key} lie outside the range that a fit of {model} searches.")
        return notes

    def _complete(self, factor: str, evidence: str | None = None) -> list[StudyResult]:
        """The studies, cut to the simulations that have every model which `factor` needs."""
        needed, found = self.family.needed_for(factor, self.family.models), []
        for study in self.studies:
            complete = np.isfinite(study.log_evidence(evidence)[needed]).all(axis=1)
            found.append(replace(study, fits={name: own for name, own in study.fits.items() if complete[name]}))
        return [study for study in found if study.fits]

    def __repr__(self) -> str:
        parts = [
            f"{model}\n" + own.drop(columns="model").to_string(index=False, float_format="{:.3g}".format, na_rep="-")
            for model, own in self.summary.groupby("model", sort=False)
        ]
        if self.factors:
            title = f"Simulations by true model and best model ({self.studies[0].methods[0]})"
            parts.append(f"{title}\n{self.confusion().to_string(float_format='{:g}'.format)}")
        return "\n\n".join([*parts, *(f"! {text}" for text in self.warnings)])


def fit_recovery(
    family: Family,
    truths: Sequence[Truth],
    simulations: int,
    repeats: int | None,
    confusion: bool,
    options: RunOptions,
    store: Store | None = None,
) -> Recovery:
    """The computing part of `recover`.

    Each model of `family` takes its `truths` in turn. A model without any generates at the values with which it
    fitted the others' simulations, where it is hardest to tell from them.
    """
    if not isinstance(simulations, int | np.integer) or simulations < 1:
        raise InputError(f"simulations must be a whole number of at least 1, not {simulations!r}.")
    if (fits := simulations * len(family) ** (1 + confusion)) > MAX_FITS:
        raise InputError(f"That is {fits:,} fits; the limit is {MAX_FITS:,}. Use fewer models or simulations.")
    own = {name: [t for t in truths if identity(t.model) == identity(model)] for name, model in family.models.items()}
    generated: dict[str, tuple[str, dict[str, float]]] = {}
    studies: list[StudyResult] = []

    def run(sources: Mapping[str, Sequence[Truth]], fitted: Family) -> None:
        parts = {}
        size = max(_size(truth.design, repeats) for each in sources.values() for truth in each)
        check_size(10 * size * simulations * len(family), "The simulated trials")
        for model, each in sources.items():
            for number, truth in enumerate(islice(cycle(each), simulations), 1):
                # Further models or simulations leave the earlier ones, and their stored fits, as they were.
                rng = np.random.default_rng([options.seed, int(digest(identity(truth.model)), 16), number])
                name, values = f"{model} #{number}", truth.draw(rng)
                generated[name] = model, values
                parts[name] = simulate(truth.model, values, truth.design, repeats, rng, participant=name)
        studies.append(fit_study(_joined(parts), fitted, options, store))

    given, rivals = {name: each for name, each in own.items() if each}, [name for name in own if not own[name]]
    if confusion:
        run(given, family)
    elif rivals:
        raise InputError("Rivals take part only in model recovery. Leave them out, or keep the confusion matrix.")
    else:
        for name, each in given.items():
            run({name: each}, Family.of({name: family.models[name]}))
    if rivals:
        by_model = [[name for name in generated if generated[name][0] == model] for model in given]
        in_turn = [studies[0].fits[name] for name in chain(*zip_longest(*by_model)) if name]
        mimics = {rival: [fitted[rival] for fitted in in_turn if rival in fitted][:simulations] for rival in rivals}
        if failed := [failure for failure in studies[0].failures if mimics.get(failure.model) == []]:
            raise InputError(f"Every fit of {failed[0].model} failed: {failed[0].error}")
        models = family.models.values()
        run({rival: [Truth.from_fit(fit, models) for fit in each] for rival, each in mimics.items()}, family)
    return Recovery(family, generated, studies)


def _size(design: Design, repeats: int | None) -> float:
    if repeats is None and "repeats" not in design.conditions:
        raise InputError("The design does not say how often each condition is run. Give repeats.")
    return design.conditions["repeats"].sum() if repeats is None else repeats * len(design)


def _joined(parts: Mapping[str, xr.Dataset]) -> xr.Dataset:
    if len({frozenset(part.variables) - {"samples", "forced", "lapsed"} for part in parts.values()}) > 1:
        raise InputError("The truths' designs ask for different responses, or have different columns.")
    return xr.concat(list(parts.values()), "trial")
