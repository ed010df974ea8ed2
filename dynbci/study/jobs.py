"""The pieces of work in a study. Each has a key that covers all its inputs, and returns plain values."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import xarray as xr

import dynbci
from dynbci.data.trials import columns_of, fingerprint
from dynbci.estimation.api import bind
from dynbci.estimation.bayes.evidence import log_evidence
from dynbci.estimation.bayes.priors import Priors
from dynbci.estimation.fitting import fit
from dynbci.estimation.result import Fit
from dynbci.files import to_json
from dynbci.observers.base import Observer
from dynbci.observers.code_digest import Dependencies
from dynbci.observers.parameters import base_name
from dynbci.study.store import digest

Record = dict[str, Any]

#: Roughly what an evidence costs, in fits.
EVIDENCE_COST = 4


@dataclass(frozen=True)
class Job:
    """`cost` is a rough relative time, which orders the jobs and weights the progress bar."""

    key: str
    cost: int
    call: Callable[[], Record]


class Participant:
    """One participant's trials, and their fingerprints, which many models share."""

    def __init__(self, trials: xr.Dataset) -> None:
        self.trials = trials
        self.fingerprint = cache(partial(fingerprint, trials))
        self.all_columns = _all_columns(trials)


def first_fit(
    model: Observer, code: Dependencies, participant: Participant, seed: int, options: Mapping[str, Any]
) -> Job:
    """The model fitted alone, so that no other model or participant bears on it."""
    trials = participant.trials
    columns = frozenset(column for names in model.varies_by.values() for column in names)
    content = digest(participant.fingerprint(columns), model.settings(), seed)
    key = digest("fit", content, options, dynbci.__version__, *_code_key(code))
    return Job(key, model.relative_cost, partial(_fit, model, trials, _seed(content), dict(options)))


def refit(key: str, alone: Fit, higher: Mapping[str, Fit], options: Mapping[str, Any]) -> Job:
    """A climb from the fits of the nested models that came out `higher` (by their keys)."""
    key = digest("refit", key, sorted(higher))
    # Bare copies: a fit's cached predictions need not travel.
    nested = [replace(higher[name]) for name in sorted(higher)]
    # The nested optimum has the same likelihood here only if it is solved as finely.
    resolution = max(other.resolution for other in (alone, *nested))
    model = alone.model.as_exact_as(*(other.model for other in nested))
    options = {**options, "effort": 0, "resolution": resolution, "starts": [alone.params], "nested": nested}
    return Job(key, model.relative_cost, partial(_fit, model, alone.trials, _seed(digest(alone.seed)), options))


def evidence(key: str, fitted: Fit, method: str, priors: Mapping[str, Any], study_seed: int) -> Job:
    own = priors_of(fitted.model, priors)
    # The seed also deals the folds, which must be the same for all of a participant's models.
    seed = _seed(digest(fitted.fingerprint, study_seed, method))
    call = partial(_evidence, replace(fitted), method, seed, own or None)
    # A distribution has no stable text, so its quantiles stand for it.
    quantiles = Priors(bind(fitted.model, fitted.trials).space, own).table.to_dict() if own else None
    return Job(digest(method, key, quantiles), EVIDENCE_COST * fitted.model.relative_cost, call)


def priors_of(model: Observer, priors: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a study's priors that are for this model's parameters."""
    return {key: prior for key, prior in priors.items() if base_name(key) in model.declared}


def restored_fit(record: Record, model: Observer, participant: Participant) -> Fit:
    """The fit in a job's record. Columns outside the model do not change a fit, but its warnings speak of them."""
    fitted = Fit.from_record(record["fit"], participant.trials)
    fitted = replace(fitted, model=model.as_exact_as(fitted.model))
    if record["all_columns"] == participant.all_columns:
        return fitted
    others = [text for text in fitted.warnings if text not in record["about_trials"]]
    return replace(fitted, warnings=(*_about_trials(fitted), *others))


def _code_key(code: Dependencies) -> list[Any]:
    """What a model's settings leave out: a user's own classes, and the versions of the libraries that they use."""
    if not code.modules:
        return []
    return [code.digest, {name: getattr(sys.modules[name], "__version__", None) for name in code.libraries}]


def _seed(content: str) -> int:
    return int(content[:7], 16)


def _all_columns(trials: xr.Dataset) -> str:
    return fingerprint(trials, columns_of(trials))


def _about_trials(fitted: Fit) -> Sequence[str]:
    return bind(fitted.model, fitted.trials).warnings(fitted.params, fitted.trials)


def _fit(model: Observer, trials: xr.Dataset, seed: int, options: Record) -> Record:
    fitted = fit(model, trials, seed, workers=1, **options)
    record = {"fit": fitted.to_record(), "all_columns": _all_columns(trials), "about_trials": _about_trials(fitted)}
    # Through JSON, so that a fresh record is the very one that a resumed run would read.
    return json.loads(to_json(record))


def _evidence(fitted: Fit, method: str, seed: int, priors: Any) -> Record:
    found = log_evidence(fitted, method, seed=seed, priors=priors)
    return json.loads(to_json({name: getattr(found, name) for name in ("value", "error", "reliable", "warnings")}))
