"""The regression of participants' coefficients on columns that are the same throughout each participant."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dynbci.data.questions import Array
from dynbci.data.trials import level_label
from dynbci.errors import InputError, listed, look_up
from dynbci.estimation.hierarchy.coefficients import Coefficients
from dynbci.estimation.space import Indices
from dynbci.observers.formulas import Formula, Term, columns_or_formula, crossed
from dynbci.observers.parameters import base_name

SPARE_PARTICIPANTS = 2  # beyond one for each term of a regression, to show the spread about it


@dataclass(frozen=True)
class Regression:
    """Each *weight* adds its `regressors` (participant, weight) to the population's mean of the coefficient that is
    its `target`. The first are constant, one per coefficient. The others are `terms`, centred and in units of 2 SD."""

    regressors: Array
    target: Indices
    terms: list[Term | None]
    formulas: dict[str, str]

    @classmethod
    def of(
        cls, between: Mapping[str, Any], coefficients: Coefficients, parts: Mapping[str, xr.Dataset]
    ) -> "Regression":
        _refuse_too_few(len(parts), 1, "A group fit")
        regressors, target = [np.ones(len(parts))] * len(coefficients), list(range(len(coefficients)))
        terms: list[Term | None] = [None] * len(coefficients)
        formulas = {}
        for name, entry in between.items():
            chosen, entry = _chosen(name, coefficients), columns_or_formula(entry)
            if not entry:
                continue
            if taken := set(chosen) & set(target[len(coefficients) :]):
                raise InputError(f"between gives {coefficients[min(taken)].name} two formulas.")
            formula = entry if isinstance(entry, Formula) else Formula(f"~ {crossed(entry)}")
            columns = {column: _of_each(column, formula, parts) for column in formula}
            _refuse_too_few(len(parts), 1 + len(formula.coded_on(columns, "participants", False).terms), str(formula))
            formula = formula.coded_on(columns, "participants")
            formulas[name] = formula.text
            for term, values in zip(formula.terms, formula.matrix(columns).T, strict=True):
                regressors += [(values - term.mean) / (2 * term.sd)] * len(chosen)
                target, terms = target + chosen, terms + [term] * len(chosen)
        return cls(np.column_stack(regressors), np.array(target), terms, formulas)

    def design(self, participant: int) -> Array:
        """From the weights to this participant's expected point, as (coefficient, weight)."""
        return (np.arange(self.target.max() + 1)[:, None] == self.target) * self.regressors[participant]


def _chosen(name: str, coefficients: Coefficients) -> list[int]:
    """A parameter stands for its overall level, and "p_common:context" for its effects of that term."""
    found = [at for at, each in enumerate(coefficients) if name in (each.name, each.name.partition("[")[0])]
    if not found:
        known = dict.fromkeys(each.name for each in coefficients if not each.term or each.parameter == base_name(name))
        look_up("free parameter in between:", name, known)
    return found


def _of_each(column: str, formula: Formula, parts: Mapping[str, xr.Dataset]) -> Any:
    values: list[Any] = []
    for participant, trials in parts.items():
        formula.refuse_missing(trials.variables)
        # A file may give a participant's age on their first row alone.
        own = {label: value for value in set(trials[column].values.tolist()) if (label := level_label(value))}
        if len(own) > 1:
            raise InputError(
                f"{column!r} in between varies within participant {participant}: {listed(sorted(own), 4)}. "
                "A column that changes from trial to trial belongs in the model's by=."
            )
        if not own:
            raise InputError(
                f"{column!r} in between is empty for participant {participant}. Fill it, or leave them out."
            )
        values += own.values()
    return np.array(values, object)


def _refuse_too_few(participants: int, terms: int, what: str) -> None:
    if participants < terms + SPARE_PARTICIPANTS:
        raise InputError(
            f"Too few participants: {what} needs at least {terms + SPARE_PARTICIPANTS}, and there are {participants}."
        )
