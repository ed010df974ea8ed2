"""What a study found, and its stored form."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dynbci.comparison.contrasts import paired_contrasts
from dynbci.comparison.coverage import Coverage
from dynbci.comparison.dynamics import has_collapsed, paired_evidence
from dynbci.comparison.evidences import CRITERIA, checked_evidence, checked_method
from dynbci.comparison.family import ACCOUNT, DYNAMICS, MODELS, Family
from dynbci.comparison.group import Comparison, compare, compare_jointly
from dynbci.data.overview import overview
from dynbci.data.participant_columns import participant_columns
from dynbci.data.task import Task
from dynbci.data.trials import split_participants
from dynbci.errors import InputError, look_up
from dynbci.estimation.result import Fit, as_dataset, restored, storable
from dynbci.files import StrPath, read_hdf5, to_json, write_hdf5
from dynbci.observers.deciding import DecisionObserver
from dynbci.observers.parameters import base_name
from dynbci.observers.plugins import Plugin

RESULTS = "results.h5"
ADVANTAGE = ["participant", "model", "static", "best", "collapsed", "log_evidence", "total", "rt", "choice"]


@dataclass(frozen=True)
class Estimate:
    """A log evidence that took sampling or refitting, with its standard error and its diagnostic's verdict."""

    value: float
    error: float
    reliable: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failure:
    """Work that ended in an error. `step` is "fit" or the name of an evidence."""

    participant: str
    model: str
    step: str
    error: str


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """Every model of `family` fitted to every participant of `trials`.

    Attributes:
        trials: Those of all participants.
        family: The models and their factors.
        fits: `fits[participant][model]` is a `Fit`, unless it stands among the `failures`.
        evidences: `evidences[method][participant][model]`, for those that took sampling or refitting.
        failures: The work that ended in an error.
        settings: The run's options. `settings["evidence"]` lists its evidences; the first is the default everywhere.
    """

    trials: xr.Dataset
    family: Family
    fits: dict[str, dict[str, Fit]]
    evidences: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict)
    failures: tuple[Failure, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def participants(self) -> list[str]:
        return list(self.fits)

    @property
    def methods(self) -> list[str]:
        """The evidences to show: the study's own, then BIC and AIC."""
        return list(dict.fromkeys([*self.settings.get("evidence", ()), "bic", "aic"]))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per fit: who, their own columns, the model and its levels, how well, the parameters and warnings."""
        levels = self.family.table.add_prefix("factor_")
        rows = []
        for participant, own in self.fits.items():
            for name, fit in own.items():
                row = {"participant": participant, "model": name, **levels.loc[name], **fit.summary()} | {"model": name}
                notes = list(fit.warnings)
                for method, estimates in self.evidences.items():
                    found = estimates.get(participant, {}).get(name, Estimate(math.nan, math.nan, False))
                    row |= {method: found.value, f"{method}_error": found.error, f"{method}_reliable": found.reliable}
                    notes += found.warnings
                rows.append(row | noise_per_second(fit) | {"warnings": " ".join(notes)})
        table = pd.DataFrame(rows)
        own = participant_columns(self.trials).drop(columns=table.columns, errors="ignore")
        order = ["participant", "model", *own, *table.columns.drop(["participant", "model", "warnings"]), "warnings"]
        return table.join(own, on="participant")[order]

    def log_evidence(self, evidence: str | None = None) -> pd.DataFrame:
        """Participants x models, NaN where the work failed. A criterion counts as minus half its value."""
        return self._scores(evidence).map(lambda cell: getattr(cell, "value", cell)).astype(float)

    def compare(self, factor: str = MODELS, evidence: str | None = None, *, alpha0: Any = 1) -> Comparison:
        """The comparison of single models, or of a factor's levels. "dynamics" sets dynamic against static, and
        "account" sets all accounts of decision time side by side. A participant is left out only for lack of a model
        that this comparison needs."""
        look_up("factor", factor, dict.fromkeys([*self.family.factors, MODELS]))
        coverage = self._coverage(evidence)
        if factor not in coverage.possible and (notes := coverage.notes(factor)):
            raise InputError(f"Too little is left to compare. {' '.join(notes)}")
        return self._compare(factor, coverage, alpha0)

    def comparisons(self, evidence: str | None = None) -> dict[str, Comparison]:
        """`compare` for each factor and then for "model", wherever there are two or more to compare."""
        coverage = self._coverage(evidence)
        return {factor: self._compare(factor, coverage) for factor in coverage.possible}

    def compare_jointly(self, evidence: str | None = None) -> dict[str, Comparison]:
        """Each factor by the dynamic paper's own method, on the full factorial design. For replication only."""
        cells = pd.DataFrame([levels for _, levels in self.family.cells], [name for name, _ in self.family.cells])
        return compare_jointly(self._scores(evidence), cells.loc[:, cells.nunique() > 1])

    def best(self, among: Iterable[str] | None = None, evidence: str | None = None) -> dict[str, str]:
        """Each participant's best model, of all or `among` some, such as `family.dynamic` or `family.static`."""
        scores = self.log_evidence(evidence)[list(self.family.models if among is None else among)].dropna(how="all")
        return {} if scores.empty else dict(scores.idxmax(axis=1))

    def advantage(self, evidence: str | None = None) -> pd.DataFrame:
        """Each dynamic model against its better `static` rival, in nats. `best` marks the one with most evidence.

        `total` is the gain in log-likelihood: the sum of that in P(`rt`) and that in P(`choice` | RT).
        `log_evidence` is the gain after the charge for parameters. It is never positive for a `collapsed` fit.
        """
        scores, leaders = self.log_evidence(evidence), self.best(self.family.dynamic, evidence)
        rows = []
        for participant, best_static in self.best(self.family.static, evidence).items():
            own, score = self.fits[participant], scores.loc[participant]
            for name in (name for name in self.family.dynamic if name in own):
                rivals = score[list(self.family.rivals.get(name, ()))].dropna()
                static = rivals.idxmax() if len(rivals) else best_static
                total, lead = own[name].log_likelihood - own[static].log_likelihood, score[name] - score[static]
                mine, theirs = (own[model].diagnostics.get("log_likelihood_rt", 0.0) for model in (name, static))
                collapsed = has_collapsed(own[name])
                gains = min(lead, 0.0) if collapsed else lead, total, mine - theirs, total - mine + theirs
                rows.append((participant, name, static, name == leaders.get(participant), collapsed, *gains))
        return pd.DataFrame(rows, columns=ADVANTAGE)

    def contrasts(self, model: str | None = None) -> pd.DataFrame:
        """`paired_contrasts` of the parameters that vary by condition, for one `model` or for each."""
        if model is not None:
            look_up("model", model, self.family.models)
        tables = {
            name: paired_contrasts([own[name] for own in self.fits.values() if name in own])
            for name in (self.family.models if model is None else [model])
        }
        filled = {name: table for name, table in tables.items() if len(table)} or tables
        return pd.concat(filled, names=["model"]).reset_index("model").reset_index(drop=True)

    @property
    def warnings(self) -> list[str]:
        """What a reader of the comparisons must know. Each fit has its own warnings besides."""
        notes = overview(self.trials).warnings
        notes += [f"{f.model} failed for participant {f.participant} ({f.step}): {f.error}" for f in self.failures]
        for method in self.methods:
            notes += self._coverage(method).notes()
            notes += [text for found in self.comparisons(method).values() for text in found.warnings]
        return list(dict.fromkeys(notes))

    def __repr__(self) -> str:
        parts = [f"Participants: {len(self.fits)}; models: {len(self.family)}; evidence: {self.methods[0]}"]
        parts += [repr(replace(found, warnings=())) for found in self.comparisons().values()]
        return "\n\n".join([*parts, *(f"! {text}" for text in self.warnings)])

    def save(self, path: StrPath, overwrite: bool = False) -> None:
        """Write HDF5 that xarray opens: `table` at the root; groups `log_evidence`, `comparisons` and `trials`."""
        records = [fit.to_record() for own in self.fits.values() for fit in own.values()]
        study = {
            "family": self.family.to_record(),
            "evidences": _each(self.evidences, asdict),
            "failures": [asdict(failure) for failure in self.failures],
            "settings": self.settings,
        }
        summaries = [
            found.table.reset_index(names="level").assign(
                factor=factor, evidence=method, bor=found.bor, reliable=found.reliable
            )
            for method in self.methods
            for factor, found in self.comparisons(method).items()
        ]
        evidence = {method: xr.DataArray(self.log_evidence(method)) for method in self.methods}
        groups = {
            "/": as_dataset(self.table, "fit").assign_attrs(study=to_json(study)),
            "records": as_dataset(pd.DataFrame({"record": map(to_json, records)}), "fit"),
            "log_evidence": storable(xr.Dataset(evidence)),
            "comparisons": as_dataset(pd.concat(summaries) if summaries else pd.DataFrame(), "row"),
            "trials": storable(self.trials),
        }
        write_hdf5(xr.DataTree.from_dict(groups), path, "study", overwrite)

    def _scores(self, evidence: str | None) -> pd.DataFrame:
        method = checked_method(evidence or self.methods[0])
        if method not in (*CRITERIA, *self.evidences):
            raise InputError(f"This study has no {method} evidence. Run it again with evidence={method!r}.")

        def score(participant: str, name: str) -> Any:
            if method not in CRITERIA:
                return self.evidences[method].get(participant, {}).get(name, math.nan)
            fit = self.fits[participant].get(name)
            return math.nan if fit is None else -getattr(fit, method) / 2

        rows = [[score(participant, name) for name in self.family.models] for participant in self.fits]
        index, columns = pd.Index(self.fits, object, name="participant"), pd.Index(self.family.models, object)
        return pd.DataFrame(rows, index, columns.rename("model"))

    def _coverage(self, evidence: str | None) -> Coverage:
        return Coverage(self._scores(evidence), self.family, evidence or self.methods[0])

    def _compare(self, factor: str, coverage: Coverage, alpha0: Any = 1) -> Comparison:
        values, doubts = checked_evidence(coverage.scores_for(factor))
        levels = None if factor == MODELS else self.family.table.loc[values.columns, factor]
        sides = self.family.dynamic, self.family.static
        if factor == DYNAMICS:
            values = pd.concat(paired_evidence(values, self.family, self.fits), axis=1)
            levels = pd.Series(values.columns.get_level_values(0), name=DYNAMICS)
            values.columns = levels.index
        elif factor == ACCOUNT and all(len(values.columns.intersection(own)) for own in sides):
            # Here too, a fit that has collapsed to its twin speaks for no accumulation.
            values.update(paired_evidence(values, self.family, self.fits)["dynamic"])
        warnings = (*coverage.notes(factor), *doubts)
        return replace(compare(values, alpha0, levels=levels), warnings=warnings, reliable=not doubts)


def noise_per_second(fit: Fit) -> dict[str, float]:
    """A dynamic fit's sensory SDs times the root of its sample duration, which makes durations comparable."""
    if fit.model.dynamics != "dynamic" or not isinstance(fit.model, DecisionObserver):
        return {}
    root = math.sqrt(fit.model.step(Task.of(fit.trials)))
    noise = {key: value for key, value in fit.params.items() if base_name(key) in ("sigma_a", "sigma_v")}
    return {f"{key} x sqrt(duration)": value * root for key, value in noise.items()}


def load_study(path: StrPath, plugins: Iterable[Plugin] = ()) -> StudyResult:
    """A saved study.

    Args:
        path: Its results.h5, or its folder.
        plugins: Your own rules, readouts, latencies or priors. They are needed only to compute with its models.
    """
    tree, plugins = read_hdf5(Path(path, RESULTS) if Path(path).is_dir() else path, "study"), tuple(plugins)
    study, trials = json.loads(tree.attrs["study"]), restored(tree.children["trials"].to_dataset(inherit=False))
    parts = split_participants(trials)
    fits: dict[str, dict[str, Fit]] = {participant: {} for participant in parts}
    columns = (np.asarray(tree[name]).tolist() for name in ("participant", "model", "records/record"))
    for participant, name, record in zip(*columns, strict=True):
        fits[participant][name] = Fit.from_record(json.loads(record), parts[participant], plugins)
    failures = tuple(Failure(**failure) for failure in study["failures"])
    family = Family.from_record(study["family"], plugins)
    return StudyResult(trials, family, fits, _each(study["evidences"], estimate), failures, study["settings"])


def estimate(record: dict[str, Any]) -> Estimate:
    return Estimate(record["value"], record["error"], record["reliable"], tuple(record["warnings"]))


def _each(evidences: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {
        method: {who: {name: convert(item) for name, item in own.items()} for who, own in by_participant.items()}
        for method, by_participant in evidences.items()
    }
