"""Recovery in one call: from truths, fits or a study to tables and figures."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dynbci.comparison.family import Family
from dynbci.comparison.names import identity
from dynbci.errors import InputError, look_up
from dynbci.estimation.result import Fit
from dynbci.files import StrPath, write_csv
from dynbci.observers.base import Observer
from dynbci.report.recovery_figures import plot_confusion, plot_recovery
from dynbci.report.style import save_figure
from dynbci.study.recovery import Recovery, Truth, fit_recovery
from dynbci.study.result import StudyResult
from dynbci.study.store import study_folder

SIMULATIONS = 20
TABLES = ("recovery_parameters.csv", "recovery_summary.csv", "recovery_fits.csv", "recovery_confusion.csv")
FIGURES = "recovery_figures"


def recover(
    source: Truth | Fit | Iterable[Truth | Fit] | StudyResult,
    out: StrPath | None = None,
    *,
    models: str | Sequence[str] | None = None,
    rivals: Observer | Iterable[Observer] = (),
    simulations: int | None = None,
    repeats: int | None = None,
    confusion: bool = True,
    seed: int = 0,
    evidence: str | Sequence[str] = "bic",
    priors: Mapping[str, Any] | None = None,
    resolution: float = 1.0,
    effort: int = 1,
    workers: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Recovery:
    """Simulate each model of `source` and each of `rivals`, fit every model to every simulation, and write to `out`.

    Of a study, `models` names those to take, or is "all"; by default they are the participants' best models, and the
    best static and dynamic one. Each model gets `simulations` participants: 20, or one per fit if there are more.
    They have the design's own trials, or `repeats` per condition. Without `confusion`, each is fitted only by its own
    model. The other keywords are those of `run_study`, and as there a second call on `out` resumes.
    """
    others: list[Observer] = [rivals] if isinstance(rivals, Observer) else list(rivals)
    given, family = _of_study(source, models, others) if isinstance(source, StudyResult) else _of(source, others)
    if models is not None and not isinstance(source, StudyResult):
        raise InputError("models picks among a study's models. To add observers, pass rivals=[...].")
    truths = [Truth.from_fit(item, family.models.values()) if isinstance(item, Fit) else item for item in given]
    if simulations is None:
        simulations = max(SIMULATIONS, pd.Series([identity(truth.model) for truth in truths]).value_counts().max())
    options: dict[str, Any] = {"seed": seed, "evidence": evidence, "priors": priors, "resolution": resolution}
    options |= {"effort": effort, "workers": workers, "client": client, "scheduler": scheduler, "progress": progress}
    if out is None:
        return fit_recovery(family, truths, simulations, repeats, confusion, **options)
    with study_folder(out, [*TABLES, FIGURES], overwrite) as store:
        recovery = fit_recovery(family, truths, simulations, repeats, confusion, store=store, **options)
        _write(recovery, Path(out))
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
    return fits, Family(chosen, {name: whole.levels.get(name, {}) for name in chosen})


def _write(recovery: Recovery, out: Path) -> None:
    # What an earlier run wrote must not stand beside newer results.
    figures = out / FIGURES
    for stale in (out / TABLES[-1], *figures.glob("parameters-*.pdf"), *figures.glob("confusion-*.pdf")):
        stale.unlink(missing_ok=True)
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
        write_csv(table, out / name, overwrite=True)
    for number, model in enumerate(recovery.parameters["model"].unique(), 1):
        save_figure(plot_recovery(recovery, model), figures / f"parameters-{number}.pdf")
    for number, factor in enumerate(recovery.factors, 1):
        save_figure(plot_confusion(recovery, factor), figures / f"confusion-{number}.pdf")
