"""A whole study in one call: from trials to stored results and the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from dynbci.comparison.factorial import make_family
from dynbci.data.reading import read_trials
from dynbci.errors import InputError
from dynbci.files import StrPath, write_csv
from dynbci.study.result import RESULTS, StudyResult
from dynbci.study.runner import fit_study
from dynbci.study.store import study_folder

OUTPUTS = (RESULTS, "fits.csv", "report.html", "figures")


def run_study(
    trials: Any,
    out: StrPath | None = None,
    *,
    models: Any = None,
    factors: Mapping[str, Any] | None = None,
    sample_durations: Sequence[float] = (),
    by: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
    model: Mapping[str, Any] | None = None,
    rivals: bool = True,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    evidence: str | Sequence[str] = "bic",
    priors: Mapping[str, Any] | None = None,
    resolution: float = 1.0,
    effort: int = 1,
    workers: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    progress: bool = True,
) -> StudyResult:
    """Fit every model to every participant, and write results.h5, fits.csv, report.html and figures/ to `out`.

    `trials` are trials, or a source for `read_trials` with the keywords in `reading`. Give the `models` themselves,
    or the arguments of `make_family`, with the keywords that all models share in `model`. The first `evidence` leads
    the comparisons. The work runs on `workers` processes (all cores by default), or on Dask through a `client` or a
    `scheduler` address; the result is the same. Called again on the same `out`, it does only the fits that are missing.
    """
    if not isinstance(trials, xr.Dataset) or reading:
        trials = read_trials(trials, **reading or {})
    if not isinstance(model, Mapping | None):
        raise InputError("model holds keywords that all models share. To fit given observers, pass models=[...].")
    shared = {**(model or {}), **{k: v for k, v in (("by", by), ("parameters", parameters)) if v is not None}}
    if models is None:
        models = make_family(trials, factors, sample_durations=sample_durations, rivals=rivals, **shared)
    elif shared or factors is not None or len(sample_durations):
        raise InputError("Give either models, or what makes them (factors, sample_durations, by, parameters, model).")
    options: dict[str, Any] = {"seed": seed, "evidence": evidence, "priors": priors, "resolution": resolution}
    options |= {"effort": effort, "workers": workers, "client": client, "scheduler": scheduler, "progress": progress}
    if out is None:
        return fit_study(trials, models, **options)
    results, table, page = (Path(out) / name for name in OUTPUTS[:3])
    with study_folder(out, OUTPUTS, overwrite) as store:
        result = fit_study(trials, models, store=store, **options)
        # An earlier report must not stand beside newer results.
        page.unlink(missing_ok=True)
        result.save(results, overwrite=True)
        write_csv(result.table, table, overwrite=True)
        if report:
            from dynbci.report.html import write_report

            write_report(result, Path(out))
    return result
