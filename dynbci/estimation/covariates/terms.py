"""The terms of a parameter's formula on some trials, and their coefficients."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dynbci.data.questions import ANSWERS, Array, Columns
from dynbci.errors import InputError, listed
from dynbci.estimation.likelihood import Likelihood, refuse_outcome
from dynbci.estimation.space import Indices, distinct_rows
from dynbci.observers.base import Observer
from dynbci.observers.formulas import Formula
from dynbci.observers.links import Link
from dynbci.observers.parameters import Parameter

OUTCOMES = (*ANSWERS, "rt")
REMEMBERED = 8


@dataclass(frozen=True)
class Terms:
    """A coded `formula` on the trials that have `used` its parameter.

    `matrix` is (trial, term), and `kind` numbers its distinct rows. A trial that does not use the parameter has the
    row of the first that does, so that it widens no range.
    """

    formula: Formula
    used: NDArray[np.bool_]
    matrix: Array
    kind: Indices


_recent: dict[Hashable, Terms] = {}


def without_formulas(model: Observer) -> Observer:
    """`model` with each formula's intercept alone. The buttons' factors stay one for each button."""
    by_button = {each.name for part in model.parts if part.by == ("response",) for each in part.parameters}
    return model.with_by({name: ("response",) if name in by_button else () for name in model.formulas})


def terms_on(name: str, formula: Formula, plain: Likelihood, columns: Columns) -> Terms:
    """The terms on `columns`, to which `plain` binds the model without formulas.

    Recent ones are remembered, since checking and building them takes longer than a likelihood does.
    """
    used = trials_using(name, plain)
    read = [columns[each] for each in (*formula, "report", "s_a", "s_v", *OUTCOMES) if each in columns]
    contents = (hash(tuple(column.tolist()) if column.dtype == object else column.tobytes()) for column in read)
    key = (formula.text, formula.coding, hash(used.tobytes()), *contents)
    if (terms := _recent.get(key)) is None:
        formula = formula if formula.coding else coded(name, formula, [(plain, columns)])
        rows = formula.matrix(_at(formula, columns, used), f"trials that use {name}")
        matrix = rows[np.where(used, used.cumsum() - 1, 0)]
        terms = Terms(formula, used, matrix, distinct_rows([used, *matrix.T])[1])
        if len(_recent) >= REMEMBERED:
            _recent.clear()
        _recent[key] = terms
    return terms


def coded(name: str, formula: Formula, parts: Sequence[tuple[Likelihood, Columns]]) -> Formula:
    """The formula of the parameter `name`, coded on the trials of all `parts` that use it."""
    if outcomes := [column for column in formula if column in OUTCOMES]:
        raise InputError(
            f"{name} cannot follow {listed(outcomes)}: the outcome of a trial cannot set what caused it. The trial "
            "before it can, as previous_response or previous_rt."
        )
    each = [_at(formula, columns, trials_using(name, plain)) for plain, columns in parts]
    joined = {column: np.concatenate([own[column] for own in each]) for column in formula}
    observed = [columns for _, columns in parts if "response" in columns]
    formula = formula.coded_on(joined, f"trials that use {name}", estimable=bool(observed))
    for columns in observed:
        for column in set(formula) - {"report", "s_a", "s_v"}:
            refuse_outcome(column, columns)
    return formula


def trials_using(name: str, plain: Likelihood) -> NDArray[np.bool_]:
    if name not in plain.space.levels:
        return np.zeros(len(plain.condition_of_trial), bool)
    levels = plain.space.levels[name].of_condition
    return levels.reshape(len(levels), -1).max(1)[plain.condition_of_trial] >= 0


def coefficients(name: str, formula: Formula, link: Link) -> dict[str, Parameter]:
    """By key. Two SDs of a term can take the parameter through its whole range, and plausibly through half a scale."""
    found = {}
    for term in formula.terms:
        reach, plausible = (size / (2 * term.sd) for size in (link.ends[1] - link.ends[0], link.scale / 2))
        found[f"{name}:{term.name}"] = Parameter(name, (-reach, reach), (-plausible, plausible), off=0.0)
    return found


def _at(formula: Formula, columns: Columns, used: NDArray[np.bool_]) -> Columns:
    formula.refuse_missing(columns)
    return {name: columns[name][used] for name in formula}
