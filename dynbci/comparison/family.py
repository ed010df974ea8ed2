"""A family: the distinct models of a study, and their levels of its factors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import pandas as pd

from dynbci.comparison.names import identity, unique_names
from dynbci.errors import InputError
from dynbci.observers import dynamic, race, sampling  # noqa: F401 (a stored family may name their observers)
from dynbci.observers.base import Observer
from dynbci.observers.plugins import Plugin

#: The factor that every family with both kinds of model has. Its levels are "dynamic" and "static".
DYNAMICS = "dynamics"
#: The factor of a family that has further accounts of decision time than those two.
ACCOUNT = "account"
#: The key of the comparison of single models, beside those of the factors.
MODELS = "model"


@dataclass(frozen=True, repr=False)
class Family:
    """The distinct models of a study.

    Attributes:
        models: The observers, by name.
        levels: For each model, its `{factor: label}`. A model need not have every factor.
        cells: The full factorial design as (model, levels). A model stands there once for each equivalent cell.
        rivals: For each dynamic model whose static twin is in the family: that twin, and then its guard.
    """

    models: dict[str, Observer]
    levels: dict[str, dict[str, str]] = field(default_factory=dict)
    cells: tuple[tuple[str, dict[str, str]], ...] = ()
    rivals: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def with_rivals(cls, models: dict[str, Observer], *design: Any) -> "Family":
        """The family in which each dynamic model is set against those of its static rivals that are present."""
        names = {identity(model): name for name, model in models.items()}
        found = {
            name: [names.get(identity(rival)) for rival in model.static_rivals()] for name, model in models.items()
        }
        rivals = {name: tuple(dict.fromkeys(filter(None, own))) for name, own in found.items() if own and own[0]}
        return replace(cls(models, *design), rivals=rivals)

    @classmethod
    def of(cls, given: Any) -> "Family":
        """The family that a family, an observer, a list of observers or `{name: observer}` stands for."""
        if isinstance(given, Family):
            return given
        named = isinstance(given, Mapping)
        models = list(given.values() if named else given if isinstance(given, Iterable) else [given])
        if not models or not all(isinstance(model, Observer) for model in models):
            raise InputError(f"models must be a family, a list of observers or {{name: observer}}, not {given!r:.80}.")
        distinct = list({identity(model): model for model in models}.values())
        if not named:
            return cls.with_rivals(dict(zip(unique_names(distinct), distinct, strict=True)))
        if len(distinct) < len(models):
            keys = [identity(model) for model in models]
            twins = [str(name) for name, key in zip(given, keys, strict=True) if keys.count(key) > 1]
            raise InputError(f"These names stand for the same model, which would count twice: {', '.join(twins)}.")
        return cls.with_rivals({str(name): model for name, model in given.items()})

    @property
    def table(self) -> pd.DataFrame:
        """A row per model and a column per factor with two or more levels; missing where a model has no level."""
        accounts = any(model.account != model.dynamics for model in self.models.values())
        rows = [
            {DYNAMICS: model.dynamics, ACCOUNT: model.account if accounts else None} | self.levels.get(name, {})
            for name, model in self.models.items()
        ]
        order = dict.fromkeys(chain([DYNAMICS, ACCOUNT], *(levels for _, levels in self.cells), *rows))
        table = pd.DataFrame(rows, pd.Index(self.models, name="model"), list(order), dtype=object)
        return table.loc[:, table.nunique() > 1].where(pd.notna)

    @property
    def factors(self) -> list[str]:
        return list(self.table.columns)

    @property
    def dynamic(self) -> list[str]:
        """The names of the models that take more than one sample."""
        return [name for name, model in self.models.items() if model.dynamics == "dynamic"]

    @property
    def static(self) -> list[str]:
        """The names of the one-sample models."""
        return [name for name, model in self.models.items() if model.dynamics == "static"]

    def needed_for(self, factor: str, among: Iterable[str]) -> list[str]:
        """The models, `among` some, whose evidence the comparison of `factor` rests on."""
        among = list(among)
        if factor == MODELS:
            return among
        if factor != DYNAMICS:
            return list(self.table.loc[among, factor].dropna().index)
        needed: set[str] = set()
        for name in set(self.dynamic).intersection(among):
            # A dynamic model without rivals of its own faces all the static ones.
            needed.update([name], set(self.rivals.get(name, ())).intersection(among) or self.static)
        return [name for name in among if name in needed]

    def nested(self) -> dict[str, list[str]]:
        """For each model, the smaller ones that it nests."""
        return {
            name: [other for other, small in self.models.items() if model.nests(small) and not small.nests(model)]
            for name, model in self.models.items()
        }

    def to_record(self) -> dict[str, Any]:
        """Plain values, in lists so that their order survives."""
        return {
            "models": [(name, model.settings()) for name, model in self.models.items()],
            "levels": [(name, list(levels.items())) for name, levels in self.levels.items()],
            "cells": [(name, list(levels.items())) for name, levels in self.cells],
            "rivals": list(self.rivals.items()),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], plugins: Iterable[Plugin] = ()) -> "Family":
        plugins = tuple(plugins)
        return cls(
            {name: Observer.from_settings(settings, plugins) for name, settings in record["models"]},
            {name: dict(levels) for name, levels in record["levels"]},
            tuple((name, dict(levels)) for name, levels in record["cells"]),
            # Format 1 paired no models, and its studies keep the comparison that they had.
            {name: tuple(rivals) for name, rivals in record.get("rivals", ())},
        )

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        return self.table.fillna("").to_string() if self.factors else "\n".join(self.models)
