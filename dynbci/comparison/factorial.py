"""Crossing factors into a family of distinct models."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import product
from typing import Any

import xarray as xr

from dynbci.comparison.defaults import default_factors, default_rivals
from dynbci.comparison.family import DYNAMICS, Family
from dynbci.comparison.names import identity, label, unique_names
from dynbci.data.design import Design
from dynbci.data.task import Task
from dynbci.data.trials import split_participants
from dynbci.errors import InputError, look_up
from dynbci.observers.base import Observer, base_name
from dynbci.observers.dynamic import DynamicObserver, GridObserver, StaticObserver
from dynbci.observers.sampling import SamplingObserver

Keywords = dict[str, Any]

MAX_CELLS = 2000
OBSERVERS: dict[str, Any] = {"dynamic": DynamicObserver, "static": StaticObserver, "sampling": SamplingObserver}
KEYWORDS = {kind: {item.name for item in fields(observer)} for kind, observer in OBSERVERS.items()}
DYNAMIC_ONLY = KEYWORDS["dynamic"] - KEYWORDS["static"]
#: The keywords that hold an entry per parameter. Those of several factors add up.
ENTRIES = ("by", "parameters")


def make_family(
    trials: xr.Dataset | Design,
    factors: Mapping[str, Any] | None = None,
    *,
    sample_durations: Sequence[float] = (),
    rivals: bool = True,
    **shared: Any,
) -> Family:
    """Every combination of the levels of `factors`, for the task of `trials`. Equivalent models stand once.

    A factor is `keyword: [values]`, `name: {label: {keywords}}`, or "default" for its default levels. `shared`
    keywords go to every model, and an entry of `by` or `parameters` to every model with that parameter. With no
    `factors`, the default ones are used, but for those that `shared` settles. `sample_durations` replaces that factor.
    `rivals` adds the static sampling observers to a family with dynamic models.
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
    defaults = default_factors(kind, task, shared.get("deadline", task.window))
    if factors is None:
        design = {name: _levels(name, levels) for name, levels in defaults.items()} | design
        design = {name: left for name, levels in design.items() if len(left := _unsettled(levels, shared)) > 0}
    else:
        design = {n: design.get(n) or _levels(n, look_up("factor with default levels", n, defaults)) for n in given}
    if (size := math.prod(map(len, design.values()))) > MAX_CELLS:
        raise InputError(f"These factors make {size:,} models; the limit is {MAX_CELLS:,}.")
    cells = [dict(zip(design, labels, strict=True)) for labels in product(*design.values())]
    recipes = [_merged(shared, {name: design[name][level] for name, level in cell.items()}) for cell in cells]
    wholes = [_bare(recipe, task) for recipe in recipes]
    models = [_simplest(whole, recipe) for whole, recipe in zip(wholes, recipes, strict=True)]
    levels = [_kept(cell, design, whole, model) for cell, whole, model in zip(cells, wholes, models, strict=True)]
    if rivals and any(isinstance(model, GridObserver) and not model.is_static for model in models):
        for rival, (cell, recipe, whole) in product(default_rivals(task), zip(cells, recipes, wholes, strict=True)):
            own = {name: value for name, value in rival.items() if name != "by"}
            by = _merged({"by": recipe["by"]}, {"rival": {"by": {} if recipe["pooled"] else rival.get("by")}})["by"]
            models.append(_constrained(_as_static(whole, **own), recipe | {"by": by}))
            lacking = {*DYNAMIC_ONLY, *(name for other in default_rivals(task) for name in other), "observer"} - {"by"}
            kept = _kept(cell, design, whole, models[-1])
            levels.append({name: level for name, level in kept.items() if not lacking & _keywords_of(design[name])})
    _refuse_unused(recipes, models)
    return _distinct(models, levels, cells)


def _task(trials: xr.Dataset | Design) -> Task:
    if isinstance(trials, Design):
        return trials.task
    tasks = [Task.of(own) for own in split_participants(trials).values()]
    if len({(task.response, task.timed) for task in tasks}) > 1:
        raise InputError("Participants gave different kinds of response, so no default models suit all. Give models=.")
    return max(tasks, key=lambda task: task.window)


def _is_default(levels: Any) -> bool:
    return isinstance(levels, str) and levels == "default"


def _levels(factor: str, given: Any) -> dict[str, Keywords]:
    """The keywords that each level sets, by its label."""
    if factor in (DYNAMICS, "model"):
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
    return {"/".join(map(label, rest.values())): rest for rest in rests if rest}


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
            by[name] = list(dict.fromkeys([*by.get(name, ()), *([columns] if isinstance(columns, str) else columns)]))
    return merged | {"by": by, "parameters": parameters, "pooled": shared.get("by") == {}}


def _bare(recipe: Keywords, task: Task) -> Any:
    """The observer of a cell, without `by` and `parameters`."""
    kind = recipe["observer"]
    keywords = {name: value for name, value in recipe.items() if name not in (*ENTRIES, "observer", "pooled")}
    for name in keywords:
        look_up(f"keyword of the {kind} observer", name, dict.fromkeys(sorted(KEYWORDS[kind] | DYNAMIC_ONLY)))
    if kind == "sampling":
        return SamplingObserver(**{name: value for name, value in keywords.items() if name in KEYWORDS[kind]})
    keywords = {"deadline": task.window} | keywords
    static = StaticObserver(**{name: value for name, value in keywords.items() if name not in DYNAMIC_ONLY})
    if kind == "static":
        return static
    keywords = {"sample_duration": static.deadline / 8} | keywords
    timing = DynamicObserver(deadline=static.deadline, sample_duration=keywords["sample_duration"])
    replace(timing, stimulus_duration=keywords.get("stimulus_duration")).refuse_milliseconds()
    # Stopping options mean nothing in one sample, and the observer would refuse them.
    idle = DYNAMIC_ONLY - {"rule", "sample_duration"} if timing.is_static else ()
    return DynamicObserver(**{name: value for name, value in keywords.items() if name not in idle})


def _simplest(whole: Observer, recipe: Keywords) -> Observer:
    """The cell's model. One sample lasts until the deadline, whatever the rule."""
    one_sample = isinstance(whole, DynamicObserver) and whole.is_static
    return _constrained(_as_static(whole) if one_sample else whole, recipe)


def _as_static(model: Observer, **changes: Any) -> Observer:
    return StaticObserver(**{name: getattr(model, name) for name in KEYWORDS["static"]} | changes)


def _constrained(model: Observer, recipe: Keywords) -> Observer:
    by, parameters = ({k: v for k, v in recipe[name].items() if base_name(k) in _declared(model)} for name in ENTRIES)
    if recipe["pooled"] and by and isinstance(model, GridObserver):
        by = {parameter.name: () for parameter in model.latency.declared[:1]} | by
    return replace(model, by=by or ({} if recipe["pooled"] else None), parameters=parameters)


def _declared(model: Observer) -> list[str]:
    return [parameter.name for parameter in model.declared(None)]


def _kept(
    cell: dict[str, str], design: Mapping[str, Mapping[str, Keywords]], whole: Observer, model: Observer
) -> dict[str, str]:
    """A cell's levels, but for a one-sample model's of factors that bear on stopping."""
    if not isinstance(model, StaticObserver):
        return cell
    stopping = {*DYNAMIC_ONLY, "criterion", *_declared(whole)} - {*_declared(model)}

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
    known = dict.fromkeys(name for model in models for name in _declared(model))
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
    return Family(
        {names[key]: model for key, model in distinct.items()},
        {names[key]: own[key] for key in distinct},
        tuple((names[key], cell) for key, cell in zip(keys, cells, strict=False)),
    )
