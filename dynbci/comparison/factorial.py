"""Crossing factors into a family of distinct models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import product
from typing import Any

import xarray as xr

from dynbci.comparison.accounts import optimal_observer, rival_accounts, with_counterparts
from dynbci.comparison.defaults import default_factors
from dynbci.comparison.family import ACCOUNT, DYNAMICS, MODELS, Family
from dynbci.comparison.names import identity, label, unique_names
from dynbci.data.design import Design
from dynbci.data.task import DEFAULT_WINDOW, Task
from dynbci.data.trials import TIMING, split_participants
from dynbci.errors import InputError, look_up
from dynbci.observers.base import Observer
from dynbci.observers.dynamic import DynamicObserver, StaticObserver
from dynbci.observers.formulas import as_written, columns_or_formula
from dynbci.observers.parameters import base_name
from dynbci.observers.race import RaceObserver
from dynbci.observers.sampling import SamplingObserver

Keywords = dict[str, Any]

MAX_CELLS = 2000
OBSERVERS: dict[str, Any] = {
    "dynamic": DynamicObserver,
    "static": StaticObserver,
    "sampling": SamplingObserver,
    "race": RaceObserver,
}
KEYWORDS = {kind: {item.name for item in fields(observer)} for kind, observer in OBSERVERS.items()}
DYNAMIC_ONLY = KEYWORDS["dynamic"] - KEYWORDS["static"]
#: The keywords that hold an entry per parameter. Those of several factors add up.
ENTRIES = ("by", "parameters")
#: Rivals have their own values of these keywords, and so no level of a factor that sets one.
RIVALS_SET = ("observer", "readout", "latency_disparity", "sampling_time")


def make_family(
    trials: xr.Dataset | Design,
    factors: Mapping[str, Any] | None = None,
    *,
    sample_durations: Sequence[float] = (),
    rivals: bool = True,
    **shared: Any,
) -> Family:
    """Every combination of the levels of `factors`, for the task of `trials`. Equivalent models stand once.

    Args:
        trials: Trials or a design, for the kind of task.
        factors: Each is `keyword: [values]`, `name: {label: {keywords}}`, or "default" for its default levels. By
            default, the default factors, but for those that `shared` settles.
        sample_durations: Replaces the levels of that factor.
        rivals: Add each dynamic model's static twin and guard. With buttons, add the static sampling observer; with
            RTs too, its timed version and the race; and to the default rules, the optimal one.
        shared: Keywords for every model. An entry of `by` or `parameters` goes to every model with that parameter.
    """
    task = _task(trials)
    if not isinstance(factors, Mapping | None):
        raise InputError(f'factors maps names to levels, such as {{"leak": [False, True]}}; not {factors!r:.80}.')
    replaced = {"sample_duration": list(sample_durations)} if len(sample_durations) else {}
    given = {**(factors or {}), **replaced}
    shared = _checked({name: value for name, value in shared.items() if name not in replaced})
    design = {name: _levels(name, levels) for name, levels in given.items() if not _is_default(levels)}
    mentioned = {*shared, *given, *(name for levels in design.values() for name in _keywords_of(levels))}
    dynamic = task.timed or mentioned & {*DYNAMIC_ONLY, "rule_readout"}
    kind = shared.setdefault("observer", "sampling" if task.response == "side" else "dynamic" if dynamic else "static")
    defaults = default_factors(kind, task, shared.get("deadline") or DEFAULT_WINDOW, shared.get("rule"))
    if factors is None:
        design = {name: _levels(name, levels) for name, levels in defaults.items()} | design
        design = {name: left for name, levels in design.items() if len(left := _unsettled(levels, shared)) > 0}
    else:
        design = {n: design.get(n) or _levels(n, look_up("factor with default levels", n, defaults)) for n in given}
    if (size := math.prod(map(len, design.values()))) > MAX_CELLS:
        raise InputError(f"These factors make {size:,} models; the limit is {MAX_CELLS:,}.")
    cells = [dict(zip(design, labels, strict=True)) for labels in product(*design.values())]
    recipes = [_merged(shared, {name: design[name][level] for name, level in cell.items()}) for cell in cells]
    wholes = [_bare(recipe) for recipe in recipes]
    models = [_simplest(whole, recipe) for whole, recipe in zip(wholes, recipes, strict=True)]
    levels = [_kept(cell, design, whole, model) for cell, whole, model in zip(cells, wholes, models, strict=True)]
    challenged = [index for index, model in enumerate(models) if rivals and model.static_rivals()]
    unlevelled = {name for name in design if _keywords_of(design[name]) & {*DYNAMIC_ONLY, *RIVALS_SET}}
    timed_stimuli = _has_timing(trials)
    # Many cells have the same rivals. `_distinct` merges them, and leaves each the levels that its cells share.
    for index in challenged:
        cell = {name: level for name, level in cells[index].items() if name not in unlevelled}
        for rival in _rivals(models[index], wholes[index], recipes[index], task, timed_stimuli):
            models.append(rival)
            levels.append(_kept(cell, design, wholes[index], rival))
    if challenged and factors is None and "rule" not in shared and task.buttons and task.timed:
        optimal = _optimal([wholes[index] for index in challenged], recipes[challenged[0]])
        for model in (optimal, *optimal.static_rivals()):
            models.append(model)
            levels.append({})
    _refuse_unused(recipes, models)
    return _distinct(models, levels, cells)


def _has_timing(trials: xr.Dataset | Design) -> bool:
    return any(name in (trials.conditions if isinstance(trials, Design) else trials) for name in TIMING)


def _rivals(
    model: Observer, whole: DynamicObserver, recipe: Keywords, task: Task, timed_stimuli: bool
) -> list[Observer]:
    """A dynamic model's twin and guard, and the other accounts with its settings."""
    twin, guard = model.static_rivals()
    others = [_constrained(rival, recipe) for rival in rival_accounts(whole, task, timed_stimuli)]
    # Without RTs a guard is its twin again.
    return [twin, guard, *others] if task.timed else [twin, *others]


def _optimal(wholes: Sequence[DynamicObserver], recipe: Keywords) -> Observer:
    """The optimal rule's criterion is a cost, so what is said of the other rules' does not hold for it."""
    kept = {key: value for key, value in recipe["parameters"].items() if base_name(key) != "criterion"}
    return _constrained(optimal_observer(wholes), recipe | {"parameters": kept | {"n_samples": math.inf}})


def _task(trials: xr.Dataset | Design) -> Task:
    if isinstance(trials, Design):
        return trials.task
    tasks = [Task.of(own) for own in split_participants(trials).values()]
    if len({(task.response, task.timed) for task in tasks}) > 1:
        raise InputError("Participants gave different kinds of response, so no default models suit all. Give models=.")
    return tasks[0]


def _is_default(levels: Any) -> bool:
    return isinstance(levels, str) and levels == "default"


def _levels(factor: str, given: Any) -> dict[str, Keywords]:
    """The keywords that each level sets, by its label."""
    if factor in (DYNAMICS, ACCOUNT, MODELS):
        raise InputError(f"Every study compares by {factor!r} already. Give your factor another name.")
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"The factor {factor} takes a list of levels or {{label: keywords}}, not {given!r}.")
    pairs = list(given.items()) if isinstance(given, Mapping) else [(label(value), value) for value in given]
    levels = {
        label(name): _checked(value if isinstance(value, Mapping) and factor not in ENTRIES else {factor: value})
        for name, value in pairs
    }
    if not levels or len(levels) < len(pairs):
        raise InputError(f"The factor {factor} needs levels with distinct labels, not {[name for name, _ in pairs]}.")
    return levels


def _checked(keywords: Mapping[str, Any]) -> Keywords:
    known = dict.fromkeys(["observer", *sorted(set().union(*KEYWORDS.values()))])
    for name, value in keywords.items():
        look_up("keyword of a model", name, known)
        if name in ENTRIES and not isinstance(value, Mapping | None):
            raise InputError(f"{name} has an entry per parameter, such as {{'sigma_a': ...}}; not {value!r}.")
        if name == "observer":
            look_up("observer", value, OBSERVERS)
    return dict(keywords)


def _keywords_of(levels: Mapping[str, Keywords]) -> set[str]:
    return {name for keywords in levels.values() for name in keywords}


def _unsettled(levels: Mapping[str, Keywords], shared: Keywords) -> dict[str, Keywords]:
    """A default factor's levels, less the keywords that every model is given."""
    if not (settled := (_keywords_of(levels) & set(shared)) - set(ENTRIES)):
        return dict(levels)
    rests = ({name: value for name, value in level.items() if name not in settled} for level in levels.values())
    return {
        "/".join(name if value is True else label(value) for name, value in rest.items()): rest
        for rest in rests
        if rest
    }


def _merged(shared: Keywords, levels: Mapping[str, Keywords]) -> Keywords:
    """One cell's keywords. A level overrides what is shared, but columns in `by` add up."""
    merged = dict(shared)
    setter: dict[str, str] = {}
    by: dict[str, list[str]] = {}
    parameters = dict(shared.get("parameters") or {})
    for factor, level in levels.items():
        plain = {name: value for name, value in level.items() if name not in ENTRIES}
        for name in (*plain, *(f"the parameter {key}" for key in level.get("parameters") or {})):
            if name in setter:
                raise InputError(f"The factors {setter[name]} and {factor} both set {name}. Make them one factor.")
            setter[name] = factor
        merged |= plain
        parameters |= level.get("parameters") or {}
    for source in (shared, *levels.values()):
        for name, columns in (source.get("by") or {}).items():
            if not isinstance(columns, Iterable):
                raise InputError(f"by takes the names of columns for {name}, not {columns!r}.")
            by[name] = list(dict.fromkeys([*by.get(name, ()), *as_written(columns_or_formula(columns))]))
    return merged | {"by": by, "parameters": parameters, "pooled": shared.get("by") == {}}


def _bare(recipe: Keywords) -> Any:
    """The observer of a cell, without `by` and `parameters`."""
    kind = recipe["observer"]
    keywords = {name: value for name, value in recipe.items() if name not in (*ENTRIES, "observer", "pooled")}
    for name in keywords:
        look_up(f"keyword of the {kind} observer", name, dict.fromkeys(sorted(KEYWORDS[kind] | DYNAMIC_ONLY)))
    if kind in ("sampling", "race"):
        return OBSERVERS[kind](**{name: value for name, value in keywords.items() if name in KEYWORDS[kind]})
    if kind == "static":
        return StaticObserver(**{name: value for name, value in keywords.items() if name not in DYNAMIC_ONLY})
    deadline = StaticObserver(deadline=keywords.get("deadline")).deadline
    keywords = {"sample_duration": (deadline or DEFAULT_WINDOW) / 8} | keywords
    timing = DynamicObserver(deadline=deadline, sample_duration=keywords["sample_duration"])
    replace(timing, stimulus_duration=keywords.get("stimulus_duration")).refuse_milliseconds()
    # Stopping options mean nothing in one sample, and the observer would refuse them.
    idle = DYNAMIC_ONLY - {"rule", "sample_duration"} if timing.is_static else ()
    return DynamicObserver(**{name: value for name, value in keywords.items() if name not in idle})


def _simplest(whole: Any, recipe: Keywords) -> Observer:
    """The cell's model. One sample lasts until the deadline, whatever the rule."""
    return _constrained(whole.as_static() if whole.dynamics == "static" else whole, recipe)


def _constrained(model: Observer, recipe: Keywords) -> Observer:
    entries: Any = with_counterparts(recipe["by"]), recipe["parameters"]
    by, parameters = ({k: v for k, v in each.items() if base_name(k) in model.declared} for each in entries)
    if recipe["pooled"] and by:
        by = {name: () for name, columns in model.varies_by.items() if "report" in columns} | by
    return replace(model, by=by or ({} if recipe["pooled"] else None), parameters=parameters)


def _kept(
    cell: dict[str, str], design: Mapping[str, Mapping[str, Keywords]], whole: Observer, model: Observer
) -> dict[str, str]:
    """A cell's levels, but for a one-sample model's of factors that bear on stopping."""
    if model.dynamics != "static":
        return cell
    stopping = {*DYNAMIC_ONLY, "criterion", *whole.declared} - {*model.declared}

    def bears_on_stopping(level: Keywords) -> bool:
        return bool(stopping & {*level, *(base_name(key) for name in ENTRIES for key in level.get(name) or {})})

    return {
        name: level
        for name, level in cell.items()
        if {"sample_duration", "observer"} & {*design[name][level]}
        or not any(map(bears_on_stopping, design[name].values()))
    }


def _refuse_unused(recipes: Sequence[Keywords], models: Sequence[Observer]) -> None:
    """What no model takes is a mistake."""
    known = dict.fromkeys(name for model in models for name in model.declared)
    keywords = {"observer", "pooled"}.union(*(KEYWORDS[recipe["observer"]] for recipe in recipes))
    for recipe in recipes:
        for key in (*recipe["by"], *recipe["parameters"]):
            look_up("parameter", base_name(key), known)
        if unused := sorted(recipe.keys() - keywords):
            raise InputError(f"Only a dynamic observer takes {', '.join(unused)}, and this family has none.")


def _distinct(models: Sequence[Observer], levels: Sequence[dict[str, str]], cells: Sequence[dict[str, str]]) -> Family:
    """`models` start with those of `cells`. One that stands for several levels of a factor has none."""
    keys = [identity(model) for model in models]
    distinct = dict(zip(keys, models, strict=True))
    own: dict[str, dict[str, str]] = {}
    for index, (key, kept) in enumerate(zip(keys, levels, strict=True)):
        if index < len(cells) or key not in keys[: len(cells)]:
            own[key] = {factor: level for factor, level in own.get(key, kept).items() if kept.get(factor) == level}
    names = dict(zip(distinct, unique_names(list(distinct.values()), [own[key] for key in distinct]), strict=True))
    return Family.with_rivals(
        {names[key]: model for key, model in distinct.items()},
        {names[key]: own[key] for key in distinct},
        tuple((names[key], cell) for key, cell in zip(keys, cells, strict=False)),
    )
