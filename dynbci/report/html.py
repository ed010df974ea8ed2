"""A study's report: one self-contained page, with its figures also as PDF."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dynbci.comparison.family import DYNAMICS, MODELS
from dynbci.comparison.group import Comparison
from dynbci.errors import InputError
from dynbci.estimation.result import Fit
from dynbci.files import StrPath
from dynbci.folders.outputs import Outputs
from dynbci.report import comparison_figures, gallery, glossary, methods, tables
from dynbci.report.album import Album, data_url
from dynbci.report.effects import plot_effects
from dynbci.report.findings import findings
from dynbci.report.goodness import Goodness
from dynbci.report.model_text import fits_by_model
from dynbci.report.pages import render
from dynbci.report.predicted import Layers, panel_columns
from dynbci.report.psychometric import plot_psychometric
from dynbci.report.warning_kinds import Note, by_kind
from dynbci.report.words import Words
from dynbci.study.result import StudyResult

PAGE = "report.html"

#: For each participant, the name of a model and its fit.
Chosen = dict[str, tuple[str, Fit]]


def write_report(
    result: StudyResult,
    folder: StrPath,
    overwrite: bool = False,
    *,
    unit: str = "",
    labels: Mapping[str, str] | None = None,
) -> Path:
    """Write `report.html`, and its figures to `figures/`. Returns the page's path.

    Args:
        result: The study to report on.
        folder: Where to write. Your own figures there always stay.
        overwrite: Whether to replace an earlier report, and with it the figures that it wrote.
        unit: The unit of the stimuli, such as "deg" or "Hz".
        labels: Your own text for a column, level, model or axis in the figures.
    """
    outputs = Outputs(folder, "report")
    outputs.check([PAGE], overwrite)
    with outputs.writing() as draft:
        page = draft.path(PAGE)
        album, words = Album(draft, {"unit": unit, "labels": labels or {}}), Words.of(result.trials, unit, labels)
        page.write_text(_page(result, album, words), encoding="utf-8")
    return Path(folder) / PAGE


def _page(result: StudyResult, album: Album, words: Words) -> str:
    best = _best_fits(result)
    advantage, goodness, sections = result.advantage(), Goodness.of(best), methods.sections(result, words)
    if len(advantage):
        album.add("advantage", comparison_figures.plot_advantage, result)
    content = {
        "result": result,
        "words": words,
        "evidence": glossary.EVIDENCES[result.methods[0]],
        "findings": findings(result, goodness, words),
        "trials": tables.trials_table(result),
        "left_out": tables.left_out_table(result),
        "notes": json.loads(result.trials.attrs.get("notes", "[]")),
        "comparisons": _comparisons(result, album),
        "advantage": tables.advantage_table(advantage) if len(advantage) else None,
        "drawn": _draw_fits(result, best, album),
        "leaders": _leaders(result, album),
        "contrasts": tables.contrasts_table(result.contrasts().query("column != 'report'")),
        "best": best,
        "estimates": {label: tables.fits_table(chosen) for label, chosen in best.items()},
        "goodness": goodness,
        "methods": sections,
        "methods_link": data_url("text/markdown;charset=utf-8", methods.as_markdown(sections).encode()),
    }
    notes = [Note(text) for text in (*result.warnings, *goodness.notes, *album.undrawn)]
    notes += [
        Note(text, who, name) for own in best.values() for who, (name, fit) in own.items() for text in fit.warnings
    ]
    anchors = {name: f"participant-{number}" for number, name in enumerate(result.participants, 1)}
    return render("report.html", content | {"warnings": by_kind(notes), "anchors": anchors}, album)


def _kinds(result: StudyResult) -> dict[str, list[str]]:
    """Dynamic and static models apart, if the study has both, and then those of neither kind."""
    family = result.family
    if not (family.dynamic and family.static):
        return {"model": list(family.models)}
    others = [name for name, model in family.models.items() if not model.dynamics]
    return {"dynamic model": family.dynamic, "static model": family.static} | (
        {"race model" if others == ["race"] else "other model": others} if others else {}
    )


def _best_fits(result: StudyResult) -> dict[str, Chosen]:
    found = {
        f"best {kind}" if len(names) > 1 else kind: {
            participant: (name, result.fits[participant][name]) for participant, name in result.best(names).items()
        }
        for kind, names in _kinds(result).items()
    }
    return {label: chosen for label, chosen in found.items() if chosen}


def _comparisons(result: StudyResult, album: Album) -> list[dict[str, Any]]:
    by_method = {method: result.comparisons(method) for method in result.methods}
    leading, found = by_method[result.methods[0]], []
    for factor, stem in gallery.file_stems("comparison", leading).items():
        album.add(stem, comparison_figures.plot_comparison, leading[factor])
        alike: dict[str, Comparison] = {method: own[factor] for method, own in by_method.items() if factor in own}
        heading = {MODELS: "single models", DYNAMICS: "dynamic or static", "rule_readout": "rule and readout"}.get(
            factor, factor.replace("_", " ")
        )
        found.append(
            {"heading": heading, "figure": stem, "risk": leading[factor].bor, "table": tables.comparison_table(alike)}
        )
    return found


def _draw_fits(result: StudyResult, best: Mapping[str, Chosen], album: Album) -> dict[str, Any]:
    """The data beside the `best` fits, which are the only ones that need predictions."""
    # Group means of data and models must be of the same people.
    names = [name for name in result.participants if best and all(name in chosen for chosen in best.values())]
    trials = result.trials.isel(trial=np.isin(result.trials["participant"].values, names))
    by = panel_columns(result.family.models.values(), trials)
    fits = {label: [chosen[name][1] for name in names] for label, chosen in best.items()}
    stems = gallery.file_stems("participant" if "report" in trials else "psychometric", names)
    if "report" not in trials:
        for fit in next(iter(fits.values()), ()):
            album.add(stems[fit.participant], plot_psychometric, fit)
    elif names:
        try:
            layers = Layers.of(trials, fits, by)
        except InputError as error:
            album.undrawn.append(f"The figures show no predictions. {error}")
            layers = Layers.of(trials, by=by)
        for name, plot in gallery.suitable_figures(layers).items():
            album.add(name, plot, layers)
        for name in names if len(names) > 1 else ():
            album.add(stems[name], gallery.plot_overview, layers.of_one(name), pdf=False)
    return {"stems": stems, "by": by, "intervals": methods.intervals_text(len(names))}


def _leaders(result: StudyResult, album: Album) -> list[dict[str, Any]]:
    """The group's leading model of each kind. Only within one model do parameters mean the same for everyone."""
    compared, fitted, found = result.comparisons().get(MODELS), fits_by_model(result), []
    order = list(dict.fromkeys([*(compared.table.index if compared else ()), *result.family.models]))
    for kind, names in _kinds(result).items():
        if name := next((name for name in order if name in names and fitted[name]), None):
            figure = f"parameters-{kind.split()[0]}"
            if len(fitted[name]) > 1 and fitted[name][0].free:
                album.add(figure, comparison_figures.plot_parameters, fitted[name])
            if len(effects := result.contrasts(name)):
                album.add(f"{figure}-effects", plot_effects, effects)
            contrasts = tables.contrasts_table(effects).drop(columns="Model")
            summary = tables.parameter_summary(fitted[name])
            found.append({"kind": kind, "name": name, "figure": figure, "summary": summary, "contrasts": contrasts})
    return found
