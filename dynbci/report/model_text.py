"""The models of a study, defined in words and in two tables. All of it is read from their settings and their fits."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from itertools import groupby
from typing import Any

import pandas as pd

from dynbci.comparison.names import label
from dynbci.data.task import Task
from dynbci.estimation.result import Fit
from dynbci.observers.base import Observer
from dynbci.observers.parameters import base_name, term_of
from dynbci.report import glossary
from dynbci.report.tables import number
from dynbci.report.words import Words, capital, joined
from dynbci.study.result import StudyResult

#: The settings that the text and the table of parameters state. Any other stands in the table of models.
STATED = ("observer", "codings", "by", "parameters")
STATED_OF_GRID = (*STATED, "rule", "readout", "sample_duration", "grid", "refinement", "widening")
KINDS = {"RaceObserver": "race", "SamplingObserver": "sampling observer"}


def fits_by_model(result: StudyResult) -> dict[str, list[Fit]]:
    return {name: [own[name] for own in result.fits.values() if name in own] for name in result.family.models}


def describe_observers(result: StudyResult, words: Words) -> list[str]:
    """A paragraph for each kind of observer, and for each part that the models vary in."""
    models = list(result.family.models.values())
    on_grid = [fit for fits in fits_by_model(result).values() for fit in fits if "grid" in fit.model.settings()]
    paragraphs = _describe_inference(on_grid, words) if on_grid else []
    for kind, model in {m.settings()["observer"]: m for m in models if "grid" not in m.settings()}.items():
        own = " ".join(inspect.cleandoc(type(model).__doc__ or "").partition("\n\n")[0].split())
        own = f": {own}" if kind == type(model).__name__ and not own.startswith(f"{kind}(") else "."
        paragraphs.append(glossary.OBSERVERS.get(kind, f"{kind} was an observer of our own{own}"))
    return paragraphs


def describe_response_stage(result: StudyResult, task: Task) -> str:
    used = {base_name(key) for own in result.fits.values() for fit in own.values() for key in fit.params}
    sentences = []
    if task.timed:
        factors = {"latency_button": " × latency_button"}  # noqa: RUF001
        factors["latency_disparity"] = " × exp(latency_disparity × disparity / response range)"  # noqa: RUF001
        factors["latency_onset"] = " + latency_onset × the first onset"  # noqa: RUF001
        factors["latency_lag"] = " + latency_lag × the reported stimulus's lag"  # noqa: RUF001
        formula = "decision time" + " + latency_shift" * ("latency_shift" in used) + " + latency"
        formula += "".join(text for name, text in factors.items() if name in used)
        kinds = _defined(glossary.LATENCIES, "latency", result.family.models.values())
        sentences.append(f"The RT was {formula}, with the terms that a model has in the table of parameters.")
        sentences.append(f"The latency was {joined(kinds.values(), 'or')}.")
    if "lapse" in used:
        spread = f", uniform over the responses{' and RT bins' * task.timed}" * ("lapse_bias" not in used)
        sentences.append(f"With the probability lapse, a trial was a guess{spread}.")
    if "miss" in used:
        sentences.append("With the probability miss it gave no response; this was 0 for those who missed no trial.")
    return " ".join(sentences)


def models_table(result: StudyResult, words: Words) -> pd.DataFrame:
    rows = []
    for index, (name, fits) in enumerate(fits_by_model(result).items(), 1):
        sizes = sorted({fit.n_parameters for fit in fits})
        model, rivals = result.family.models[name], result.family.rivals.get(name, ())
        row = {"No.": index, "Name": name, "Definition": _definition(model, words)}
        row["Free parameters"] = " to ".join(map(str, dict.fromkeys(sizes[:1] + sizes[-1:])))
        rows.append(row | ({"Static rivals": numbers(result, rivals)} if result.family.rivals else {}))
    return pd.DataFrame(rows)


def parameters_table(result: StudyResult, words: Words, priors: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """A row for each way in which some models treat a parameter. `priors` has those of each model, if any."""
    uses: dict[str, dict[tuple[str, ...], list[str]]] = {}
    for model, fits in fits_by_model(result).items():
        for name in dict.fromkeys(base_name(key) for fit in fits for key in fit.params):
            by = fits[0].model.varies_by.get(name, ())
            prior = dict.fromkeys(text for key, text in priors.get(model, {}).items() if base_name(key) == name)
            way = getattr(by, "text", None) or ", ".join(by), _values(name, fits), "; ".join(prior)
            uses.setdefault(name, {}).setdefault(way, []).append(model)
    meanings = {name: text.format(a=words.sense("A"), v=words.sense("V")) for name, text in glossary.PARAMETERS.items()}
    rows = [
        (name, meanings.get(name, "") * (not index), numbers(result, models), *way)
        for name, ways in uses.items()
        for index, (way, models) in enumerate(ways.items())
    ]
    table = pd.DataFrame(rows, columns=["Parameter", "Meaning", "Models", "Varies by", "Range or value", "Prior"])
    return table.loc[:, (table != "").any()]


def _describe_inference(fits: list[Fit], words: Words) -> list[str]:
    models = [fit.model for fit in fits]
    dynamic = [fit for fit in fits if getattr(fit.model, "stopping_rule", None)]
    tasks = {trials: Task.of(fit.trials) for trials, fit in {fit.participant: fit for fit in fits}.items()}
    plain = {
        fit.participant: fit for fit in fits if all(getattr(fit.model, n) == 1 for n in fit.model.numerical_fields)
    }
    grids = sorted({(len(f.grid), f.grid[0], f.grid[-1]) for f in [*plain.values()] or fits[:1] if f.grid is not None})
    cells = [f"{size} cells centred from {number(low, 4)} to {number(high, 4)}" for size, low, high in grids]
    cells[4:] = ["others"] * (len(cells) > 4)
    raised = sum(any(getattr(model, name) > 1 for name in model.numerical_fields) for model in models)
    paragraphs = [
        f"The causal-inference observers (Körding et al., 2007) took the {words.sense('A')} and the "
        f"{words.sense('V')} signal to have one source with the probability p_common, and else two. They drew sources "
        f"from {joined(_defined(glossary.PRIORS, 'prior', models).values(), 'or')}. A sample of a sense was its "
        "stimulus plus Gaussian noise with the SD sigma_a or sigma_v. The posterior over the reported stimulus, summed "
        f"over both causal structures, was held on a grid of {joined(cells, 'or')}."
        + f" In {raised} of {len(fits)} fits it was refined or widened, so that the result did not hinge on it."
        * bool(raised)
        + " A static observer decided on one sample, at time 0." * (len(dynamic) < len(fits))
    ]
    if dynamic:
        deadlines = sorted({fit.model.deadline_in(tasks[fit.participant]) for fit in dynamic})  # type: ignore[attr-defined]
        rules = _defined({n: texts[1] for n, texts in glossary.RULES.items()}, "rule", (f.model for f in dynamic))
        terms = {
            "entropy": " Certainty is 1 - H / log(cells), where H is the posterior's entropy.",
            "map_": " The peak is the probability of the highest cell, interpolated by a parabola through its own and "
            "its neighbours' logarithms.",
            "change": " A change is that since the sample before, or since the prior.",
        }
        paragraphs.append(
            "A dynamic observer (Beurskens et al., 2024) sampled both senses repeatedly. After each sample it "
            "updated its posterior and tested a stopping rule. Its decision time was the start of its last sample. "
            f"The last sample that started before {joined((f'{d:g}' for d in deadlines), 'or')} s forced a response. "
            + " ".join(f"The rule {name} stopped when {text}." for name, text in rules.items())
            + "".join(text for part, text in terms.items() if any(part in name for name in rules))
        )
    task, answers = next(iter(tasks.values())), []
    for modality in "AV":
        if profiles := _defined(glossary.PROFILES, f"profile_{modality.lower()}", models):
            answers.append(
                f"Where {words.sense(modality)} sensitivity had a profile, it was {joined(profiles.values(), 'or')}, "
                "and a sample's precision was scaled by its square."
            )
    if task.response != "none":
        readouts = _defined(glossary.READOUTS, "readout", models)
        answers += [f"The readout {name} answered with {text}." for name, text in readouts.items()]
        goes = "to its side of 0" if task.left_right else "to the nearest button"
        answers.append(f"A location went {goes}." if task.buttons else "Gaussian motor noise was added to it.")
    if task.unity:
        answers.append(
            'The unity judgment was "same" when P(C=1) exceeded 0.5 or, under probability matching, with the '
            "probability P(C=1)."
        )
    if any(model.settings().get("sampling_time") for model in models):
        answers.append(
            "Where sampling took time, the samples of the posterior arrived as a Poisson process, sampling_time "
            "seconds apart on average, and the time until the deciding vote was added to the RT."
        )
    return [*paragraphs, " ".join(answers)]


def _defined(known: Mapping[str, str], setting: str, models: Iterable[Observer]) -> dict[str, str]:
    """The definition of each plug-in that the models have in that role."""
    found = {}
    for entry in (model.settings().get(setting) for model in models):
        if name := glossary.plugin_name(entry):
            own = "our own code said so" if setting == "rule" else f"a {setting.partition('_')[0]} of our own ({name})"
            found[name] = known.get(name, own) if isinstance(entry, str) else own
    return found


def _definition(model: Observer, words: Words) -> str:
    settings = model.settings()
    kind = ("dynamic" if getattr(model, "stopping_rule", None) else "static") if "grid" in settings else None
    parts = [kind or KINDS.get(settings["observer"], settings["observer"])]
    if kind == "dynamic":
        parts += [f"rule {glossary.plugin_name(settings['rule'])}", f"a sample every {settings['sample_duration']:g} s"]
    if kind:
        parts.append(f"readout {glossary.plugin_name(settings['readout'])}")
    defaults: dict[str, Any] = {item.name: item.default for item in fields(model) if item.default is not MISSING}
    for name, value in settings.items():
        if name not in (STATED_OF_GRID if kind else STATED) and (value != defaults.get(name) or name == "s_max"):
            parts.append(f"with {words.model(name)}" if value is True else f"{name} {label(value)}")
    return capital("; ".join(parts))


def _values(name: str, fits: list[Fit]) -> str:
    """The range, fixed value or tie of one parameter, with the levels named where they differ."""
    texts: dict[str, None] = {}
    for fit in fits:
        constraints, declared = fit.model.constraints(), fit.model.declared.get(name)
        for key in (key for key in fit.params if base_name(key) == name):
            given = constraints.get(key, constraints.get(name))
            if key in fit.bounds:
                scale = " (log scale)" if declared and declared.log and not term_of(key) else ""
                text = " to ".join(number(bound, 4) for bound in fit.bounds[key]) + scale
            else:
                text = f"equal to {given}" if isinstance(given, str) else f"fixed at {number(fit.params[key], 6)}"
            texts.setdefault(f"{key} {text}" if key != name and (key in constraints or term_of(key)) else text)
    return "; ".join(list(texts)[:4]) + "; and others, by participant" * (len(texts) > 4)


def numbers(result: StudyResult, models: Iterable[str]) -> str:
    """Models by their numbers, such as "1-4, 7"."""
    order = list(result.family.models)
    chosen = sorted(order.index(name) + 1 for name in models)
    if len(chosen) == len(order):
        return "all"
    runs = [[at for _, at in run] for _, run in groupby(enumerate(chosen), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
