"""Recovery in one call: from truths, fits or a study to tables and figures."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from dynbci.comparison.family import Family
from dynbci.comparison.names import identity
from dynbci.errors import InputError, look_up
from dynbci.estimation.result import Fit
from dynbci.files import StrPath, write_csv
from dynbci.folders.outputs import Draft, Outputs
from dynbci.observers.base import Observer
from dynbci.report.recovery_figures import plot_confusion, plot_recovery
from dynbci.report.style import save_figure
from dynbci.study.options import RunOptions, takes_run_options
from dynbci.study.recovery import Recovery, Truth, fit_recovery
from dynbci.study.result import StudyResult
from dynbci.study.store import open_store

SIMULATIONS = 20
TABLES = ("recovery_parameters.csv", "recovery_summary.csv", "recovery_fits.csv", "recovery_confusion.csv")
FIGURES = "recovery_figures"


@takes_run_options
def recover(
    source: Truth | Fit | Iterable[Truth | Fit] | StudyResult,
    out: StrPath | None = None,
    *,
    models: str | Sequence[str] | None = None,
    rivals: Observer | Iterable[Observer] = (),
    simulations: int | None = None,
    repeats: int | None = None,
    confusion: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> Recovery:
    """Simulate each model, fit every model to every simulation, and see whether parameters and models come back.

    Called again on the same `out`, it does only the fits that are missing.

    Args:
        source: What to simulate: a `Truth`, a fit, a list of these, or a study.
        out: The folder for the tables and figures. Without it, nothing is written.
        models: The names of a study's models to take, or "all". By default they are the participants' best models,
            and the best static and dynamic one.
        rivals: Further observers. Each is simulated at the values with which it fitted the other models' trials.
        simulations: Simulated participants per model. By default 20, or one per fit if there are more.
        repeats: Trials per condition. By default the design's own.
        confusion: Whether every model is fitted to every simulation, or each simulation only by its own model.
        overwrite: Go on even if `out` has tables of those names that no recovery there wrote. They move to
            dynbci-kept/.
    """
    run = RunOptions(**options)
    others: list[Observer] = [rivals] if isinstance(rivals, Observer) else list(rivals)
    given, family = _of_study(source, models, others) if isinstance(source, StudyResult) else _of(source, others)
    if models is not None and not isinstance(source, StudyResult):
        raise InputError("models picks among a study's models. To add observers, pass rivals=[...].")
    truths = [Truth.from_fit(item, family.models.values()) if isinstance(item, Fit) else item for item in given]
    if simulations is None:
        simulations = max(SIMULATIONS, pd.Series([identity(truth.model) for truth in truths]).value_counts().max())
    if out is None:
        return fit_recovery(family, truths, simulations, repeats, confusion, run)
    outputs = Outputs(out, "recovery")
    with open_store(outputs, TABLES, overwrite) as store:
        recovery = fit_recovery(family, truths, simulations, repeats, confusion, run, store)
        with outputs.writing() as draft:
            _write(recovery, draft)
    return recovery


def _of(source: Any, rivals: list[Observer]) -> tuple[list[Any], Family]:
    given = list(source) if isinstance(source, Iterable) else [source]
    if not given or not all(isinstance(item, Truth | Fit) for item in given):
        raise InputError(f"Recovery starts from a Truth, a fit, a list of these, or a study; not {source!r:.80}.")
    return given, Family.of([*(item.model for item in given), *rivals])


def _of_study(study: StudyResult, models: Any, rivals: list[Observer]) -> tuple[list[Any], Family]:
    whole = study.family
    if models is None:
        totals = study.log_evidence().dropna(axis=1, how="all").dropna().sum()
        kinds = (totals[totals.index.isin(kind)] for kind in (whole.static, whole.dynamic))
        leaders = {*study.best().values(), *(kind.idxmax() for kind in kinds if len(kind))}
        models = [name for name in whole.models if name in leaders]
    elif isinstance(models, str):
        models = list(whole.models) if models == "all" else [models]
    chosen = {name: look_up("model", name, whole.models) for name in models}
    if not (fits := [own[name] for name in chosen for own in study.fits.values() if name in own]):
        raise InputError("The study has no fit of the chosen models.")
    known = {identity(model): name for name, model in whole.models.items()}
    for name, rival in (Family.of(rivals).models if rivals else {}).items():
        chosen[known.get(identity(rival), f"{name} [rival]" if name in whole.models else name)] = rival
    return fits, Family.with_rivals(chosen, {name: whole.levels.get(name, {}) for name in chosen})


def _write(recovery: Recovery, draft: Draft) -> None:
    fits = pd.concat([study.table for study in recovery.studies]).rename(columns={"participant": "simulation"})
    fits.insert(1, "true_model", [recovery.generated[name][0] for name in fits["simulation"]])
    tables = [recovery.parameters, recovery.summary, fits]
    if recovery.factors:
        counts = {
            (method, factor): recovery.confusion(factor, method).stack()
            for method in recovery.studies[0].methods
            for factor in recovery.factors
        }
        tables.append(pd.concat(counts, names=["evidence", "factor"]).reset_index(name="simulations"))
    for table, name in zip(tables, TABLES, strict=False):
        write_csv(table, draft.path(name))
    for number, model in enumerate(recovery.parameters["model"].unique(), 1):
        save_figure(plot_recovery(recovery, model), draft.path(f"{FIGURES}/parameters-{number}.pdf"))
    for number, factor in enumerate(recovery.factors, 1):
        save_figure(plot_confusion(recovery, factor), draft.path(f"{FIGURES}/confusion-{number}.pdf"))
